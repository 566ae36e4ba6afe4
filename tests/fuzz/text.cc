// Filters and schemas.
#include <array>

#include "sai_reader/terms.h"
#include "tests/fuzz/target.h"
#include "tests/support/memory_snapshot.h"

namespace saiplan::fuzz {
namespace {

// The forms that FiltersOn does not give, for the fixture "indexed".
constexpr std::array kFilterForms = {
    "WHERE NOT (c_int IN (1, -2, NULL) OR c_bigint NOT BETWEEN 6.5 AND 1e9) ALLOW FILTERING;",
    "c_text LIKE 'a%' AND lower NOT LIKE '%b_\\%' OR every = 'É' OR \"nfc\" >= $$it's$$ -- note",
    "s CONTAINS 'a' AND m NOT CONTAINS KEY 'b' /* note */ OR mb['a'] < 1 OR l CONTAINS 1",
    "token(k) > -5 AND writetime(c_int) < '2025-01-01 12:00+02:00' OR ttl(c_int) IS NULL",
    "c_timestamp < TIMESTAMP '31 Jan 2024 1:45 pm Europe/Paris' AND c_date > 'Jan 31, 2024'",
    "c_boolean IS NOT TRUE AND 0.0 <> c_double AND c_float <= NaN OR c_inet > '2001:db8::1'",
    "k IN (1, 2, 3) AND c_time < '13:45:00.123456789' AND c_timestamp != '20240131T134500Z'",
};

// A filter that binds must find as many rows through its plan as through the whole table.
void RunFilter(const std::shared_ptr<const Table>& table, std::string_view text) {
  const absl::StatusOr<cql::Expression> expression = cql::ParseExpression(text);
  if (!expression.ok()) return;
  cql::ToString(*expression);
  const absl::StatusOr<cql::Filter> filter = cql::Bind(*expression, table->schema());
  if (!filter.ok()) return;
  const scanner::ScanOptions options = {.filter = *filter, .reference_time = kNow};
  Require(cql::Must(CountRows(table, *filter, options)) == cql::Must(CountRows(table, {}, options)),
          "the plan holds every row");
}

Target FilterTarget() {
  std::vector<std::string> seeds;
  for (const char* form : kFilterForms) seeds.push_back(Seed(0, form));
  std::vector<std::shared_ptr<const Table>> tables;
  for (const char* fixture : {"indexed", "descending", "types_da", "hazard_numbers", "wide_da"}) {
    tables.push_back(cql::Must(Open(storage::SnapshotOf(storage::FixtureContents(fixture)))));
    for (int column = 0; column < std::ssize(tables.back()->schema().columns); ++column) {
      seeds.push_back(Seed(tables.size() - 1, FiltersOn(fixture, column).back()));
    }
  }
  return {seeds, [tables](std::string_view input) {
            const auto& table = Pick(tables, input);
            RunFilter(table, input);
          }};
}

void RunSchema(std::string_view text) {
  const absl::StatusOr<cql::Schema> schema = cql::ParseSchema(text);
  if (!schema.ok()) return;
  for (const cql::Column& column : schema->columns) column.type->ToString();
  for (const cql::Index& index : schema->indexes) sai::TermCodec::For(*schema, index).IgnoreError();
}

Target SchemaTarget() {
  std::vector<std::string> seeds = {
      "CREATE KEYSPACE ks WITH replication = {'class': 'NetworkTopologyStrategy', 'dc1': 3};"};
  for (const auto& entry : std::filesystem::recursive_directory_iterator(cql::FixturePath(""))) {
    if (entry.path().filename() == "schema.cql") seeds.push_back(cql::ReadWhole(entry.path()));
  }
  return {seeds, RunSchema};
}

}  // namespace

Targets TextTargets() { return {{"filter", FilterTarget}, {"schema", SchemaTarget}}; }

}  // namespace saiplan::fuzz
