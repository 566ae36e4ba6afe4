#include "client/cli/sql/table_scan.h"

#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>

#include <algorithm>
#include <atomic>
#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/execution/operator/scan/physical_table_scan.hpp>
#include <duckdb/function/table/arrow.hpp>
#include <duckdb/main/config.hpp>
#include <duckdb/main/connection.hpp>
#include <duckdb/main/database.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/optimizer/optimizer_extension.hpp>
#include <duckdb/parser/expression/constant_expression.hpp>
#include <duckdb/parser/expression/function_expression.hpp>
#include <duckdb/parser/keyword_helper.hpp>
#include <duckdb/parser/tableref/table_function_ref.hpp>
#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/planner/expression/bound_conjunction_expression.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>
#include <duckdb/planner/operator/logical_get.hpp>
#include <duckdb/planner/operator/logical_limit.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "client/cli/sql/join_keys.h"
#include "client/cli/sql/pushdown.h"
#include "proto/arrow_status.h"
#include "server/text.h"
#include "storage/listing/catalog.h"

namespace saiplan::cli {
namespace {

using duckdb::idx_t;

constexpr char kFunction[] = "saiplan_scan";

// DuckDB's callbacks fail by throwing.
void Require(SqlTables& tables, const absl::Status& status) {
  if (status.ok()) return;
  tables.NoteFailure(status);
  throw duckdb::IOException("%s", std::string(status.message()));
}

template <typename T>
T Require(SqlTables& tables, absl::StatusOr<T> result) {
  Require(tables, result.status());
  return *std::move(result);
}

struct Shared : duckdb::TableFunctionInfo, duckdb::ReplacementScanData {
  explicit Shared(SqlTables& all) : tables(all) {}
  SqlTables& tables;
};

struct BoundScan : duckdb::TableFunctionData {
  BoundScan(SqlTables& all, const SqlTables::Opened& opened) : tables(all), table(opened) {}

  // Adds what covers `test`. DuckDB still applies the test itself.
  void Narrow(const duckdb::Expression& test, std::span<const uint64_t> columns,
              std::vector<std::string>& to) const {
    const std::string filter = FilterCovering(test, table.schema, columns);
    if (!filter.empty() && std::ranges::count(to, filter) == 0) to.push_back(filter);
  }

  SqlTables& tables;
  const SqlTables::Opened& table;
  duckdb::ArrowTableSchema types;
  std::vector<std::string> filters;
  std::optional<uint64_t> limit;
};

std::string AllOf(const std::vector<std::string>& filters) {
  return filters.size() <= 1 ? absl::StrJoin(filters, "")
                             : absl::StrCat("(", absl::StrJoin(filters, ") AND ("), ")");
}

struct Splits : duckdb::GlobalTableFunctionState {
  idx_t MaxThreads() const override { return std::max<size_t>(splits->size(), 1); }

  std::unique_ptr<RowSplits> splits;
  std::atomic<size_t> next = 0;
  std::string filter;
  duckdb::vector<duckdb::column_t> columns;  // Those of the table, without DuckDB's own.
  duckdb::unique_ptr<duckdb::Expression> exact_test;
};

struct Reader : duckdb::ArrowScanLocalState {
  explicit Reader(duckdb::ClientContext& client)
      : ArrowScanLocalState(duckdb::make_uniq<duckdb::ArrowArrayWrapper>(), client) {}

  std::unique_ptr<RowReader> rows;
  std::optional<duckdb::ExpressionExecutor> exact_test;
  duckdb::SelectionVector passed{STANDARD_VECTOR_SIZE};
};

duckdb::unique_ptr<duckdb::FunctionData> Bind(duckdb::ClientContext& context,
                                              duckdb::TableFunctionBindInput& input,
                                              duckdb::vector<duckdb::LogicalType>& types,
                                              duckdb::vector<std::string>& names) {
  SqlTables& tables = static_cast<Shared&>(*input.info).tables;
  auto scan = duckdb::make_uniq<BoundScan>(
      tables, *Require(tables, tables.Open(input.inputs[0].GetValue<uint64_t>())));
  duckdb::ArrowSchemaWrapper schema;
  Require(tables, FromArrow(arrow::ExportSchema(*scan->table.arrow_schema, &schema.arrow_schema)));
  duckdb::ArrowTableFunction::PopulateArrowTableSchema(context, scan->types, schema.arrow_schema);
  names = scan->types.GetNames();
  types = scan->types.GetTypes();
  return scan;
}

void PushFilters(duckdb::ClientContext& /*context*/, duckdb::LogicalGet& get,
                 duckdb::FunctionData* data,
                 duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>& tests) {
  auto& scan = data->Cast<BoundScan>();
  std::vector<uint64_t> columns;
  for (const duckdb::ColumnIndex& column : get.GetColumnIds())
    columns.push_back(column.GetPrimaryIndex());
  duckdb::BoundConjunctionExpression all(duckdb::ExpressionType::CONJUNCTION_AND);
  for (const auto& test : tests) all.children.push_back(test->Copy());
  scan.Narrow(all, columns, scan.filters);
}

// A limit over a filter is left to DuckDB, which may drop rows that we give, and stops reading by
// itself.
void PushLimits(duckdb::OptimizerExtensionInput& input,
                duckdb::unique_ptr<duckdb::LogicalOperator>& plan) {  // NOLINT(misc-no-recursion)
  using enum duckdb::LogicalOperatorType;
  for (auto& child : plan->children) PushLimits(input, child);
  if (plan->type != LOGICAL_LIMIT) return;
  const auto& limit = plan->Cast<duckdb::LogicalLimit>();
  const bool has_offset = limit.offset_val.Type() == duckdb::LimitNodeType::CONSTANT_VALUE;
  if (limit.limit_val.Type() != duckdb::LimitNodeType::CONSTANT_VALUE ||
      (!has_offset && limit.offset_val.Type() != duckdb::LimitNodeType::UNSET)) {
    return;
  }
  duckdb::LogicalOperator* below = plan->children[0].get();
  while (below->type == LOGICAL_PROJECTION) below = below->children[0].get();
  if (below->type != LOGICAL_GET) return;
  auto& get = below->Cast<duckdb::LogicalGet>();
  if (get.function.name != kFunction || !get.table_filters.filters.empty() || get.dynamic_filters)
    return;
  get.bind_data->Cast<BoundScan>().limit =
      limit.limit_val.GetConstantValue() + (has_offset ? limit.offset_val.GetConstantValue() : 0);
}

// The smaller side of a join is read first, and its keys then prune the other.
duckdb::unique_ptr<duckdb::NodeStatistics> EstimateRows(duckdb::ClientContext& /*context*/,
                                                        const duckdb::FunctionData* data) {
  const auto& scan = data->Cast<BoundScan>();
  if (scan.filters.empty())
    return duckdb::make_uniq<duckdb::NodeStatistics>(scan.table.stored_rows);
  const v1::ExplainResponse plan =
      Require(scan.tables, scan.tables.Explain(scan.table, AllOf(scan.filters)));
  return duckdb::make_uniq<duckdb::NodeStatistics>(
      std::max<uint64_t>(plan.totals().planned().estimated_rows(), 1));
}

duckdb::InsertionOrderPreservingMap<std::string> Describe(const BoundScan& scan,
                                                          const std::string& filter) {
  const v1::PlanTotals totals =
      Require(scan.tables, scan.tables.Explain(scan.table, filter)).totals();
  duckdb::InsertionOrderPreservingMap<std::string> lines;
  lines["Table"] = scan.table.name.Spelling();
  lines["Candidates"] = server::Counted(totals.planned().partitions(), "partition");
  lines["Decodes"] = absl::StrCat(server::HumanBytes(totals.planned().sliced_bytes()), " of ",
                                  server::HumanBytes(totals.table_data_bytes()));
  if (!totals.leaves().empty()) {
    lines["Pruned by"] =
        absl::StrJoin(totals.leaves(), "\n", [](std::string* out, const v1::Leaf& leaf) {
          const std::string& method = leaf.index().empty() ? leaf.method() : leaf.index();
          absl::StrAppend(out, server::Printable(server::Clip(leaf.text(), 80)), ": ",
                          method == "everything" ? "nothing" : server::Printable(method));
        });
  }
  if (scan.limit) lines["Limit"] = absl::StrCat(*scan.limit);
  return lines;
}

duckdb::unique_ptr<duckdb::GlobalTableFunctionState> Plan(duckdb::ClientContext& /*context*/,
                                                          duckdb::TableFunctionInitInput& input) {
  const auto& scan = input.bind_data->Cast<BoundScan>();
  auto state = duckdb::make_uniq<Splits>();
  TableRead read{.limit = scan.limit};
  for (const duckdb::column_t column : input.column_ids) {
    if (duckdb::IsVirtualColumn(column)) continue;
    state->columns.push_back(column);
    read.columns.push_back(scan.table.schema.columns[column].name);
  }

  const auto type_at = [&](idx_t place) {
    return scan.types.GetColumns().at(input.column_ids[place])->GetDuckType();
  };
  const auto& operation = input.op->Cast<duckdb::PhysicalTableScan>();
  auto exact = duckdb::make_uniq<duckdb::BoundConjunctionExpression>(
      duckdb::ExpressionType::CONJUNCTION_AND);
  if (operation.table_filters) {
    for (const auto& [place, test] : operation.table_filters->filters) {
      if (test->filter_type == duckdb::TableFilterType::OPTIONAL_FILTER) continue;
      exact->children.push_back(
          test->ToExpression(duckdb::BoundReferenceExpression(type_at(place), place)));
    }
  }
  if (exact->children.size() == 1) state->exact_test = std::move(exact->children[0]);
  if (exact->children.size() > 1) state->exact_test = std::move(exact);

  // The keys of a join are known by now.
  std::vector<std::string> filters = scan.filters;
  if (operation.dynamic_filters && operation.dynamic_filters->HasFilters()) {
    if (const auto keys = operation.dynamic_filters->GetFinalTableFilters(operation, nullptr)) {
      for (const auto& [place, test] : keys->filters) {
        const duckdb::BoundColumnRefExpression column(type_at(place),
                                                      duckdb::ColumnBinding(0, place));
        scan.Narrow(*test->ToExpression(column), {input.column_ids.data(), input.column_ids.size()},
                    filters);
      }
    }
  }
  read.filter = state->filter = AllOf(filters);
  state->splits = Require(scan.tables, scan.tables.Scan(scan.table, read));
  return state;
}

duckdb::unique_ptr<duckdb::LocalTableFunctionState> NewReader(
    duckdb::ExecutionContext& context, duckdb::TableFunctionInitInput& input,
    duckdb::GlobalTableFunctionState* global) {
  const auto& splits = global->Cast<Splits>();
  auto reader = duckdb::make_uniq<Reader>(context.client);
  reader->column_ids = splits.columns;
  if (splits.exact_test) reader->exact_test.emplace(context.client, *splits.exact_test);
  // DuckDB asks for a column of its own only where it just counts rows.
  if (!splits.columns.empty() && splits.columns.size() != input.column_ids.size()) {
    throw duckdb::NotImplementedException("a table of saiplan has no row ids");
  }
  return reader;
}

// False after the last.
absl::StatusOr<bool> NextBatch(Splits& splits, Reader& reader) {
  while (true) {
    if (reader.rows == nullptr) {
      const size_t split = splits.next++;
      if (split >= splits.splits->size()) return false;
      reader.batch_index = split;
      ASSIGN_OR_RETURN(reader.rows, splits.splits->Open(split));
    }
    ASSIGN_OR_RETURN(const std::shared_ptr<arrow::RecordBatch> batch, reader.rows->Next());
    if (batch == nullptr) {
      reader.rows.reset();
      continue;
    }
    reader.Reset();
    reader.chunk = duckdb::make_shared_ptr<duckdb::ArrowArrayWrapper>();
    RETURN_IF_ERROR(FromArrow(arrow::ExportRecordBatch(*batch, &reader.chunk->arrow_array)));
    return true;
  }
}

void Read(duckdb::ClientContext& /*context*/, duckdb::TableFunctionInput& input,
          duckdb::DataChunk& output) {
  const auto& scan = input.bind_data->Cast<BoundScan>();
  auto& reader = input.local_state->Cast<Reader>();
  const auto rows_left = [&] {
    return static_cast<idx_t>(reader.chunk->arrow_array.length) - reader.chunk_offset;
  };
  // To DuckDB, an empty chunk is the end.
  while (output.size() == 0) {
    if (rows_left() == 0 &&
        !Require(scan.tables, About(scan.table.name.Spelling(),
                                    NextBatch(input.global_state->Cast<Splits>(), reader)))) {
      return;
    }
    output.Reset();
    output.SetCardinality(std::min<idx_t>(rows_left(), STANDARD_VECTOR_SIZE));
    if (reader.column_ids.empty()) {
      for (duckdb::Vector& unread : output.data) unread.Reference(duckdb::Value(unread.GetType()));
    } else {
      duckdb::ArrowTableFunction::ArrowToDuckDB(reader, scan.types.GetColumns(), output);
    }
    reader.chunk_offset += output.size();
    if (!reader.exact_test) continue;
    const idx_t passed = reader.exact_test->SelectExpression(output, reader.passed);
    if (passed < output.size()) output.Slice(reader.passed, passed);
  }
}

duckdb::TableFunction ScanFunction(SqlTables& tables) {
  duckdb::TableFunction function(kFunction, {duckdb::LogicalType::INTEGER}, Read, Bind, Plan,
                                 NewReader);
  function.function_info = duckdb::make_shared_ptr<Shared>(tables);
  function.projection_pushdown = true;
  function.filter_pushdown = true;  // Without it, DuckDB sends no keys of a join.
  function.pushdown_complex_filter = PushFilters;
  function.cardinality = EstimateRows;
  function.get_virtual_columns = [](duckdb::ClientContext&,
                                    duckdb::optional_ptr<duckdb::FunctionData>) {
    return duckdb::virtual_column_map_t{
        {duckdb::COLUMN_IDENTIFIER_EMPTY, {"", duckdb::LogicalType::BOOLEAN}}};
  };
  function.get_partition_data = [](duckdb::ClientContext&,
                                   duckdb::TableFunctionGetPartitionInput& input) {
    return duckdb::OperatorPartitionData(input.local_state->Cast<Reader>().batch_index);
  };
  function.to_string = [](duckdb::TableFunctionToStringInput& input) {
    const auto& scan = input.bind_data->Cast<BoundScan>();
    return Describe(scan, AllOf(scan.filters));
  };
  function.dynamic_to_string = [](duckdb::TableFunctionDynamicToStringInput& input) {
    return Describe(input.bind_data->Cast<BoundScan>(), input.global_state->Cast<Splits>().filter);
  };
  return function;
}

// For names that have no view: those without a keyspace, and those that differ only in letter case.
duckdb::unique_ptr<duckdb::TableRef> FindTable(
    duckdb::ClientContext& /*context*/, duckdb::ReplacementScanInput& input,
    duckdb::optional_ptr<duckdb::ReplacementScanData> data) {
  SqlTables& tables = static_cast<Shared&>(*data).tables;
  const std::vector<size_t> found = tables.Find({input.schema_name, input.table_name});
  if (found.empty() || !input.catalog_name.empty()) return nullptr;
  if (found.size() > 1) {
    std::vector<std::string> names(found.size());
    std::ranges::transform(found, names.begin(),
                           [&](size_t index) { return tables.names()[index].Spelling(); });
    Require(tables, Invalid("say which table is meant: ", storage::NameList(names)));
  }
  duckdb::vector<duckdb::unique_ptr<duckdb::ParsedExpression>> arguments;
  arguments.push_back(duckdb::make_uniq<duckdb::ConstantExpression>(
      duckdb::Value::INTEGER(static_cast<int>(found[0]))));
  auto reference = duckdb::make_uniq<duckdb::TableFunctionRef>();
  reference->function =
      duckdb::make_uniq<duckdb::FunctionExpression>(kFunction, std::move(arguments));
  return reference;
}

}  // namespace

void AddTables(SqlTables& tables, duckdb::Connection& connection) {
  duckdb::DatabaseInstance& database = *connection.context->db;
  duckdb::ExtensionLoader(database, "saiplan").RegisterFunction(ScanFunction(tables));
  database.config.replacement_scans.emplace_back(FindTable, duckdb::make_uniq<Shared>(tables));
  duckdb::OptimizerExtension::Register(
      database.config, {.optimize_function = PushLimits, .pre_optimize_function = UncastJoinKeys});

  const auto quoted = [](const std::string& name) {
    return duckdb::KeywordHelper::WriteQuoted(name, '"');
  };
  std::map<std::string, int> spellings;
  for (const storage::TableName& name : tables.names())
    ++spellings[absl::AsciiStrToLower(name.keyspace + "." + name.table)];
  std::set<std::string> keyspaces;
  for (size_t index = 0; index < tables.names().size(); ++index) {
    const storage::TableName& name = tables.names()[index];
    if (spellings[absl::AsciiStrToLower(name.keyspace + "." + name.table)] > 1) {
      if (!tables.is_any_named()) {
        Warn("tables_left_out",
             name.Spelling() +
                 " can be read but is not listed, since another name differs from it only in case");
      }
      continue;
    }
    keyspaces.insert(quoted(name.keyspace));
    const auto made = connection.Query(absl::StrCat(
        "CREATE SCHEMA IF NOT EXISTS ", quoted(name.keyspace), "; CREATE VIEW ",
        quoted(name.keyspace), ".", quoted(name.table), " AS FROM ", kFunction, "(", index, ")"));
    // A table that cannot be read gets no view, and fails again if the statement does read it.
    const absl::Status failure = tables.TakeFailure();
    if (!made->HasError() || tables.is_any_named()) continue;
    Warn("tables_left_out", failure.ok() ? made->GetError() : failure.message());
  }
  // For SHOW TABLES. Otherwise it would let a name that is in several keyspaces mean the first.
  if (!tables.is_any_named()) {
    connection.Query("SET search_path = " +
                     duckdb::KeywordHelper::WriteQuoted(absl::StrJoin(keyspaces, ",")));
  }
}

}  // namespace saiplan::cli
