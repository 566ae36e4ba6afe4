#pragma once

#include "planner/layout/layout.h"

namespace saiplan::planner {

// Both of these have an entry for each token, from offset tables that are kept for later plans.

// Its shards are kept too.
absl::StatusOr<std::unique_ptr<Layout>> KeptShards(const View& view, const Table& table,
                                                   cql::TokenRange slice);

// Each shard is made when it is loaded, and lives until the last Load that is expected.
absl::StatusOr<std::unique_ptr<Layout>> TransientShards(const View& view, const Table& table,
                                                        cql::TokenRange slice);

}  // namespace saiplan::planner
