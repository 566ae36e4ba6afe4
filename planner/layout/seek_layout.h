#pragma once

#include "planner/layout/layout.h"

namespace saiplan::planner {

// Entries only between `cuts`, which ascend, found by seeks. Nothing is kept.
absl::StatusOr<std::unique_ptr<Layout>> Seeks(const View& view, const Table& table,
                                              cql::TokenRange slice,
                                              std::span<const cql::Token> cuts, bool with_rows);

}  // namespace saiplan::planner
