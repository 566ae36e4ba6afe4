#pragma once

#include "absl/functional/function_ref.h"
#include "table/table.h"

namespace saiplan::planner {

// Fetches and derives all that any plan may need. `progress` gets steps done and steps in all, from
// one thread at a time.
absl::Status Warm(const View& view, const Table& table,
                  absl::FunctionRef<void(size_t, size_t)> progress);

}  // namespace saiplan::planner
