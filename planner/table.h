#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/context.h"
#include "base/thread_pool.h"
#include "cql/schema.h"
#include "cql/token.h"
#include "planner/sstable.h"
#include "storage/snapshot.h"

namespace saiplan::planner {

struct SSTableSummary {
  std::string data_file;  // "nb-1-big-Data.db"
  std::string location;
  std::string node;
  std::string format;       // "nb", "oa" or "da".
  std::string compression;  // "LZ4", "Zstd", "Snappy", "Deflate" or "none".
  uint64_t data_bytes = 0;  // Uncompressed.
  uint64_t file_bytes = 0;
  uint64_t partitions = 0;
  uint64_t rows = 0;
  cql::Token first_token = 0;
  cql::Token last_token = 0;
  std::vector<std::string> indexes;  // Those of the schema whose files are all there.
};

// Nodes that are read together for some ranges of the ring.
struct ReplicaSet {
  std::vector<std::string> names;
  std::vector<size_t> sstables;
  std::string digest;  // Of the schema and of what those SSTables hold.
  uint64_t partitions = 0;
};

// A snapshot with its schema parsed and its SSTables opened. Immutable and thread-safe.
class Table {
 public:
  static absl::StatusOr<std::shared_ptr<const Table>> Open(const Context& context,
                                                           Workspace& workspace,
                                                           storage::Snapshot snapshot);

  const cql::Schema& schema() const { return *schema_; }
  const storage::Snapshot& snapshot() const { return snapshot_; }
  const std::vector<Warning>& warnings() const { return snapshot_.warnings; }
  // Set if incremental backups are read beside the snapshot.
  std::optional<absl::Time> newest_backup_write() const { return newest_backup_write_; }
  size_t sstable_count() const { return sstables_.size(); }
  SSTableSummary Summarize(size_t sstable) const;

  // Fetches and derives all that any plan may need. `progress` gets steps done and steps in all.
  absl::Status Warm(const Context& context,
                    const std::function<void(size_t, size_t)>& progress) const;

  Workspace& workspace() const { return *workspace_; }
  // The threads for steps that may have to fetch files.
  ThreadPool& loading_pool() const;
  const SSTable& sstable(size_t index) const { return sstables_[index]; }
  // The replicas of snapshot().ranges[range].
  const ReplicaSet& replicas_of(size_t range) const { return replica_sets_[set_of_range_[range]]; }
  bool is_local() const { return is_local_; }
  // Whether it costs next to nothing to check the indexes against Data.db.
  bool is_small() const { return is_small_; }

 private:
  absl::Status AdmitBackups();
  absl::Status CheckSchema();
  absl::Status ReadSchema(const Context& context);
  absl::Status CompleteSchema(const Context& context);
  absl::Status OpenSSTables(const Context& context);
  void GroupReplicas();

  Workspace* workspace_ = nullptr;
  storage::Snapshot snapshot_;
  std::shared_ptr<const cql::Schema> schema_;
  std::string schema_digest_;
  bool lists_every_drop_ = false;
  std::optional<absl::Time> newest_backup_write_;
  std::vector<SSTable> sstables_;
  std::vector<ReplicaSet> replica_sets_;
  std::vector<size_t> set_of_range_;
  bool is_local_ = true;
  bool is_small_ = false;
};

}  // namespace saiplan::planner
