#pragma once

#include "absl/functional/function_ref.h"
#include "planner/model/split.h"
#include "table/table.h"

namespace saiplan::planner {

// Visits the distinct serialized partition keys of a split, in token order.
absl::Status ForEachKey(const View& view, const Table& table, const Split& split,
                        absl::FunctionRef<absl::Status(cql::Token, std::string_view)> visit);

}  // namespace saiplan::planner
