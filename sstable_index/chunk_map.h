#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sstable_index/encoding.h"
#include "sstable_index/format.h"
#include "storage/file/file.h"

struct ZSTD_DDict_s;

namespace saiplan::sstable {

enum class Codec : uint8_t {
  kUncompressed,
  kNoop,
  kLz4,
  kZstd,
  kSnappy,
  kDeflate,
  kZstdDictionary
};

std::string_view NameOf(Codec codec);

// A gap this small costs less to fetch than to ask around.
inline constexpr uint64_t kJoinedGapBytes = 8192;

// Where each chunk of Data.db lies in the stored file.
class ChunkMap {
 public:
  // Where the offsets come from when a map is made without them.
  struct Source {
    std::string location;
    std::function<absl::StatusOr<storage::Blob>(const Context&, ByteRange)> read;
  };

  // From CompressionInfo.db.
  static absl::StatusOr<ChunkMap> Compressed(const Format& format, storage::Blob info,
                                             uint64_t file_size);
  // From just the start of it. The result needs a source, and is of no use if it
  // lacks_dictionary().
  static absl::StatusOr<ChunkMap> WithoutOffsets(const Format& format, std::string_view start,
                                                 uint64_t info_size, uint64_t file_size);
  void set_source(Source source) { source_ = std::make_shared<const Source>(std::move(source)); }
  // From CRC.db, if there is one.
  static absl::StatusOr<ChunkMap> Uncompressed(std::optional<storage::Blob> checksums,
                                               uint64_t file_size);

  Codec codec() const { return codec_; }
  uint64_t data_size() const { return data_size_; }  // Uncompressed.
  uint64_t chunk_size() const { return uint64_t{1} << shift_; }
  // A compressed chunk at least this long is stored as it is.
  uint64_t raw_threshold() const { return raw_threshold_; }

  // What Zstd was given beside each chunk; mostly null.
  const ZSTD_DDict_s* dictionary() const { return dictionary_.get(); }
  bool lacks_dictionary() const { return has_dictionary_ && dictionary_ == nullptr; }

  uint64_t ChunkAt(uint64_t offset) const { return offset >> shift_; }
  ByteRange DataRange(uint64_t chunk) const {
    return {chunk << shift_, std::min((chunk + 1) << shift_, data_size_)};
  }

  // A copy that has the offsets of the chunks from the first of `ranges` to the last. FileRange and
  // FileRanges work only for chunks that are covered.
  absl::StatusOr<ChunkMap> Covering(const Context& context,
                                    std::span<const ByteRange> ranges) const;
  bool Covers(uint64_t chunk) const {
    return source_ == nullptr ||
           (chunk >= first_chunk_ && EndOfOffsets(chunk) - first_chunk_ <= table_.size() / 8);
  }

  // A compressed chunk ends with its CRC32. The offsets are mapped, and turn to zeros if their file
  // is cut short, so a reader tests the range.
  ByteRange FileRange(uint64_t chunk) const;
  bool MayBeChunk(ByteRange stored) const;
  // The CRC32 of an uncompressed chunk, if known.
  std::optional<uint32_t> Checksum(uint64_t chunk) const;

  // The chunks that hold `ranges`, which ascend. Gaps of up to `max_gap` stored bytes are joined.
  std::vector<ByteRange> FileRanges(std::span<const ByteRange> ranges, uint64_t max_gap) const;

 private:
  absl::Status SetChunkSize(uint32_t size);
  absl::Status ReadDictionary(std::string_view bytes);
  absl::Status CheckOffsets(uint64_t first, uint64_t end) const;
  // A chunk ends where the next starts, so it needs that offset too.
  uint64_t EndOfOffsets(uint64_t chunk) const { return std::min(chunk + 2, chunk_count_); }
  uint64_t ChunksNeeded() const { return (data_size_ + chunk_size() - 1) >> shift_; }

  storage::Blob blob_;
  std::string_view table_;  // Big-endian offsets, or checksums.
  std::shared_ptr<const Source> source_;
  std::shared_ptr<const ZSTD_DDict_s> dictionary_;
  bool has_dictionary_ = false;
  uint64_t first_chunk_ = 0;  // Of `table_`.
  uint64_t chunk_count_ = 0;
  uint64_t table_start_ = 0;  // In CompressionInfo.db.
  Codec codec_ = Codec::kUncompressed;
  int shift_ = 16;
  uint64_t raw_threshold_ = 0;
  uint64_t data_size_ = 0;
  uint64_t file_size_ = 0;
};

}  // namespace saiplan::sstable
