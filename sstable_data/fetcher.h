#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/context.h"
#include "base/memory_budget.h"
#include "sstable_index/encoding.h"
#include "storage/file/file.h"

namespace saiplan::sstable {

// The most that a scan asks for in one request, if memory allows.
uint64_t PieceBytesOf(const storage::File& file);

// The widest gap to read through between `ranges` of a file, which ascend. Ranges that are few for
// their span are not joined at all: asking for them side by side is as quick, and fetches less.
uint64_t GapToJoin(const storage::File& file, std::span<const ByteRange> ranges);

// Reads planned ranges of a file in large pieces. Of a remote file it also reads the gaps between
// them that cost less than a request.
class Fetcher {
 public:
  // `planned` ascends. `context` and `file` must outlive the fetcher. It shares one scan's memory
  // and requests with `readers` - 1 others.
  Fetcher(const Context& context, const storage::File& file, std::vector<ByteRange> planned,
          size_t readers);
  Fetcher(const Fetcher&) = delete;
  ~Fetcher() { DropPiecesBefore(~uint64_t{0}); }

  // The bytes of `range`, valid until the next call. One that is not planned, or that lies before
  // the last, is read by itself.
  absl::StatusOr<std::string_view> Get(ByteRange range);

 private:
  // How much of a file to hold ahead of the reader.
  struct ReadAhead {
    uint64_t piece_bytes = 0;
    // For a remote file: what may be under way on other threads, in requests and in bytes.
    size_t requests = 0;
    uint64_t bytes = 0;
  };
  // A piece that a remote thread fetches, or else the reader when it comes to it.
  struct Download {
    Reservation room;  // Until it begins.
    absl::StatusOr<storage::Blob> blob = storage::Blob();
    std::once_flag once;
  };
  struct Piece {
    ByteRange range;
    std::shared_ptr<Download> download;  // Of a remote file.
    std::string_view bytes;
  };

  static ReadAhead ReadAheadFor(const Context& context, const storage::File& file, size_t readers);
  // The next planned piece that ends after `offset`; empty if there is none.
  ByteRange NextPiece(uint64_t offset);
  // `fetcher` may be gone if the download was dropped.
  static void Finish(const Fetcher* fetcher, Download& download, ByteRange range);
  void DropPiecesBefore(uint64_t offset);
  void StartDownloads(uint64_t offset);
  absl::Status ReadLocalPieces(uint64_t offset);
  void HintAhead();
  // Makes the piece that holds `offset` the current one. False if none is planned.
  absl::StatusOr<bool> Advance(uint64_t offset);

  const Context* context_;
  const storage::File* file_;
  std::vector<ByteRange> planned_;
  const ReadAhead read_ahead_;
  size_t next_planned_ = 0;
  bool has_received_ = false;
  uint64_t requested_ = 0;  // The end of the last piece.
  uint64_t hinted_ = 0;     // The end of what the disk was told of. 0 unless it has been slow.
  Piece current_;
  std::deque<Piece> ahead_;
  std::string local_pieces_;
  std::string joined_;  // The last range that no one piece held.
  ByteRange joined_range_;
  const Reservation reservation_;  // For `local_pieces_`.
};

}  // namespace saiplan::sstable
