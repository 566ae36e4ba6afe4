#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "base/context.h"
#include "base/mutex.h"
#include "base/status.h"

namespace saiplan {

// Lets one caller make a value while the others who need it wait. A failure is not shared, since it
// may be that caller's own: the next caller tries in turn.
template <typename T>
class SingleFlight {
 public:
  // Shares the value only with those who ask for `key` while it is being made.
  template <typename Make>
  absl::StatusOr<T> Share(const Context& context, const std::string& key, Make make) {
    Lock lock(mutex_);
    for (auto found = flights_.find(key); found != flights_.end(); found = flights_.find(key)) {
      const std::shared_ptr<const std::optional<T>> value = found->second;
      if (!*value) landed_.wait_for(lock, std::chrono::milliseconds(20));
      if (*value) return **value;
      RETURN_IF_ERROR(context.Check());
    }
    const auto value = flights_[key] = std::make_shared<std::optional<T>>();
    lock.unlock();
    absl::StatusOr<T> made;  // An error, should `make` throw.
    const absl::Cleanup land = [&] {
      const Lock landing(mutex_);
      if (made.ok()) *value = *made;
      if (!made.ok() || !key.empty()) flights_.erase(key);
      landed_.notify_all();
    };
    return made = make();
  }

  // Keeps one value for all later callers too.
  template <typename Make>
  absl::StatusOr<T> Keep(const Context& context, Make make) {
    return Share(context, "", make);
  }
  std::optional<T> kept() {
    const Lock lock(mutex_);
    const auto found = flights_.find("");
    return found == flights_.end() ? std::nullopt : *found->second;
  }

 private:
  Mutex mutex_;
  std::condition_variable landed_;
  std::map<std::string, std::shared_ptr<std::optional<T>>> flights_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace saiplan
