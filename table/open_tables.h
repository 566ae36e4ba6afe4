#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "base/memory_budget.h"
#include "base/single_flight.h"
#include "base/thread_pool.h"
#include "storage/cache/cache.h"
#include "table/memory_cache.h"
#include "table/thresholds.h"

namespace saiplan {

// Owns what all of a process's requests share: the memory budget, the objects that are kept within
// it, and the threads that compute. A request reaches it through a View. Thread-safe.
class OpenTables {
 public:
  struct Options {
    size_t threads = 1;
    uint64_t memory_bytes = uint64_t{2} << 30;  // Half may be kept between requests.
    absl::Duration memory_patience = absl::Seconds(10);
    bool has_background = false;  // For a server, which prepares for later requests.
    Thresholds thresholds;
  };

  OpenTables(storage::Cache& cache, const Options& options);
  ~OpenTables() { stopping_ = true; }

  uint64_t kept_bytes() const { return memory_.bytes(); }
  uint64_t reserved_bytes() const { return *budget_.used; }
  void DropIdle() { memory_.DropIdle(absl::Minutes(15)); }

 private:
  friend class View;

  const Options options_;
  storage::Cache& cache_;
  MemoryCache memory_;
  SingleFlight<MemoryCache::ItemPtr> builds_;
  MemoryBudget budget_;
  ThreadPool pool_;
  std::atomic<size_t> background_tasks_ = 0;
  std::atomic<bool> stopping_ = false;
  ThreadPool background_{2};  // One worker. Last, as its tasks use the members above.
};

}  // namespace saiplan
