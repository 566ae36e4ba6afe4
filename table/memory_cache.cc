#include "table/memory_cache.h"

#include <algorithm>

#include "absl/time/clock.h"

namespace saiplan {

MemoryCache::ItemPtr MemoryCache::Find(const std::string& key) {
  const Lock lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, found->second);
  entries_.back().used = absl::Now();
  return entries_.back().item;
}

void MemoryCache::Keep(const std::string& key, ItemPtr item) {
  // Most items map a few files, and Linux allows a process 65,530 mappings by default.
  constexpr size_t kMaxItems = 16'000;
  const Lock lock(mutex_);
  if (const auto found = index_.find(key); found != index_.end()) Drop(found->second);
  if (item->bytes > capacity_) return;
  entries_.push_back({key, std::move(item), absl::Now()});
  bytes_ += entries_.back().item->bytes;
  index_[key] = std::prev(entries_.end());
  while (bytes_ > capacity_ || entries_.size() > kMaxItems) Drop(entries_.begin());
}

void MemoryCache::Drop(Entries::iterator entry) {
  bytes_ -= entry->item->bytes;
  index_.erase(entry->key);
  entries_.erase(entry);
}

bool MemoryCache::DropUnused() {
  const Lock lock(mutex_);
  const auto unused =
      std::ranges::find(entries_, 1, [](const Entry& e) { return e.item.use_count(); });
  if (unused == entries_.end()) return false;
  Drop(unused);
  return true;
}

void MemoryCache::DropIdle(absl::Duration idle) {
  const Lock lock(mutex_);
  const absl::Time limit = absl::Now() - idle;
  while (!entries_.empty() && entries_.front().used < limit) Drop(entries_.begin());
}

}  // namespace saiplan
