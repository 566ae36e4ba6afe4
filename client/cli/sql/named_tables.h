#pragma once

#include <vector>

#include "storage/request/table_name.h"

namespace duckdb {
class SQLStatement;
}

namespace saiplan::cli {

// The names that a SELECT, or an EXPLAIN of one, reads from, as they were typed. Some may be of
// files or of its own WITH clauses.
std::vector<storage::TableName> TablesNamedIn(duckdb::SQLStatement& statement);

}  // namespace saiplan::cli
