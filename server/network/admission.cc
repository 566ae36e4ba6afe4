#include "server/network/admission.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace saiplan::server {
namespace {

constexpr std::chrono::milliseconds kStalledAfter(500);
constexpr std::chrono::milliseconds kRecheckEvery(25);

}  // namespace

Admission::Counts Admission::CountLocked() const {
  const Clock::time_point cutoff = Clock::now() - kStalledAfter;
  const size_t stalled = std::ranges::count_if(
      entered_, [cutoff](const Turn* turn) { return turn->writing_since_.load() < cutoff; });
  return {entered_.size() - stalled, stalled, queue_.size()};
}

Admission::Counts Admission::counts() const {
  const Lock lock(mutex_);
  return CountLocked();
}

bool Admission::MakeRoomLocked() {
  if (entered_.empty()) return true;
  const Counts now = CountLocked();
  if (now.running >= options_.requests) return false;
  if (now.stalled <= options_.requests && !options_.is_memory_short()) return true;
  if (now.stalled > 0) {
    const auto since = [](const Turn* turn) { return turn->writing_since_.load(); };
    std::ranges::min(entered_, {}, since)->cancel_();
  }
  return false;
}

absl::Status Admission::Turn::Enter(const Context& context) {
  const Options& options = admission_.options_;
  const auto busy = [&] {
    return absl::ResourceExhaustedError(
        options.is_memory_short() ? "the server is at its memory budget; try again"
                                  : absl::StrCat("the server is at its budget of ",
                                                 options.requests, " requests at once; try again"));
  };
  const Clock::time_point start = Clock::now();
  Lock lock(admission_.mutex_);
  std::list<Turn*>& queue = admission_.queue_;
  if (queue.size() >= admission_.queue_limit()) return busy();
  const auto place = queue.insert(queue.end(), this);
  absl::Status status;
  while (status.ok() && !(place == queue.begin() && admission_.MakeRoomLocked())) {
    if (absl::FromChrono(Clock::now() - start) >= options.queue_timeout) {
      status = busy();
    } else {
      admission_.changed_.wait_for(lock, kRecheckEvery);
      status = context.Check();
    }
  }
  queue.erase(place);
  if (status.ok()) admission_.entered_.push_back(this);
  if (!queue.empty()) admission_.changed_.notify_all();
  return status;
}

Admission::Turn::~Turn() {
  const Lock lock(admission_.mutex_);
  if (admission_.entered_.remove(this) > 0) admission_.changed_.notify_all();
}

}  // namespace saiplan::server
