#pragma once

#include "client/cli/sql/tables.h"

namespace duckdb {
class Connection;
}

namespace saiplan::cli {

// Makes `tables` known to DuckDB by their names. They must outlive the database.
void AddTables(SqlTables& tables, duckdb::Connection& connection);

}  // namespace saiplan::cli
