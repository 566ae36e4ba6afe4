#pragma once

#include <functional>
#include <optional>

#include "planner/layout/layout.h"
#include "planner/model/options.h"

namespace saiplan::planner {

// What a plan will look up in its layout.
struct Demand {
  cql::TokenRange slice;
  bool is_everything = false;  // Then it needs only places to cut its splits.
  bool has_index_lookups = false;
  // Set if all candidates are among so many tokens, which `seed_cuts` lists a cut before and at.
  std::optional<uint64_t> seeds;
  std::function<absl::StatusOr<std::vector<cql::Token>>()> seed_cuts;
};

// The one place where a strategy is chosen. It seeks if that spares a pass over the primary
// indexes. Else it keeps the shards if they fit in memory, and makes them as needed if not.
absl::StatusOr<std::unique_ptr<Layout>> ChooseLayout(const View& view, const Table& table,
                                                     const PlanOptions& options,
                                                     const Demand& demand);

// Whether the shards of `slice` fit in the memory that is kept between plans.
bool ShardsFit(const View& view, const Table& table, cql::TokenRange slice);

}  // namespace saiplan::planner
