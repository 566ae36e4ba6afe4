#pragma once

#include <span>

#include "planner/layout/offset_table.h"
#include "table/sstable.h"

namespace saiplan::planner {

// From the cache, or by one pass over the primary index. That has no checksum, so it is held
// against RowToToken and Statistics.db, and with `check_data` against each key in Data.db.
StatusOrShared<OffsetTable> FullOffsetTable(const View& view, const SSTable& sstable,
                                            bool check_data);

// The same, but only if it is in memory.
std::shared_ptr<const OffsetTable> KeptOffsetTable(const View& view, const SSTable& sstable,
                                                   bool check_data);

// By seeks. `cuts` ascend and end with kMaxToken.
absl::StatusOr<OffsetTable> SampleOffsetTable(const View& view, const SSTable& sstable,
                                              std::span<const cql::Token> cuts, bool with_rows,
                                              bool by_pages = false);

}  // namespace saiplan::planner
