#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "base/status.h"

namespace saiplan {

// Remembers values that were made recently, up to a total weight. Thread-safe.
template <typename T>
class SmallCache {
 public:
  explicit SmallCache(size_t max_weight) : max_weight_(max_weight) {}

  std::shared_ptr<const T> Find(const std::string& key) {
    const Lock lock(mutex_);
    const auto found = values_.find(key);
    return found == values_.end() ? nullptr : found->second;
  }

  void Keep(const std::string& key, std::shared_ptr<const T> value, size_t weight) {
    const Lock lock(mutex_);
    if (weight_ + weight > max_weight_) {
      values_.clear();
      weight_ = 0;
    }
    if (values_.insert_or_assign(key, std::move(value)).second) weight_ += weight;
  }

  // `make` returns a StatusOr<T>. Failures are not remembered.
  template <typename Make>
  absl::StatusOr<std::shared_ptr<const T>> Get(const std::string& key, size_t weight, Make make) {
    if (auto known = Find(key)) return known;
    ASSIGN_OR_RETURN(T made, make());
    auto value = std::make_shared<const T>(std::move(made));
    Keep(key, value, weight);
    return value;
  }

 private:
  const size_t max_weight_;
  Mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<const T>> values_ ABSL_GUARDED_BY(mutex_);
  size_t weight_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace saiplan
