#pragma once

#include <cstdint>
#include <span>
#include <string_view>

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
};

// Visits every row from the reader's position to its limit, empty static rows too. It stops
// early after a row that ends past the offset `enough`.
absl::Status WalkColumn(PartitionReader& reader, const cql::Schema& schema, int column,
                        absl::FunctionRef<void(const ColumnRow&)> visit,
                        uint64_t enough = UINT64_MAX);

}  // namespace saiplan::sstable
