#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/context.h"
#include "base/mutex.h"

namespace saiplan::storage {

// Holds all its callers together to two rates, after a burst of a tenth of a second's worth.
class Throttle {
 public:
  // 0 is unlimited.
  explicit Throttle(uint64_t bytes_per_second, uint64_t reads_per_second = 0)
      : byte_rate_(bytes_per_second), read_rate_(reads_per_second) {}

  uint64_t byte_rate() const { return byte_rate_; }

  // Waits until a read of `bytes` may be made.
  absl::Status Take(const Context& context, uint64_t bytes);
  // The share of the budget that it takes.
  absl::Duration Cost(uint64_t bytes) const;

 private:
  const uint64_t byte_rate_;
  const uint64_t read_rate_;
  Mutex mutex_;
  absl::Time paid_until_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace saiplan::storage
