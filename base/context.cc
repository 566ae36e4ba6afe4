#include "base/context.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/status.h"

namespace saiplan {

absl::Status Context::Check() const {
  if (deadline != absl::InfiniteFuture() && absl::Now() > deadline) {
    return absl::DeadlineExceededError("the deadline passed");
  }
  if (is_cancelled && is_cancelled()) return absl::CancelledError("the request was cancelled");
  return absl::OkStatus();
}

absl::Status Sleep(const Context& context, absl::Duration duration) {
  const absl::Time end = absl::Now() + duration;
  for (; duration > absl::ZeroDuration(); duration = end - absl::Now()) {
    RETURN_IF_ERROR(context.Check());
    absl::SleepFor(std::min(duration, absl::Milliseconds(20)));
  }
  return absl::OkStatus();
}

}  // namespace saiplan
