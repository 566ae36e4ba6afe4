#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "base/context.h"
#include "base/status.h"

namespace saiplan::planner {

// Fails if a mapped file has been cut short since MappingFaults() gave `faults`.
absl::Status CheckMappings(uint64_t faults);
// The same since the request began. What it opened before a fault may be spoiled, and with that
// all that it derives afterwards.
absl::Status CheckMappings(const Context& context);

// Opened and derived objects by key, least recently used first out. A key always has one type.
class MemoryCache {
 public:
  explicit MemoryCache(uint64_t budget) : budget_(budget) {}

  // Gives the kept object, or the one that `make` builds: a StatusOr<T>, where T has memory().
  // Callers with the same key wait for one build. Failures are not kept.
  template <typename T, typename Make>
  absl::StatusOr<std::shared_ptr<const T>> Get(const Context& context, const std::string& key,
                                               Make make) {
    ASSIGN_OR_RETURN(Object object, GetObject(context, key, [&]() -> absl::StatusOr<Sized> {
                       ASSIGN_OR_RETURN(T value, make());
                       const uint64_t bytes = value.memory();
                       return Sized{std::make_shared<const T>(std::move(value)), bytes};
                     }));
    return std::static_pointer_cast<const T>(std::move(object));
  }

  template <typename T>
  std::shared_ptr<const T> Find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    return std::static_pointer_cast<const T>(Touch(key));
  }

  // Lets go of what has not been used lately, so that mappings do not hold deleted files for ever.
  void DropIdle(absl::Duration idle);
  uint64_t bytes() const;
  uint64_t budget() const { return budget_; }

 private:
  using Object = std::shared_ptr<const void>;
  struct Sized {
    Object object;
    uint64_t bytes = 0;
  };
  struct Item {
    std::string key;
    Sized value;
    absl::Time used;
  };
  using Items = std::list<Item>;

  absl::StatusOr<Object> GetObject(const Context& context, const std::string& key,
                                   absl::FunctionRef<absl::StatusOr<Sized>()> make);
  Object Touch(const std::string& key);
  void DropOldest();

  const uint64_t budget_;
  mutable std::mutex mutex_;
  std::condition_variable built_;
  Items items_;                                              // Most recent first.
  absl::flat_hash_map<std::string, Items::iterator> index_;  // items_.end() while being built.
  uint64_t bytes_ = 0;
  uint64_t faults_ = 0;
};

}  // namespace saiplan::planner
