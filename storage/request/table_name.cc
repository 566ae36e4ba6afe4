#include "storage/request/table_name.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "cql/format.h"
#include "cql/statements.h"

namespace saiplan::storage {
namespace {

constexpr std::string_view kOwnKeyspaces[] = {"system",
                                              "system_accord",
                                              "system_auth",
                                              "system_cluster_metadata",
                                              "system_distributed",
                                              "system_metrics",
                                              "system_schema",
                                              "system_traces",
                                              "system_views",
                                              "system_virtual_schema"};

}  // namespace

TableName TableName::Of(const cql::Schema& schema) {
  TableName name{schema.keyspace, schema.table, schema.id};
  std::erase(name.id, '-');
  return name;
}

absl::StatusOr<TableName> TableName::Parse(std::string_view text) {
  if (text.empty()) return TableName();
  cql::Lexer in(text);
  const absl::StatusOr<cql::QualifiedName> name = cql::TakeQualifiedName(in, "");
  if (name.ok() && in.AtEnd()) return TableName{name->keyspace, name->name};
  return Invalid("a table is named as TABLE or KEYSPACE.TABLE, with double quotes around capitals");
}

bool TableName::Agrees(const TableName& other) const {
  const auto agree = [](const std::string& a, const std::string& b) {
    return a.empty() || b.empty() || a == b;
  };
  return agree(keyspace, other.keyspace) && agree(table, other.table) &&
         (id.empty() || other.id.empty() || absl::EqualsIgnoreCase(id, other.id));
}

std::string TableName::ToString() const {
  return absl::StrCat(cql::QualifiedName{keyspace, table}.ToString(),
                      id.empty() ? "" : absl::StrCat(" (id ", id, ")"));
}

absl::StatusOr<TableName> TableName::ParsePattern(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text == "*") return TableName();
  const bool is_keyspace = absl::ConsumeSuffix(&text, ".*");
  ASSIGN_OR_RETURN(TableName name, Parse(text));
  if (name.table.empty() || (is_keyspace && !name.keyspace.empty())) {
    return Invalid("tables are named as TABLE, KEYSPACE.TABLE, KEYSPACE.* or *");
  }
  return is_keyspace ? TableName{name.table} : name;
}

bool TableName::Picks(const TableName& other) const {
  return Agrees(other) &&
         (!keyspace.empty() || std::ranges::count(kOwnKeyspaces, other.keyspace) == 0);
}

std::string TableName::Spelling() const {
  return absl::StrCat(keyspace.empty() ? "" : cql::QuoteIdentifier(keyspace) + ".",
                      table.empty() ? "*" : cql::QuoteIdentifier(table));
}

bool AnyPicks(std::span<const TableName> patterns, const TableName& name) {
  return std::ranges::any_of(patterns,
                             [&](const TableName& pattern) { return pattern.Picks(name); });
}

}  // namespace saiplan::storage
