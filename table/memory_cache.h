#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "base/memory_budget.h"
#include "base/mutex.h"
#include "storage/file/file.h"

namespace saiplan {

// Opened and derived objects by key, least recently used first out. Thread-safe.
class MemoryCache {
 public:
  struct Item {
    std::shared_ptr<const void> object;
    uint64_t bytes = 0;  // Of the heap, with the files and arrays that it holds there.
    Reservation reservation;
    std::vector<std::weak_ptr<const storage::Mapping>> mappings;  // All that it may point into.
  };
  using ItemPtr = std::shared_ptr<const Item>;

  explicit MemoryCache(uint64_t capacity) : capacity_(capacity) {}

  ItemPtr Find(const std::string& key);
  void Keep(const std::string& key, ItemPtr item);  // In place of any other.
  // Drops the oldest item that no request is using. False if there is none.
  bool DropUnused();
  // Lets go of what has not been used lately, so that mappings do not hold deleted files for ever.
  void DropIdle(absl::Duration idle);

  uint64_t bytes() const { return bytes_; }
  uint64_t capacity() const { return capacity_; }

 private:
  struct Entry {
    std::string key;
    ItemPtr item;
    absl::Time used;
  };
  using Entries = std::list<Entry>;
  void Drop(Entries::iterator entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const uint64_t capacity_;
  std::atomic<uint64_t> bytes_ = 0;
  Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
  absl::flat_hash_map<std::string, Entries::iterator> index_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace saiplan
