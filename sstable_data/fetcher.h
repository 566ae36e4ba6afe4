#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/context.h"
#include "base/memory_budget.h"
#include "sstable_index/encoding.h"
#include "storage/file/file.h"

namespace saiplan::sstable {

// How much of a file to hold ahead of the reader.
struct ReadAhead {
  uint64_t piece_bytes = uint64_t{256} << 10;
  // For a remote file: what may be under way on other threads, in requests and in bytes.
  size_t requests = 0;
  uint64_t bytes = 0;

  // Shares one scan's budget among the `files` that it reads side by side.
  static ReadAhead For(const storage::File& file, size_t files);
};

// Reads planned ranges of a file in large pieces. Of a remote file it also reads the gaps between
// them that cost less than a request.
class Fetcher {
 public:
  // `planned` ascends. `context` and `file` must outlive the fetcher.
  Fetcher(const Context& context, const storage::File& file, std::vector<ByteRange> planned,
          ReadAhead read_ahead);
  Fetcher(const Fetcher&) = delete;
  ~Fetcher() { DropPiecesBefore(~uint64_t{0}); }

  void Start() {
    StartFetches(0);
  }  // Optional. A remote file's first pieces are then on their way.

  // The bytes of `range`, valid until the next call. One that is not planned, or that lies before
  // the last, is read by itself.
  absl::StatusOr<std::string_view> Get(ByteRange range);

 private:
  // A piece that a remote thread fetches, or else the reader when it comes to it.
  struct Download {
    Reservation reservation;
    std::string bytes;
    absl::Status status;
    std::once_flag once;
  };
  struct Piece {
    ByteRange range;
    std::shared_ptr<Download> download;
    std::string_view gathered;  // If it was read with others.
  };
  // The next planned piece that ends after `offset`; empty if there is none.
  ByteRange NextPiece(uint64_t offset);
  absl::Status Read(ByteRange range, char* out) const;
  // `fetcher` may be gone if the download was dropped.
  static void Finish(const Fetcher* fetcher, Download& download, ByteRange range);
  void DropPiecesBefore(uint64_t offset);
  void StartFetches(uint64_t offset);
  absl::Status Gather(uint64_t offset);
  absl::Status Extend(ByteRange wanted);

  const Context* context_;
  const storage::File* file_;
  std::vector<ByteRange> planned_;
  ReadAhead read_ahead_;
  size_t next_planned_ = 0;
  bool has_received_ = false;
  uint64_t requested_ = 0;  // The end of the last piece.
  std::string buffer_;
  ByteRange buffered_;
  std::string gathered_;
  std::deque<Piece> in_flight_;
  const Reservation reservation_;  // For the buffers.
};

}  // namespace saiplan::sstable
