#pragma once

#include <cstdint>

#include "absl/time/time.h"
#include "base/mutex.h"

namespace saiplan::storage {

// What a request to one kind of remote source costs, as far as it has been seen. Thread-safe.
class Link {
 public:
  static constexpr uint64_t kLeastGapBytes = 8 << 10;
  static constexpr uint64_t kMostGapBytes = 1 << 20;

  // A scan has at most `requests` under way at once.
  explicit Link(size_t requests) : requests_(requests) {}
  size_t requests() const { return requests_; }

  // Notes a request that succeeded.
  void Record(uint64_t bytes, absl::Duration took, absl::Time now);

  // The widest gap between two ranges that is quicker to read through than to ask again. Until the
  // link has proved slow, that is the widest allowed.
  uint64_t GapBytes(absl::Time now) const;

 private:
  const size_t requests_;
  mutable Mutex mutex_;
  absl::Duration latency_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteDuration();
  // Sums over long downloads, in which the later ones weigh more.
  double bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  double seconds_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time measured_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace saiplan::storage
