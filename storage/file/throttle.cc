#include "storage/file/throttle.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/status.h"

namespace saiplan::storage {

absl::Duration Throttle::Cost(uint64_t bytes) const {
  // Disks, and those who bill for them, count a longer read as several.
  constexpr uint64_t kLongestRead = 256 << 10;
  const auto time = [](uint64_t count, uint64_t rate) {
    return absl::Seconds(rate == 0 ? 0 : static_cast<double>(count) / static_cast<double>(rate));
  };
  return std::max(time(bytes, byte_rate_),
                  time((bytes + kLongestRead - 1) / kLongestRead, read_rate_));
}

absl::Status Throttle::Take(const Context& context, uint64_t bytes) {
  if (byte_rate_ == 0 && read_rate_ == 0) return absl::OkStatus();
  // Paying in steps lets callers take turns, and leaves no debt behind a cancelled one.
  constexpr absl::Duration kStep = absl::Milliseconds(50);
  for (absl::Duration owed = Cost(bytes); owed > absl::ZeroDuration(); owed -= kStep) {
    Lock lock(mutex_);
    const absl::Time now = absl::Now();
    paid_until_ = std::max(paid_until_, now - absl::Milliseconds(100)) + std::min(owed, kStep);
    const absl::Duration wait = paid_until_ - now;
    lock.unlock();
    RETURN_IF_ERROR(Sleep(context, wait));
  }
  return absl::OkStatus();
}

}  // namespace saiplan::storage
