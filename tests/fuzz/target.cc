#include "tests/fuzz/target.h"

#include <arrow/record_batch.h>
#include <arrow/status.h>

#include "cql/format.h"
#include "planner/splits/keys.h"
#include "tests/support/memory_snapshot.h"

namespace saiplan::fuzz {

OpenTables& Tables() {
  static auto& cache = *new storage::FakeCache;
  static auto& tables = *new OpenTables(cache, {.memory_bytes = 16 << 20});
  cache.Clear().IgnoreError();
  return tables;
}

absl::StatusOr<std::shared_ptr<const Table>> Open(storage::Snapshot snapshot) {
  return Table::Open(Request(Tables()), std::move(snapshot));
}

std::vector<std::string> FiltersOn(std::string_view fixture, int column) {
  const cql::Schema schema = cql::FixtureSchema(fixture);
  const std::string name = cql::QuoteIdentifier(schema.columns[column].name);
  std::vector<std::string> filters = {name + " IS NOT NULL"};
  const cql::Type& type = *schema.columns[column].type;
  for (const cql::TrueRow& row : cql::TrueRows(fixture)) {
    const std::optional<std::string>& value = row.values[column];
    std::string literal;
    if (!value || value->empty() || !cql::AppendLiteral(type, *value, literal).ok()) continue;
    for (const char* comparison : {" > ", " = "}) {
      const std::string filter = name + comparison + literal;
      if (cql::BindText(filter, schema).ok()) filters.push_back(filter);
    }
    break;
  }
  return filters;
}

absl::StatusOr<uint64_t> CountRows(const std::shared_ptr<const Table>& table,
                                   const cql::Filter& pruning,
                                   const scanner::ScanOptions& options) {
  const Request request(Tables());
  ASSIGN_OR_RETURN(
      const planner::Plan plan,
      planner::Plan::Make(request, table, pruning,
                          {.reference_time = kNow, .split_count = 2, .bypass_result_cache = true}));
  uint64_t rows = 0;
  RETURN_IF_ERROR(plan.ForEachSplit([&](const planner::Split& split) -> absl::Status {
    ASSIGN_OR_RETURN(const auto scan, scanner::Scan::Open(request.context, table, split, options));
    while (true) {
      ASSIGN_OR_RETURN(const scanner::Batch batch, scan->Next());
      if (batch.rows == nullptr) break;
      Require(batch.rows->Validate().ok(), "a batch is valid");
      rows += batch.rows->num_rows();
    }
    return planner::ForEachKey(request, *table, split,
                               [](cql::Token, std::string_view) { return absl::OkStatus(); });
  }));
  return rows;
}

}  // namespace saiplan::fuzz
