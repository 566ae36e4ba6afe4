#pragma once

#include <map>
#include <span>
#include <string>

#include "cql/schema.h"
#include "cql/statements.h"

namespace saiplan::cql {

// Reads {'key': value, ...}.
absl::StatusOr<std::map<std::string, std::string>> ReadOptions(Lexer& in);

// Applies the statement at `position`, which creates a table, and the later ones about that table.
absl::StatusOr<Schema> ReadTable(std::span<const Statement> statements, size_t position);

// The same for a view. `tables` has the statement that creates each table.
absl::StatusOr<Schema> ReadView(std::span<const Statement> statements, size_t position,
                                std::span<const size_t> tables);

}  // namespace saiplan::cql
