#include "storage/file/link.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"

namespace saiplan::storage {
namespace {

// A request is billed, and takes the processor's time, however near its source is.
constexpr absl::Duration kLeastCost = absl::Milliseconds(30);
// The time of a shorter download tells more of jitter than of bandwidth.
constexpr uint64_t kLeastMeasured = 64 << 10;
// A link that was slow may have been busy, and small requests would never show otherwise.
constexpr absl::Duration kMemory = absl::Seconds(30);
constexpr double kDecay = 0.875;
// About so many of a scan's requests share a limit on the rate.
constexpr uint64_t kSharingRequests = 32;
// Each success earns this share of a repeat, and only so many can be saved up.
constexpr double kRepeatShare = 0.03;
constexpr double kMostRepeats = 4;
constexpr absl::Duration kLongPatience = absl::Seconds(2);  // Until the link has been measured.
// The requests that were under way together are refused together, which counts once.
constexpr absl::Duration kOneRefusal = absl::Milliseconds(100);

}  // namespace

Link::Turn Link::TurnOf(size_t weight) {
  return {this, [this, weight](const void*) {
            const Lock ending(mutex_);
            under_way_ -= weight;
            for (size_t i = 0; i < weight; ++i) turn_ended_.notify_one();
          }};
}

absl::StatusOr<Link::Turn> Link::WaitForTurn(const Context& context, uint64_t bytes) {
  Lock lock(mutex_);
  while (!HasRoom()) {
    RETURN_IF_ERROR(context.Check());
    turn_ended_.wait_for(lock, std::chrono::milliseconds(20));
  }
  const size_t weight = bytes < kLeastMeasured ? 1 : long_weight_;
  under_way_ += weight;
  lock.unlock();
  return TurnOf(weight);
}

Link::Turn Link::TurnToRepeat() {
  Lock lock(mutex_);
  if (repeats_ < 1 || !HasRoom()) return nullptr;
  repeats_ -= 1;
  under_way_ += long_weight_;
  lock.unlock();
  return TurnOf(long_weight_);
}

absl::Duration Link::Patience(uint64_t bytes) const {
  const Lock lock(mutex_);
  const bool is_long = bytes >= kLeastMeasured;
  if (latency_ == absl::InfiniteDuration() || (is_long && bytes_ == 0)) return kLongPatience;
  const double transfer = is_long ? static_cast<double>(bytes) * seconds_ / bytes_ : 0;
  return 3 * (std::max(latency_, kLeastCost) + absl::Seconds(transfer));
}

void Link::SlowDown(absl::Time now) {
  const Lock lock(mutex_);
  repeats_ = 0;
  if (now - slowed_ < kOneRefusal) return;
  slowed_ = now;
  allowed_ = std::max(allowed_ / 2, 1.0);
}

void Link::Record(uint64_t bytes, absl::Duration took, absl::Time now) {
  const Lock lock(mutex_);
  allowed_ = std::min(allowed_ + 1 / allowed_, static_cast<double>(requests_));
  repeats_ = std::min(repeats_ + kRepeatShare, kMostRepeats);
  if (bytes < kLeastMeasured) {
    latency_ = std::min(latency_, took);
    return;
  }
  const double kept = now - measured_ < kMemory ? kDecay : 0;
  bytes_ = bytes_ * kept + static_cast<double>(bytes);
  seconds_ = seconds_ * kept + absl::ToDoubleSeconds(took > latency_ ? took - latency_ : took);
  measured_ = now;
}

uint64_t Link::PieceBytes() const {
  const uint64_t rate = rate_;
  return rate == 0 ? kMostPieceBytes
                   : std::clamp(rate / kSharingRequests, kLeastMeasured, kMostPieceBytes);
}

uint64_t Link::GapBytes(absl::Time now) const {
  const Lock lock(mutex_);
  double rate = now - measured_ < kMemory && seconds_ > 0 ? bytes_ / seconds_ : HUGE_VAL;
  if (rate_ > 0) rate = std::min(rate, static_cast<double>(rate_) / kSharingRequests);
  const absl::Duration cost =
      latency_ == absl::InfiniteDuration() ? kLeastCost : std::max(latency_, kLeastCost);
  const double gap = absl::ToDoubleSeconds(cost) * rate;
  return static_cast<uint64_t>(std::clamp<double>(gap, kLeastGapBytes, kMostGapBytes));
}

}  // namespace saiplan::storage
