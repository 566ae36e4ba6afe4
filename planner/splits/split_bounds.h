#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "cql/token.h"
#include "planner/match/candidates.h"

namespace saiplan::planner {

// Where a split lies: a slice of one replica range, and the parts of the layout that it overlaps.
struct SplitBounds {
  cql::TokenRange slice;
  size_t first_part = 0;
  size_t end_part = 0;
};

// Cuts the candidates into splits of about equal bytes, which never cross a change of replicas.
absl::StatusOr<std::vector<SplitBounds>> CutSplits(const View& view, const Candidates& candidates,
                                                   const PlanOptions& options);

}  // namespace saiplan::planner
