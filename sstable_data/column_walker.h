#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "cql/schema.h"
#include "sstable_data/partition_reader.h"
#include "sstable_data/row_decoder.h"

namespace saiplan::sstable {

// One stored row, not reconciled with any other SSTable, and what it holds of one column.
struct ColumnRow {
  uint64_t partition = 0;  // Its number in the SSTable.
  cql::Token token = 0;
  const Item* item = nullptr;
  bool has_deletion = false;
  // Without tombstones and dropped cells. A key column has one, which expires when the row does,
  // unless the row was never live.
  std::span<const Cell> cells;
  // When the last of the row expires, dropped cells included. Set only with
  // `Walk::reads_whole_rows`.
  int64_t last_expiry = kNever;
};

struct Walk {
  std::vector<int> columns;
  uint64_t enough = UINT64_MAX;  // It stops after a row that ends past this offset.
  bool reads_whole_rows = false;
};

// Visits every row from the reader's position to its limit, empty static rows too. Each row is
// visited once for each column, with that column's place in `walk`.
absl::Status WalkColumns(PartitionReader& reader, const cql::Schema& schema, const Walk& walk,
                         absl::FunctionRef<void(size_t, const ColumnRow&)> visit);

inline absl::Status WalkColumn(PartitionReader& reader, const cql::Schema& schema, int column,
                               absl::FunctionRef<void(const ColumnRow&)> visit) {
  return WalkColumns(reader, schema, {{column}}, [&](size_t, const ColumnRow& row) { visit(row); });
}

}  // namespace saiplan::sstable
