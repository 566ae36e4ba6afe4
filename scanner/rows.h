#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/context.h"
#include "planner/model/split.h"
#include "scanner/clustering_order.h"
#include "scanner/cursor.h"
#include "scanner/reconciler.h"
#include "scanner/row.h"
#include "scanner/tournament.h"
#include "table/table.h"

namespace saiplan::scanner {

// UNIMPLEMENTED if merging the `wanted` columns takes the order of a custom type.
absl::Status CheckReadable(const cql::Schema& schema, const std::vector<bool>& wanted);

// The live rows of a split, merged over its SSTables, in token, key and clustering order. Where a
// plan reads only blocks of a partition, only the rows that pass the plan's filter are sure to be
// whole.
class Rows {
 public:
  // Only the slots of `wanted` columns are filled, and the cell times of `timed` ones. The first
  // three must outlive it.
  Rows(const Context& context, const Table& table, const planner::Split& split,
       absl::Time reference_time, const std::vector<bool>& wanted, std::span<const int> timed = {});

  // False at the end and on a failure, which status() tells apart. Then call it no more.
  bool Next();
  absl::Status status() const;

  // These last until the next call of Next. At the end, the key is that of the last partition.
  const Row& row() const { return row_; }
  std::string_view partition_key() const { return {key_.data(), key_size_}; }
  // Empty for the row that stands for a partition with only static values.
  std::span<const cql::Value> clustering() const { return clustering_; }

  const ClusteringOrder& order() const { return order_; }

 private:
  bool Start();
  bool OpenPartition();
  void KeepLeastKey();
  bool ReadKey(const Cursor& cursor);
  bool ReadStatics();
  bool SkipItems();
  bool RefuseUndecided();
  bool ClosePartition();
  void Enter(uint32_t member);
  bool FindSources();
  void KeepLeastItem();
  bool AdvanceSources();
  void SetClustering(std::span<const cql::Value> values);

  const cql::Schema& schema_;
  const ClusteringOrder order_;
  std::span<const cql::TokenRange> token_ranges_;  // From the current one on.
  std::vector<Cursor> cursors_;
  Row row_;
  Reconciler statics_;
  Reconciler regulars_;
  std::vector<size_t> wanted_statics_;
  bool has_statics_ = false;

  Tournament partitions_;        // Of all cursors, by token.
  Tournament items_;             // Of `members_`, if there are several.
  std::vector<uint32_t> lists_;  // Room for the three below.
  std::span<uint32_t> members_;  // The cursors in the current partition.
  std::span<uint32_t> winners_;  // Positions in `members_` of those at the current item.
  std::span<uint32_t> sources_;  // The same, as cursors.

  std::string key_;  // As long as the longest key, so that it never moves.
  size_t key_size_ = 0;
  std::vector<std::string_view> key_parts_;
  std::vector<std::string> static_values_;
  std::span<const cql::Value> clustering_;
  int64_t partition_deletion_ = 0;
  int64_t deletion_ = 0;  // Of the partition or a range, at the current item.
  absl::Status refusal_;
  bool owes_static_row_ = false;
  enum class State : uint8_t { kNew, kAtRow, kAtStaticRow } state_ = State::kNew;
};

}  // namespace saiplan::scanner
