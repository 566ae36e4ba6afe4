#include "planner/memory_cache.h"

#include <chrono>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "storage/mapping.h"

namespace saiplan::planner {
namespace {

constexpr uint64_t kItemOverhead = 4096;
// Most items map a few files, and Linux allows a process 65,530 mappings by default.
constexpr size_t kMaxItems = 16'000;

uint64_t FirstFaults(const Context& context) {
  uint64_t first = context.first_mapping_faults;
  if (first != Context::kUnset) return first;
  context.first_mapping_faults.compare_exchange_strong(first, storage::MappingFaultsSoFar());
  return context.first_mapping_faults;
}

}  // namespace

absl::Status CheckMappings(uint64_t faults) {
  if (storage::MappingFaults() == faults) return absl::OkStatus();
  return absl::UnavailableError("an index file was cut short while it was being read");
}

absl::Status CheckMappings(const Context& context) { return CheckMappings(FirstFaults(context)); }

MemoryCache::Object MemoryCache::Touch(const std::string& key) {
  if (const uint64_t faults = storage::MappingFaultsSoFar(); faults != faults_) {
    faults_ = faults;
    while (!items_.empty()) DropOldest();
  }
  const auto found = index_.find(key);
  if (found == index_.end() || found->second == items_.end()) return nullptr;
  items_.splice(items_.begin(), items_, found->second);
  items_.front().used = absl::Now();
  return items_.front().value.object;
}

absl::StatusOr<MemoryCache::Object> MemoryCache::GetObject(
    const Context& context, const std::string& key,
    absl::FunctionRef<absl::StatusOr<Sized>()> make) {
  const uint64_t faults = FirstFaults(context);
  std::unique_lock lock(mutex_);
  while (true) {
    if (Object object = Touch(key)) {
      ++context.cache_hits;
      return object;
    }
    if (index_.try_emplace(key, items_.end()).second) break;
    built_.wait_for(lock, std::chrono::milliseconds(20));
    RETURN_IF_ERROR(context.Check());
  }
  lock.unlock();
  absl::Cleanup end_build = [&] {
    lock.lock();
    index_.erase(key);
    built_.notify_all();
  };
  absl::StatusOr<Sized> made = make();
  std::move(end_build).Invoke();
  // A fault that only a later look finds empties this cache, and fails the requests that ran.
  if (storage::MappingFaultsSoFar() != faults) return CheckMappings(faults);
  RETURN_IF_ERROR(made.status());
  made->bytes += kItemOverhead;
  if (made->bytes > budget_) return made->object;
  bytes_ += made->bytes;
  items_.push_front({key, *made, absl::Now()});
  index_[key] = items_.begin();
  while (bytes_ > budget_ || items_.size() > kMaxItems) DropOldest();
  return made->object;
}

void MemoryCache::DropOldest() {
  bytes_ -= items_.back().value.bytes;
  index_.erase(items_.back().key);
  items_.pop_back();
}

void MemoryCache::DropIdle(absl::Duration idle) {
  const std::lock_guard lock(mutex_);
  const absl::Time limit = absl::Now() - idle;
  while (!items_.empty() && items_.back().used < limit) DropOldest();
}

uint64_t MemoryCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

}  // namespace saiplan::planner
