#pragma once

#include <span>
#include <string>

#include "absl/status/status.h"
#include "planner/layout/offset_table.h"
#include "sstable_index/primary_index.h"
#include "table/sstable.h"
#include "table/view.h"

// Holds the primary index, which has no checksum, against Data.db, which has.
namespace saiplan::planner {

// A reader notices a partition that does not belong in its ranges, but not a missing one. So this
// checks those of a sampled offset table's `cuts` that end one of `spans`, and those around a
// single token that it does not find. `by_pages` is as for SSTable::OpenPrimaryIndex.
absl::Status CheckSample(const View& view, const SSTable& sstable, const OffsetTable& offsets,
                         std::span<const cql::Token> cuts, std::span<const cql::TokenRange> spans,
                         bool by_pages);

// Checks each block's offset, separator and open range tombstone.
absl::Status CheckRowIndex(const View& view, const SSTable& sstable, sstable::ByteRange partition,
                           const sstable::RowIndex& index);

// The same for the blocks that may hold `rows`, which are sorted, and for their neighbours.
absl::Status CheckRowIndexAt(const View& view, const SSTable& sstable, sstable::ByteRange partition,
                             const sstable::RowIndex& index, std::span<const std::string> rows);

}  // namespace saiplan::planner
