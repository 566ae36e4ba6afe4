#include "sstable_data/fetcher.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/time/clock.h"
#include "base/checkpoint.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "storage/file/link.h"

namespace saiplan::sstable {
namespace {

constexpr uint64_t kLeastPiece = uint64_t{16} << 10;
constexpr uint64_t kScanBytes = uint64_t{96} << 20;

// Shrinks a remote scan's pieces so that it takes at most an eighth of the budget.
ReadAhead WithinBudget(const Context& context, ReadAhead read_ahead) {
  if (context.budget == nullptr || read_ahead.requests == 0) return read_ahead;
  const uint64_t divisor = kScanBytes / (context.budget->limit / 8 + 1) + 1;
  return {std::max(read_ahead.piece_bytes / divisor, kLeastPiece), read_ahead.requests,
          std::max(read_ahead.bytes / divisor, kLeastPiece)};
}

}  // namespace

ReadAhead ReadAhead::For(const storage::File& file, size_t files) {
  files = std::max<size_t>(files, 1);
  if (file.is_local()) {
    // Small pieces stay in the processor's cache until they are decompressed.
    return {std::clamp<uint64_t>((uint64_t{1} << 20) / files, kLeastPiece, 128 << 10), 0};
  }
  constexpr uint64_t kMostPiece = uint64_t{6} << 20;
  const size_t requests =
      file.link() != nullptr ? file.link()->requests() : RemoteThreads::kMostRequests;
  const uint64_t share = std::max(kScanBytes / files, kLeastPiece);
  return {std::clamp(share / 2, kLeastPiece, kMostPiece), std::max<size_t>(requests / files, 1),
          share};
}

Fetcher::Fetcher(const Context& context, const storage::File& file, std::vector<ByteRange> planned,
                 ReadAhead read_ahead)
    : context_(&context),
      file_(&file),
      planned_(std::move(planned)),
      read_ahead_(WithinBudget(context, read_ahead)),
      reservation_(Charge(context, planned_.empty()
                                       ? 0
                                       : std::min(read_ahead_.piece_bytes,
                                                  planned_.back().end - planned_.front().start))) {}

absl::Status Fetcher::Read(ByteRange range, char* out) const {
  RETURN_IF_ERROR(context_->Check());
  context_->data_bytes_read += range.size();
  return file_->ReadAt(*context_, range.start, {out, range.size()});
}

ByteRange Fetcher::NextPiece(uint64_t offset) {
  offset = std::max(offset, requested_);
  while (next_planned_ < planned_.size() && planned_[next_planned_].end <= offset) ++next_planned_;
  if (next_planned_ == planned_.size()) return {};
  const uint64_t start = std::max(offset, planned_[next_planned_].start);
  const uint64_t limit = start + read_ahead_.piece_bytes;
  const uint64_t gap = file_->link() != nullptr ? file_->link()->GapBytes(absl::Now()) : 0;
  while (gap > 0 && next_planned_ + 1 < planned_.size() &&
         planned_[next_planned_ + 1].start < limit &&
         planned_[next_planned_ + 1].start - planned_[next_planned_].end <= gap) {
    ++next_planned_;
  }
  requested_ = std::min(planned_[next_planned_].end, limit);
  return {start, requested_};
}

void Fetcher::Finish(const Fetcher* fetcher, Download& download, ByteRange range) {
  std::call_once(download.once, [&] {
    download.status = Interruptibly(fetcher->context_, [&] {
      download.bytes.resize(range.size());
      return fetcher->Read(range, download.bytes.data());
    });
  });
}

// A download that has begun is waited for, since it uses this fetcher. One that has not never will.
void Fetcher::DropPiecesBefore(uint64_t offset) {
  for (; !in_flight_.empty() && in_flight_.front().range.end <= offset; in_flight_.pop_front()) {
    if (const auto& download = in_flight_.front().download) std::call_once(download->once, [] {});
  }
}

// Asks for little until something has come: that shows the link's speed, and a reader with a limit
// may need no more. It reads ahead only as far as the budget has room.
void Fetcher::StartFetches(uint64_t offset) {
  const uint64_t window = has_received_ ? read_ahead_.bytes : read_ahead_.piece_bytes / 2;
  uint64_t bytes = 0;
  for (const Piece& piece : in_flight_) bytes += piece.range.size();
  for (ByteRange next; in_flight_.size() < read_ahead_.requests && bytes < window &&
                       (next = NextPiece(offset)).size() > 0;
       bytes += next.size()) {
    std::optional<Reservation> room = TryReserve(*context_, next.size());
    const Piece& piece = in_flight_.emplace_back(next);
    if (!room) return;
    in_flight_.back().download = std::make_shared<Download>(*std::move(room));
    RemoteThreads::Get().tasks.Post([this, next, wanted = std::weak_ptr(piece.download)] {
      if (const auto download = wanted.lock()) Finish(this, *download, next);
    });
  }
}

// Lists the next piece, and more if it is small. Several are read in one call.
absl::Status Fetcher::Gather(uint64_t offset) {
  uint64_t size = 0;
  for (ByteRange next; size < read_ahead_.piece_bytes / 2 && (next = NextPiece(offset)).size() > 0;
       size += next.size()) {
    in_flight_.push_back({next});
  }
  if (in_flight_.size() < 2) return absl::OkStatus();
  gathered_.resize(std::max<size_t>(gathered_.size(), size));
  std::vector<storage::File::Read> reads;
  for (std::span<char> room = gathered_; const Piece& piece : in_flight_) {
    reads.push_back({piece.range.start, room.first(piece.range.size())});
    room = room.subspan(piece.range.size());
  }
  RETURN_IF_ERROR(context_->Check());
  context_->data_bytes_read += size;
  RETURN_IF_ERROR(file_->ReadEach(*context_, reads));
  for (size_t i = 0; i < reads.size(); ++i) {
    in_flight_[i].gathered = {reads[i].out.data(), reads[i].out.size()};
  }
  return absl::OkStatus();
}

// Appends at least one byte of `wanted` to the buffer.
absl::Status Fetcher::Extend(ByteRange wanted) {
  const uint64_t from = buffered_.end;
  DropPiecesBefore(from);
  if (read_ahead_.requests > 0) {
    StartFetches(from);
  } else if (in_flight_.empty()) {
    RETURN_IF_ERROR(Gather(from));
  }
  Piece piece{{from, wanted.end}, {}};
  if (!in_flight_.empty() && in_flight_.front().range.start <= from) {
    piece = std::move(in_flight_.front());
    if (piece.download) Finish(this, *piece.download, piece.range);
    in_flight_.pop_front();
    has_received_ = true;
    if (piece.download && piece.download->status.ok()) StartFetches(piece.range.end);
  }
  const size_t held = buffered_.size();
  buffer_.resize(std::max<size_t>(buffer_.size(), held + (piece.range.end - from)));
  if (piece.download) {
    RETURN_IF_ERROR(piece.download->status);
    piece.download->bytes.copy(&buffer_[held], piece.range.end - from, from - piece.range.start);
  } else if (!piece.gathered.empty()) {
    piece.gathered.copy(&buffer_[held], piece.range.end - from, from - piece.range.start);
  } else {
    RETURN_IF_ERROR(Read({from, piece.range.end}, &buffer_[held]));
  }
  buffered_.end = piece.range.end;
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> Fetcher::Get(ByteRange range) {
  if (range.start < buffered_.start || range.start >= buffered_.end) {
    buffered_ = {range.start, range.start};
  } else if (range.end > buffered_.end) {
    std::memmove(buffer_.data(), &buffer_[range.start - buffered_.start],
                 buffered_.end - range.start);
    buffered_.start = range.start;
  }
  while (buffered_.end < range.end) RETURN_IF_ERROR(Extend(range));
  return std::string_view(buffer_).substr(range.start - buffered_.start, range.size());
}

}  // namespace saiplan::sstable
