#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/id_set.h"
#include "planner/model/options.h"
#include "planner/query/query.h"
#include "sai_reader/column_index.h"
#include "table/table.h"
#include "table/view.h"

namespace saiplan::planner {

// What one leaf finds in one SSTable.
struct LookupResult {
  bool is_all = false;                // Every partition of the SSTable is a candidate.
  uint64_t count = 0;                 // Postings.
  std::shared_ptr<const IdSet> rows;  // Null if there are none, or they are not yet decoded.
  Reservation reservation;            // For `rows`, unless the memory cache has them.

  // Until decoded.
  std::shared_ptr<const sai::ColumnIndex> index;
  sai::Matches matches;
  std::string key;  // Empty if the result is not to be kept.

  absl::Status fault;  // Why `is_all`, if the index was at fault.
};

// The hits of a query's leaves in a table's SSTables. A fault in an index never looks like no hits:
// it makes all of that SSTable's partitions candidates for that leaf.
class LookupResults {
 public:
  LookupResults(const Table& table, const Query& query)
      : table_(table), query_(query), results_(query.lookups.size() * table.sstable_count()) {}

  const LookupResult& At(size_t leaf, size_t sstable) const {
    return results_[PlaceOf(leaf, sstable)];
  }

  // Looks up each leaf in `sstables`, which gives counts. Only an interruption fails it.
  absl::Status Find(const View& view, std::vector<size_t> sstables, const PlanOptions& options);

  // Decodes the rows of `leaves`. With `wanted`, which has a set for each SSTable, only those rows
  // are sure to be there.
  absl::Status Decode(const View& view, std::span<const size_t> leaves,
                      std::span<const IdSet> wanted = {});

  // Gives up on all indexes of an SSTable.
  void Abandon(size_t sstable, const absl::Status& fault);

  // About how many rows or tokens a leaf gives, with whole SSTables counted in.
  uint64_t Weight(size_t leaf) const;
  bool HasWholeSSTables(size_t leaf) const;
  bool IsEverything(size_t leaf) const;

  void Report(PlanReport& report) const;

 private:
  size_t PlaceOf(size_t leaf, size_t sstable) const {
    return query_.leaves[leaf].lookup * table_.sstable_count() + sstable;
  }
  LookupResult& Edit(size_t leaf, size_t sstable) { return results_[PlaceOf(leaf, sstable)]; }
  absl::Status Probe(const View& view, const Leaf& leaf, size_t sstable, const PlanOptions& options,
                     LookupResult& result) const;
  absl::Status DecodeRows(const View& view, LookupResult& result, const IdSet* only) const;
  absl::Status Settle(size_t leaf, size_t sstable, const absl::Status& outcome);
  absl::StatusOr<std::vector<bool>> LookupsPastBudget(const View& view, const PlanOptions& options);
  void Prefetch(const View& view) const;

  const Table& table_;
  const Query& query_;
  std::vector<size_t> sstables_;
  std::vector<LookupResult> results_;
  std::vector<bool> is_past_budget_;  // By lookup. Such a one is not made, and prunes nothing.
};

}  // namespace saiplan::planner
