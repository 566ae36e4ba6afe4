#include "client/cli/full/ordered.h"

#include <arrow/util/byte_size.h>

#include <condition_variable>
#include <deque>
#include <map>
#include <optional>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/checkpoint.h"
#include "base/mutex.h"
#include "base/status.h"

namespace saiplan::cli {
namespace {

using Encode = absl::FunctionRef<absl::Status(Piece&)>;

size_t SizeOf(const Piece& piece) {
  return piece.bytes.size() + arrow::util::TotalBufferSize(*piece.rows);
}

// Visits the encoded pieces of one split, until `visit` gives false. Then it gives false too.
absl::StatusOr<bool> ReadSplit(const RowSplits& splits, size_t split, Encode encode,
                               absl::FunctionRef<absl::StatusOr<bool>(Piece&)> visit) {
  ASSIGN_OR_RETURN(const std::unique_ptr<RowReader> reader, splits.Open(split));
  while (true) {
    Piece piece{.split = split};
    ASSIGN_OR_RETURN(piece.rows, reader->Next());
    if (piece.rows == nullptr) return true;
    RETURN_IF_ERROR(encode(piece));
    ASSIGN_OR_RETURN(const bool more, visit(piece));
    if (!more) return false;
  }
}

class Lanes {
 public:
  Lanes(size_t count, size_t ahead, size_t max_bytes)
      : count_(count), ahead_(ahead), max_bytes_(max_bytes) {}

  std::optional<size_t> Claim() {
    Lock lock(mutex_);
    while (!stopped_ && next_ >= head_ + ahead_) changed_.wait(lock);
    if (stopped_ || next_ == count_) return std::nullopt;
    return next_++;
  }

  // The split whose turn it is never waits for later ones. False once the consumer has stopped.
  bool Push(Piece& piece) {
    const size_t size = SizeOf(piece);
    Lock lock(mutex_);
    Lane& lane = lanes_[piece.split];
    while (!stopped_ && bytes_ >= max_bytes_ && (piece.split != head_ || lane.pieces.size() >= 2))
      changed_.wait(lock);
    bytes_ += size;
    lane.pieces.emplace_back(std::move(piece), size);
    changed_.notify_all();
    return !stopped_;
  }

  void End(size_t split, absl::Status status) {
    const Lock lock(mutex_);
    if (!status.ok()) count_ = next_;  // Nothing after a failure is wanted.
    lanes_[split].outcome = std::move(status);
    changed_.notify_all();
  }

  // Nothing at the end.
  absl::StatusOr<std::optional<Piece>> Pop() {
    Lock lock(mutex_);
    while (head_ < count_) {
      Lane& lane = lanes_[head_];
      changed_.wait(lock, [&] { return !lane.pieces.empty() || lane.outcome; });
      changed_.notify_all();
      if (!lane.pieces.empty()) {
        auto [piece, size] = std::move(lane.pieces.front());
        lane.pieces.pop_front();
        bytes_ -= size;
        return std::move(piece);
      }
      RETURN_IF_ERROR(*lane.outcome);
      lanes_.erase(head_++);
    }
    return std::nullopt;
  }

  void Stop() {
    const Lock lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

 private:
  struct Lane {
    std::deque<std::pair<Piece, size_t>> pieces;
    std::optional<absl::Status> outcome;
  };
  size_t count_ ABSL_GUARDED_BY(mutex_);
  const size_t ahead_;
  const size_t max_bytes_;
  Mutex mutex_;
  std::condition_variable changed_;
  std::map<size_t, Lane> lanes_ ABSL_GUARDED_BY(mutex_);
  size_t head_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t next_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

absl::Status ReadInOrder(const RowSplits& splits, size_t threads, size_t max_bytes, Encode encode,
                         absl::FunctionRef<absl::StatusOr<bool>(Piece&)> consume) {
  bool more = true;
  threads = std::min(threads, splits.size());
  if (threads <= 1) {
    for (size_t split = 0; more && split < splits.size(); ++split) {
      ASSIGN_OR_RETURN(more, ReadSplit(splits, split, encode, consume));
    }
    return absl::OkStatus();
  }
  Lanes lanes(splits.size(), 2 * threads, max_bytes);
  std::vector<std::jthread> workers;
  const absl::Cleanup stop = [&] { lanes.Stop(); };
  while (workers.size() < threads) {
    workers.emplace_back([&] {
      while (const std::optional<size_t> split = lanes.Claim()) {
        const auto push = [&](Piece& piece) { return lanes.Push(piece); };
        const auto read = [&] { return ReadSplit(splits, *split, encode, push); };
        lanes.End(*split, Interruptibly(nullptr, read).status());
      }
    });
  }
  while (more) {
    ASSIGN_OR_RETURN(std::optional<Piece> piece, lanes.Pop());
    if (!piece) break;
    ASSIGN_OR_RETURN(more, consume(*piece));
  }
  return absl::OkStatus();
}

}  // namespace saiplan::cli
