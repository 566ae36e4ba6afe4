#pragma once

#include "planner/layout/layout.h"

namespace saiplan::planner {

enum class Seeking : uint8_t {
  kOffsets,
  kOffsetsAndRows,
  kRemoteKeys,  // Only offsets, from the few pages of each primary index that hold them.
};

// Entries only between `cuts`, which ascend, found by seeks. Nothing is kept.
absl::StatusOr<std::unique_ptr<Layout>> Seeks(const View& view, const Table& table,
                                              cql::TokenRange slice,
                                              std::span<const cql::Token> cuts, Seeking seeking);

}  // namespace saiplan::planner
