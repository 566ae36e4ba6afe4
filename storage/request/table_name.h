#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "cql/schema.h"

namespace saiplan::storage {

// An empty part is unknown, and agrees with anything.
struct TableName {
  std::string keyspace;
  std::string table;
  std::string id;  // 32 hex digits.

  static TableName Of(const cql::Schema& schema);
  // "TABLE" or "KEYSPACE.TABLE", as CQL spells names.
  static absl::StatusOr<TableName> Parse(std::string_view text);
  // The same, or "KEYSPACE.*", or "*".
  static absl::StatusOr<TableName> ParsePattern(std::string_view text);

  bool Agrees(const TableName& other) const;
  // As a pattern. It takes in Cassandra's own keyspaces only by name.
  bool Picks(const TableName& other) const;

  std::string Spelling() const;  // Which ParsePattern reads back.
  std::string ToString() const;  // With the id.
};

bool AnyPicks(std::span<const TableName> patterns, const TableName& name);

}  // namespace saiplan::storage
