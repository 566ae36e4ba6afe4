#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "base/context.h"
#include "storage/cache.h"
#include "storage/snapshot.h"

namespace saiplan::planner {

class Table;
class Workspace;

struct EngineOptions {
  size_t threads = 1;
  uint64_t memory_bytes = uint64_t{1} << 30;  // For what is kept between requests.
  // After a plan made by seeks, derive the table's directories for later plans. For servers.
  bool warm_in_background = false;
};

// Holds what plans share: threads, and opened SSTables by content identity. Thread-safe, and must
// outlive its tables.
class Engine {
 public:
  Engine(storage::Cache& cache, const EngineOptions& options);
  ~Engine();

  // Reads each SSTable's metadata, unless its files are unchanged since an earlier call.
  absl::StatusOr<std::shared_ptr<const Table>> Open(const Context& context,
                                                    storage::Snapshot snapshot);

  uint64_t memory_in_use() const;

 private:
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace saiplan::planner
