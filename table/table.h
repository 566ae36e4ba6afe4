#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cql/schema.h"
#include "cql/token.h"
#include "storage/request/snapshot.h"
#include "table/sstable.h"
#include "table/view.h"

namespace saiplan {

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
  static constexpr size_t kMaxSSTables = size_t{1} << 20;

  // Reads each SSTable's metadata, unless its files are unchanged since an earlier call.
  static StatusOrShared<Table> Open(const View& view, storage::Snapshot snapshot);

  const cql::Schema& schema() const { return *schema_; }
  const storage::Snapshot& snapshot() const { return snapshot_; }
  const std::vector<Warning>& warnings() const { return snapshot_.warnings; }
  // Set if incremental backups are read beside the snapshot.
  std::optional<absl::Time> newest_backup_write() const { return newest_backup_write_; }
  size_t sstable_count() const { return sstables_.size(); }
  const std::vector<SSTable>& sstables() const { return sstables_; }
  const SSTable& sstable(size_t index) const { return sstables_[index]; }
  // The replicas of snapshot().ranges[range].
  const ReplicaSet& replicas_of(size_t range) const { return replica_sets_[set_of_range_[range]]; }
  bool is_local() const { return is_local_; }
  // Whether it costs next to nothing to check the indexes against Data.db.
  bool is_small() const { return is_small_; }
  // Cassandra 3 has its own rule for writes with equal timestamps.
  bool is_of_cassandra_3() const { return is_of_cassandra_3_; }
  size_t memory() const;

 private:
  static absl::StatusOr<Table> Read(const View& view, storage::Snapshot snapshot);
  absl::Status CheckSchema();
  absl::Status ReadSchema(const View& view);
  absl::Status OpenSSTables(const View& view);
  absl::Status SettleOldHeaders(const View& view);
  void GroupReplicas();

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
  bool is_of_cassandra_3_ = false;
};

}  // namespace saiplan
