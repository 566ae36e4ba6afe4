#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/context.h"
#include "base/mutex.h"

namespace saiplan::storage {

// The way to one bucket or one Sidecar. It paces all of a process's requests there, and learns from
// them what a request costs. Thread-safe.
class Link {
 public:
  static constexpr uint64_t kLeastGapBytes = 8 << 10;
  static constexpr uint64_t kMostGapBytes = 1 << 20;
  static constexpr uint64_t kMostPieceBytes = 6 << 20;

  // At most `requests` are under way at once. One for many bytes counts `long_weight` times.
  explicit Link(size_t requests, size_t long_weight = 1)
      : requests_(requests), long_weight_(long_weight), allowed_(static_cast<double>(requests)) {}
  size_t requests() const { return requests_; }

  // Waits until one more request may start. It counts as under way while the result lives, which
  // must not be longer than the link does.
  using Turn = std::shared_ptr<const void>;
  absl::StatusOr<Turn> WaitForTurn(const Context& context, uint64_t bytes = 0);
  // A turn for sending a slow request again. Null if none is free, or too many have been repeated.
  Turn TurnToRepeat();
  // How long a request may take before it counts as slow.
  absl::Duration Patience(uint64_t bytes) const;

  // Tells it of a limit on the bytes a second that all requests share. 0 is none.
  void set_rate(uint64_t rate) { rate_ = rate; }
  // Of Data.db, in one request. Under a limit they are small, so that the bytes come evenly.
  uint64_t PieceBytes() const;

  // Notes a request that succeeded.
  void Record(uint64_t bytes, absl::Duration took, absl::Time now);
  // Notes an answer of 503 or 429. That halves the requests at once; successes bring them back.
  void SlowDown(absl::Time now);

  // The widest gap between two ranges that is quicker to read through than to ask again. Until the
  // link has proved slow, that is the widest allowed.
  uint64_t GapBytes(absl::Time now) const;

 private:
  bool HasRoom() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return static_cast<double>(under_way_) + 1 <= allowed_;
  }
  // For one that has been counted. If there is no memory for the result, the turn ends at once.
  Turn TurnOf(size_t weight) ABSL_LOCKS_EXCLUDED(mutex_);

  const size_t requests_;
  const size_t long_weight_;
  std::atomic<uint64_t> rate_ = 0;
  mutable Mutex mutex_;
  std::condition_variable turn_ended_;
  size_t under_way_ ABSL_GUARDED_BY(mutex_) = 0;
  double allowed_ ABSL_GUARDED_BY(mutex_);
  absl::Time slowed_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  double repeats_ ABSL_GUARDED_BY(mutex_) = 1;  // How many may be sent now.
  absl::Duration latency_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteDuration();
  // Sums over long downloads, in which the later ones weigh more.
  double bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  double seconds_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time measured_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace saiplan::storage
