#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "cql/schema.h"

namespace duckdb {
class Expression;
}

namespace saiplan::cli {

// A filter of ours that keeps every row for which DuckDB finds `test` true. It is empty if we have
// none. `columns` has the column of `schema` that each of DuckDB's references stands for.
std::string FilterCovering(const duckdb::Expression& test, const cql::Schema& schema,
                           std::span<const uint64_t> columns);

}  // namespace saiplan::cli
