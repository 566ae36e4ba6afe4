#pragma once

#include <cstdint>

#include "planner/match/candidates.h"
#include "planner/model/split.h"
#include "planner/splits/split_bounds.h"

namespace saiplan::planner {

// A split with its token ranges, resolved to bytes in every SSTable that overlaps them: one with no
// hit may hold the overwrite or tombstone. It loads each part that has candidates once.
absl::StatusOr<Split> ResolveRanges(const View& view, const Candidates& candidates,
                                    const SplitBounds& bounds, uint64_t max_ranges);

}  // namespace saiplan::planner
