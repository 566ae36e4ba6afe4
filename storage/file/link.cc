#include "storage/file/link.h"

#include <algorithm>

namespace saiplan::storage {
namespace {

// A request is billed, and takes the processor's time, however near its source is.
constexpr absl::Duration kLeastCost = absl::Milliseconds(30);
// The time of a shorter download tells more of jitter than of bandwidth.
constexpr uint64_t kLeastMeasured = 64 << 10;
// A link that was slow may have been busy, and small requests would never show otherwise.
constexpr absl::Duration kMemory = absl::Seconds(30);
constexpr double kDecay = 0.875;

}  // namespace

void Link::Record(uint64_t bytes, absl::Duration took, absl::Time now) {
  const Lock lock(mutex_);
  if (bytes < kLeastMeasured) {
    latency_ = std::min(latency_, took);
    return;
  }
  const double kept = now - measured_ < kMemory ? kDecay : 0;
  bytes_ = bytes_ * kept + static_cast<double>(bytes);
  seconds_ = seconds_ * kept + absl::ToDoubleSeconds(took > latency_ ? took - latency_ : took);
  measured_ = now;
}

uint64_t Link::GapBytes(absl::Time now) const {
  const Lock lock(mutex_);
  if (now - measured_ >= kMemory || seconds_ <= 0) return kMostGapBytes;
  const absl::Duration cost =
      latency_ == absl::InfiniteDuration() ? kLeastCost : std::max(latency_, kLeastCost);
  const double gap = absl::ToDoubleSeconds(cost) * bytes_ / seconds_;
  return static_cast<uint64_t>(std::clamp<double>(gap, kLeastGapBytes, kMostGapBytes));
}

}  // namespace saiplan::storage
