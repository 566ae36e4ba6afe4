#include "sstable_data/fetcher.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "base/checkpoint.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "storage/file/link.h"

namespace saiplan::sstable {
namespace {

constexpr uint64_t kLeastPiece = uint64_t{16} << 10;
constexpr size_t kScanPieces = 16;
// A local read that takes longer has waited for the disk. The disk is then told of the ranges
// ahead, and reads a small gap sooner than it seeks over it.
constexpr absl::Duration kLongestCachedRead = absl::Microseconds(150);
constexpr uint64_t kHintedPieces = 32;
constexpr uint64_t kHintedGap = 64 << 10;

}  // namespace

uint64_t PieceBytesOf(const storage::File& file) {
  return file.link() != nullptr ? file.link()->PieceBytes() : storage::Link::kMostPieceBytes;
}

uint64_t GapToJoin(const storage::File& file, std::span<const ByteRange> ranges) {
  constexpr size_t kFewRanges = 4;
  if (file.link() == nullptr || ranges.size() <= kFewRanges) return 0;
  const uint64_t span = ranges.back().end - ranges.front().start;
  if (ranges.size() <= kFewRanges + span / storage::Link::kMostGapBytes) return 0;
  return file.link()->GapBytes(absl::Now());
}

Fetcher::ReadAhead Fetcher::ReadAheadFor(const Context& context, const storage::File& file,
                                         size_t readers) {
  readers = std::max<size_t>(readers, 1);
  if (file.is_local()) {
    // Small pieces stay in the processor's cache until they are decompressed.
    return {std::clamp<uint64_t>((uint64_t{1} << 20) / readers, kLeastPiece, 128 << 10)};
  }
  const size_t requests =
      file.link() != nullptr ? file.link()->requests() : RemoteThreads::kMostRequests;
  const uint64_t most_piece = PieceBytesOf(file);
  // Each file has room for two pieces, and a scan takes at most an eighth of the budget.
  uint64_t bytes = std::max(kScanPieces, 2 * readers) * most_piece;
  if (context.budget != nullptr) bytes = std::min(bytes, context.budget->limit / 8);
  const uint64_t piece = bytes / std::max(kScanPieces, 2 * readers);
  // Files differ in size, so each may ask for more than its share of requests.
  return {std::max(piece, kLeastPiece), std::clamp<size_t>(2 * requests / readers, 1, requests),
          std::max(bytes / readers, kLeastPiece)};
}

Fetcher::Fetcher(const Context& context, const storage::File& file, std::vector<ByteRange> planned,
                 size_t readers)
    : context_(&context),
      file_(&file),
      planned_(std::move(planned)),
      read_ahead_(ReadAheadFor(context, file, readers)),
      reservation_(Charge(context, planned_.empty() || !file.is_local()
                                       ? 0
                                       : std::min(read_ahead_.piece_bytes,
                                                  planned_.back().end - planned_.front().start))) {
  // The destructor does not run if this throws.
  absl::Cleanup drop = [this] { DropPiecesBefore(~uint64_t{0}); };
  StartDownloads(0);
  std::move(drop).Cancel();
}

ByteRange Fetcher::NextPiece(uint64_t offset) {
  offset = std::max(offset, requested_);
  while (next_planned_ < planned_.size() && planned_[next_planned_].end <= offset) ++next_planned_;
  if (next_planned_ == planned_.size()) return {};
  const uint64_t start = std::max(offset, planned_[next_planned_].start);
  const uint64_t limit = start + read_ahead_.piece_bytes;
  const uint64_t gap = GapToJoin(*file_, planned_);
  while (next_planned_ + 1 < planned_.size() && planned_[next_planned_ + 1].start < limit &&
         planned_[next_planned_ + 1].start - planned_[next_planned_].end <= gap) {
    ++next_planned_;
  }
  requested_ = std::min(planned_[next_planned_].end, limit);
  return {start, requested_};
}

void Fetcher::Finish(const Fetcher* fetcher, Download& download, ByteRange range) {
  std::call_once(download.once, [&] {
    download.room = nullptr;
    download.blob = Interruptibly(fetcher->context_, [&] {
      fetcher->context_->data_bytes_read += range.size();
      return fetcher->file_->ReadBlob(*fetcher->context_, range.start, range.size());
    });
  });
}

// A download that has begun is waited for, since it uses this fetcher. One that has not never will.
void Fetcher::DropPiecesBefore(uint64_t offset) {
  for (; !ahead_.empty() && ahead_.front().range.end <= offset; ahead_.pop_front()) {
    if (const auto& download = ahead_.front().download) std::call_once(download->once, [] {});
  }
}

// Asks for little until something has come: that shows the link's speed, and a reader with a limit
// may need no more. It reads ahead only as far as the budget has room.
void Fetcher::StartDownloads(uint64_t offset) {
  const uint64_t window = has_received_ ? read_ahead_.bytes : read_ahead_.piece_bytes / 2;
  uint64_t bytes = 0;
  for (const Piece& piece : ahead_) bytes += piece.range.size();
  for (ByteRange next; ahead_.size() < read_ahead_.requests && bytes < window &&
                       (next = NextPiece(offset)).size() > 0;
       bytes += next.size()) {
    const std::optional<Reservation> room = TryReserve(*context_, next.size());
    const Piece& piece =
        ahead_.emplace_back(next, std::make_shared<Download>(room.value_or(nullptr)));
    if (!room) return;
    RemoteThreads::Get().tasks.Post([this, next, wanted = std::weak_ptr(piece.download)] {
      if (const auto download = wanted.lock()) Finish(this, *download, next);
    });
  }
}

// Reads the next piece, and more in the same call if it is small.
absl::Status Fetcher::ReadLocalPieces(uint64_t offset) {
  uint64_t size = 0;
  std::vector<ByteRange> ranges;
  for (ByteRange next; size < read_ahead_.piece_bytes / 2 && (next = NextPiece(offset)).size() > 0;
       size += next.size()) {
    ranges.push_back(next);
  }
  if (ranges.empty()) return absl::OkStatus();
  current_ = {};
  local_pieces_.resize(std::max<size_t>(local_pieces_.size(), size));
  std::vector<storage::File::Read> reads;
  for (std::span<char> room = local_pieces_; const ByteRange& range : ranges) {
    reads.push_back({range.start, room.first(range.size())});
    room = room.subspan(range.size());
  }
  context_->data_bytes_read += size;
  const absl::Time start = absl::Now();
  RETURN_IF_ERROR(file_->ReadEach(*context_, reads));
  if (absl::Now() - start > kLongestCachedRead || hinted_ > 0) HintAhead();
  for (size_t i = 0; i < reads.size(); ++i) {
    ahead_.push_back({ranges[i], nullptr, {reads[i].out.data(), reads[i].out.size()}});
  }
  return absl::OkStatus();
}

void Fetcher::HintAhead() {
  const uint64_t window = kHintedPieces * read_ahead_.piece_bytes;
  if (hinted_ > requested_ + window / 2) return;
  uint64_t from = std::max(hinted_, requested_);
  uint64_t left = window;
  for (size_t i = next_planned_; i < planned_.size() && left > 0; ++i) {
    if (planned_[i].end <= from) continue;
    const uint64_t start = std::max(from, planned_[i].start);
    while (i + 1 < planned_.size() && planned_[i].end - start < left &&
           planned_[i + 1].start - planned_[i].end <= kHintedGap) {
      ++i;
    }
    from = std::min(planned_[i].end, start + left);
    file_->WillNeed(start, from - start);
    left -= from - start;
  }
  hinted_ = from;
}

absl::StatusOr<bool> Fetcher::Advance(uint64_t offset) {
  RETURN_IF_ERROR(context_->Check());
  DropPiecesBefore(offset);
  if (!file_->is_local()) {
    StartDownloads(offset);
  } else if (ahead_.empty()) {
    RETURN_IF_ERROR(ReadLocalPieces(offset));
  }
  if (ahead_.empty() || ahead_.front().range.start > offset) return false;
  if (Piece& next = ahead_.front(); next.download) {
    Finish(this, *next.download, next.range);
    RETURN_IF_ERROR(next.download->blob.status());
    next.bytes = next.download->blob->bytes;
  }
  current_ = std::move(ahead_.front());
  ahead_.pop_front();
  has_received_ = true;
  StartDownloads(current_.range.end);
  return true;
}

absl::StatusOr<std::string_view> Fetcher::Get(ByteRange range) {
  if (range == joined_range_) return joined_;
  joined_range_ = {};
  joined_.clear();
  for (uint64_t from = range.start; from < range.end; from = range.start + joined_.size()) {
    bool is_held = from >= current_.range.start && from < current_.range.end;
    if (from >= current_.range.end) {
      ASSIGN_OR_RETURN(is_held, Advance(from));
    }
    if (!is_held) {
      RETURN_IF_ERROR(context_->Check());
      context_->data_bytes_read += range.end - from;
      joined_.resize(range.size());
      RETURN_IF_ERROR(file_->ReadAt(*context_, from, std::span(joined_).last(range.end - from)));
      break;
    }
    const std::string_view part =
        current_.bytes.substr(from - current_.range.start, range.end - from);
    if (part.size() == range.size()) return part;
    joined_.append(part);
  }
  joined_range_ = range;
  return joined_;
}

}  // namespace saiplan::sstable
