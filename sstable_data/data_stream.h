#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/context.h"
#include "sstable_data/fetcher.h"
#include "sstable_index/chunk_map.h"
#include "storage/file/file.h"

namespace saiplan::sstable {

// A window that slides over the uncompressed bytes of Data.db. Only chunks that the window reaches
// are decompressed, each with its checksum verified.
class DataStream {
 public:
  // `planned` is what will be read, in order; it only spares work, and may be empty.
  // `context`, `file` and `chunks` must outlive the stream. For `readers`, see Fetcher.
  DataStream(const Context& context, const storage::File& file, const ChunkMap& chunks,
             std::span<const ByteRange> planned, size_t readers);

  // Goes to the start of `range`, and keeps the window within it.
  void Seek(ByteRange range);

  uint64_t position() const { return position_; }
  bool at_limit() const { return position_ >= limit_; }
  std::string_view window() const { return window_; }
  void Consume(size_t count) {
    window_.remove_prefix(count);
    position_ += count;
  }

  // Widens the window to at least `size` bytes, which ends the life of earlier views. Fails if the
  // range has fewer left.
  absl::Status Require(uint64_t size);

  // Whether the last failure was a chunk that does not match its checksum.
  bool hit_bad_checksum() const { return hit_bad_checksum_; }

  // DATA_LOSS, with the file and the current offset.
  absl::Status Malformed(std::string_view what) const;

 private:
  absl::Status AppendChunk();
  void UpdateWindow();

  const Context* context_;
  const storage::File* file_;
  const ChunkMap* chunks_;
  absl::StatusOr<ChunkMap> offsets_;  // The same, with the offsets of the chunks at hand.
  Fetcher fetcher_;
  std::vector<uint64_t> stops_;  // For each chunk in which planned ranges end, the last such end.
  std::string buffer_;
  ByteRange buffered_;  // It ends at a chunk's end, or at a stop.
  uint64_t position_ = 0;
  uint64_t limit_ = 0;
  std::string_view window_;
  bool hit_bad_checksum_ = false;
};

}  // namespace saiplan::sstable
