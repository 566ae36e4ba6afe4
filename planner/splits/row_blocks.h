#pragma once

#include "planner/match/candidates.h"
#include "planner/model/split.h"

namespace saiplan::planner {

// Narrows the large partitions of one part, within `slice`, to the row index blocks that hold
// candidate rows.
//
// A candidate row's block is taken in every SSTable, so it is reconciled in full. Other rows of
// those blocks may be seen without their overwrites, but cannot pass the filter: if some mix of
// their versions did, the indexes would have made them candidates.
// It adds to `partial`, which has a list for each of the part's replicas' SSTables.
absl::Status AddRowBlocks(const View& view, const Candidates& candidates, const Layout::Part& part,
                          const IdSet& slots, cql::TokenRange slice,
                          std::span<std::vector<PartitionBlocks>> partial);

}  // namespace saiplan::planner
