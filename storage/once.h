#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "base/context.h"
#include "base/status.h"

namespace saiplan::storage {

// A value that is fetched by the first caller who needs it, while the others wait. A failure is
// not kept, since it may be that caller's own.
template <typename T>
class Once {
 public:
  template <typename Fetch>
  absl::StatusOr<T> Get(const Context& context, Fetch fetch) {
    std::unique_lock lock(mutex_);
    while (fetching_) {
      if (fetched_.wait_for(lock, std::chrono::milliseconds(20)) == std::cv_status::timeout) {
        RETURN_IF_ERROR(context.Check());
      }
    }
    if (value_) return *value_;
    fetching_ = true;
    lock.unlock();
    absl::Cleanup end_fetch = [&] {
      lock.lock();
      fetching_ = false;
      fetched_.notify_all();
    };
    absl::StatusOr<T> result = fetch();
    std::move(end_fetch).Invoke();
    if (result.ok()) value_ = *result;
    return result;
  }

  std::optional<T> Peek() {
    const std::lock_guard lock(mutex_);
    return value_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable fetched_;
  bool fetching_ = false;
  std::optional<T> value_;
};

}  // namespace saiplan::storage
