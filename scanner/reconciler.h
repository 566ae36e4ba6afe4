#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cql/schema.h"
#include "scanner/counter.h"
#include "scanner/cursor.h"
#include "scanner/row.h"
#include "table/table.h"

namespace saiplan::scanner {

// Merges the versions of one row, static or regular, by the rules of Cassandra's compaction.
class Reconciler {
 public:
  // kUndecided: only the base table's key can tell whether this row of a view is live.
  enum class Outcome : uint8_t { kDead, kLive, kMalformed, kUndecided };

  // Fills the slots of `row` that have `role`: those that are `wanted`, and at times others.
  // The table, cursors and row must outlive it.
  Reconciler(const Table& table, cql::ColumnRole role, const std::vector<bool>& wanted,
             std::span<const Cursor> cursors, Row& row);

  // Merges the items of the cursors at `sources`, under the deletions of partition and range. The
  // values last until one of those cursors moves; a malformed row leaves its cause there.
  Outcome Merge(std::span<const uint32_t> sources, int64_t deletion);

 private:
  // Where the cells of a stored column go.
  struct Target {
    Slot* slot = nullptr;  // Null if nowhere.
    int64_t dropped_at = sstable::kNoTimestamp;
    int collection = -1;
  };
  // The cells of a collection or UDT that is not frozen, or the versions of a counter.
  struct Collection {
    const cql::Type* type = nullptr;
    Slot* slot = nullptr;
    std::vector<sstable::Liveness>* times = nullptr;  // Null unless they are asked for.
    std::vector<sstable::Cell> cells;
    int64_t deletion = sstable::kNoTimestamp;
    std::string frozen;
  };
  // Those of one cursor.
  struct Targets {
    std::vector<Target> columns;  // By stored column, up to the last used.
    // A row inserted after this fills every slot by itself.
    int64_t complete_after = sstable::kNoTimestamp;
  };
  // The columns that one pass decodes.
  struct Columns {
    std::vector<Slot*> slots;
    std::vector<int> collections;
    std::vector<Targets> targets;
  };

  Columns Select(const cql::Schema& schema, cql::ColumnRole role, const std::vector<bool>& wanted);
  bool TakeInserted(uint32_t source, int64_t deletion);
  Outcome Reconcile(std::span<const uint32_t> sources, int64_t deletion);
  bool Collect(uint32_t source, sstable::RowDecoder& decoder, const Columns& columns,
               int64_t deletion);
  int64_t DeletionOfView(std::span<const uint32_t> sources, const sstable::Liveness& key) const;
  bool Beats(const sstable::Cell& cell, const sstable::Liveness& other,
             std::string_view other_value) const;
  void MergeByPath(const cql::Type& path_type, std::vector<sstable::Cell>& cells) const;
  bool Freeze(Collection& collection, bool is_sorted) const;
  bool Count(Collection& versions);

  std::span<const Cursor> cursors_;
  Row& row_;
  const cql::RowLiveness row_liveness_;
  const bool breaks_ties_as_cassandra_3_;
  Counter counter_;
  Slot marker_;  // For the cell that a compact table with no value column has in each row.
  std::vector<Collection> collections_;  // By column.
  Columns wanted_;
  Columns all_;  // A row whose key is not live by itself lives by any cell.
};

}  // namespace saiplan::scanner
