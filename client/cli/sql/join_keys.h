#pragma once

#include <duckdb/optimizer/optimizer_extension.hpp>

namespace saiplan::cli {

// DuckDB joins an int column to wider keys, such as a CSV file's, by casting the column, and then
// hands over no keys. This casts the keys instead.
void UncastJoinKeys(duckdb::OptimizerExtensionInput& input,
                    duckdb::unique_ptr<duckdb::LogicalOperator>& plan);

}  // namespace saiplan::cli
