#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>

#include <duckdb/common/arrow/result_arrow_wrapper.hpp>
#include <duckdb/main/client_context.hpp>
#include <duckdb/main/config.hpp>
#include <duckdb/main/connection.hpp>
#include <duckdb/main/database.hpp>
#include <duckdb/main/relation.hpp>
#include <duckdb/parser/statement/create_statement.hpp>
#include <duckdb/parser/statement/explain_statement.hpp>
#include <duckdb/parser/statement/select_statement.hpp>
#include <filesystem>

#include "absl/strings/match.h"
#include "base/status.h"
#include "client/cli/full/reading.h"
#include "client/cli/signals.h"
#include "client/cli/sql/named_tables.h"
#include "client/cli/sql/table_scan.h"
#include "client/engine/local_client.h"
#include "cql/text.h"
#include "proto/arrow_status.h"

namespace saiplan::cli {
namespace {

using duckdb::LogicalTypeId;
using duckdb::StatementType;

constexpr duckdb::idx_t kBatchRows = 16384;
// With more keys than this, a join prunes only by their least and greatest.
constexpr int kMostJoinKeys = 50'000;

std::string Before(std::string_view words, const duckdb::ErrorData& error) {
  return error.Message().substr(0, error.Message().find(words));
}

absl::Status ToStatus(const duckdb::ErrorData& error, SqlTables* tables) {
  if (tables != nullptr) RETURN_IF_ERROR(tables->TakeFailure());
  switch (error.Type()) {
    case duckdb::ExceptionType::INTERRUPT:
      return absl::CancelledError(error.Message());
    case duckdb::ExceptionType::OUT_OF_MEMORY:
      return absl::ResourceExhaustedError(absl::StrCat(Before("\n\nPossible solutions", error),
                                                       "; raise --memory, or lower --threads"));
    case duckdb::ExceptionType::CONVERSION:
    case duckdb::ExceptionType::OUT_OF_RANGE:
      // The line that it would quote is of our rewritten statement.
      return absl::OutOfRangeError(Before("\n\nLINE ", error));
    case duckdb::ExceptionType::INTERNAL:
    case duckdb::ExceptionType::FATAL:
      return absl::InternalError(error.Message());
    default:
      return Invalid(error.Message());
  }
}

void Configure(const Job& job, duckdb::DBConfig& config) {
  const std::filesystem::path scratch = job.config.cache_dir;
  const std::pair<const char*, duckdb::Value> settings[] = {
      {"threads", duckdb::Value::UBIGINT(SplitsAtOnce(job))},
      {"memory_limit", absl::StrCat(job.config.memory.count / 2, "B")},
      {"temp_directory", DraftName(scratch / "sql")},
      {"autoinstall_known_extensions", duckdb::Value::BOOLEAN(false)},
      {"autoload_known_extensions", duckdb::Value::BOOLEAN(false)},
      // It would take two scans of a table for the same, whatever filters we were given.
      {"disabled_optimizers", "common_subplan"},
      {"dynamic_or_filter_threshold", duckdb::Value::UBIGINT(kMostJoinKeys)}};
  for (const auto& [name, value] : settings) config.SetOptionByName(name, value);
}

// A PIVOT comes with a statement before it, which makes a type of its values.
bool IsOfAPivot(const duckdb::SQLStatement& statement) {
  return statement.type == StatementType::CREATE_STATEMENT &&
         statement.Cast<duckdb::CreateStatement>().info->type == duckdb::CatalogType::TYPE_ENTRY;
}

// A statement is bound more than once, and the first time would drain a pipe.
class NoPipes final : public duckdb::FileSystem {
 public:
  std::string GetName() const override { return "NoPipes"; }
  bool CanHandleFile(const std::string& path) override {
    if (std::error_code ignored; !std::filesystem::is_other(path, ignored)) return false;
    throw duckdb::InvalidInputException("%s is a pipe or a device; save it to a file first", path);
  }
};

// Nothing that writes a file, or fetches an extension.
absl::Status CheckKinds(
    const duckdb::vector<duckdb::unique_ptr<duckdb::SQLStatement>>& statements) {
  if (statements.empty()) return Invalid("the SQL has no statement");
  for (const auto& statement : statements) {
    const bool explains = statement->type == StatementType::EXPLAIN_STATEMENT;
    const StatementType type =
        explains ? statement->Cast<duckdb::ExplainStatement>().stmt->type : statement->type;
    const bool fits = statement == statements.back() ? type == StatementType::SELECT_STATEMENT
                                                     : IsOfAPivot(*statement);
    if (!fits)
      return Invalid(
          "`saiplan sql` runs one SELECT, DESCRIBE, SHOW or EXPLAIN; to write a file, give "
          "--output");
  }
  return absl::OkStatus();
}

// The expression that gives a column as the format needs it.
std::string Shaped(const Flags& flags, size_t position, const duckdb::LogicalType& type) {
  const std::string column = absl::StrCat("#", position + 1);
  const bool is_time = type.id() == LogicalTypeId::TIME || type.id() == LogicalTypeId::TIME_NS;
  if (flags.format == "parquet" && is_time && !flags.native_types)
    return absl::StrCat("epoch_ns(", column, ")");
  if (type.id() == LogicalTypeId::UHUGEINT) return column + "::VARCHAR";  // Arrow would wrap it.
  if (flags.format == "arrow" ||
      (flags.format == "parquet" && type.id() != LogicalTypeId::INTERVAL))
    return column;
  const std::string text =
      type.id() == LogicalTypeId::BLOB ? absl::StrCat("'0x' || lower(hex(", column, "))") : column;
  return absl::StrCat(flags.format == "json" ? "to_json(" : "(", text, ")::VARCHAR");
}

// DuckDB leaves NaN and the infinities bare, which is no JSON.
std::string QuoteNonFinite(std::string_view json) {
  std::string quoted;
  for (bool in_string = false; !json.empty();) {
    size_t size = in_string && json[0] == '\\' ? 2 : 1;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!in_string && json.starts_with(word)) size = word.size();
    }
    const std::string_view quote = size > 2 ? "\"" : "";
    absl::StrAppend(&quoted, quote, json.substr(0, size), quote);
    in_string = in_string != (json[0] == '"');
    json.remove_prefix(std::min(size, json.size()));
  }
  return quoted;
}

absl::StatusOr<std::shared_ptr<arrow::Array>> AsStrictJson(
    const std::shared_ptr<arrow::Array>& column) {
  const auto& texts = static_cast<const arrow::StringArray&>(*column);
  const std::string_view all = texts.value_data() ? std::string_view(*texts.value_data()) : "";
  if (!absl::StrContains(all, "NaN") && !absl::StrContains(all, "Infinity")) return column;
  arrow::StringBuilder strict;
  for (const std::optional<std::string_view> text : texts) {
    RETURN_IF_ERROR(FromArrow(text ? strict.Append(QuoteNonFinite(*text)) : strict.AppendNull()));
  }
  return FromArrow(strict.Finish());
}

// A statement's rows as one split, which can be read once.
class Result final : public RowSplits {
 public:
  Result(duckdb::unique_ptr<duckdb::QueryResult> rows, SqlTables& tables, bool is_json)
      : rows_(*rows), tables_(tables), is_json_(is_json) {
    // Its stream owns it.
    stream_ = &(new duckdb::ResultArrowArrayStreamWrapper(std::move(rows), kBatchRows))->stream;
  }

  // `columns` are those of the statement as it was written.
  absl::Status Start(const duckdb::vector<duckdb::ColumnDefinition>& columns) {
    ArrowArrayStream stream = *stream_;
    ASSIGN_OR_RETURN(batches_, FromArrow(arrow::ImportRecordBatchReader(&stream)));
    arrow::FieldVector fields = batches_->schema()->fields();
    for (size_t index = 0; index < columns.size(); ++index) {
      const LogicalTypeId type = columns[index].Type().id();
      if (type != LogicalTypeId::VARCHAR && type != LogicalTypeId::ENUM) continue;
      // CSV guards such columns against formulas.
      fields[index] =
          fields[index]->WithMergedMetadata(arrow::key_value_metadata({"cql.type"}, {"text"}));
    }
    // JSON then spells the names as they are, and not as CQL would.
    schema_ = arrow::schema(std::move(fields),
                            is_json_ ? arrow::key_value_metadata({"sql"}, {""}) : nullptr);
    return absl::OkStatus();
  }

  std::shared_ptr<arrow::Schema> schema() const override { return schema_; }
  const v1::PlanHeader& header() const override { return v1::PlanHeader::default_instance(); }
  size_t size() const override { return 1; }
  absl::StatusOr<std::unique_ptr<RowReader>> Open(size_t /*split*/) const override {
    return std::make_unique<Reader>(*this);
  }

 private:
  class Reader final : public RowReader {
   public:
    explicit Reader(const Result& result) : result_(result) {}

    absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Next() override {
      const arrow::Result<std::shared_ptr<arrow::RecordBatch>> batch = result_.batches_->Next();
      if (result_.rows_.HasError())
        return ToStatus(result_.rows_.GetErrorObject(), &result_.tables_);
      if (!batch.ok() || *batch == nullptr) return FromArrow(batch);
      arrow::ArrayVector columns = (*batch)->columns();
      for (std::shared_ptr<arrow::Array>& column :
           std::span(columns).first(result_.is_json_ ? columns.size() : 0)) {
        ASSIGN_OR_RETURN(column, AsStrictJson(column));
      }
      return arrow::RecordBatch::Make(result_.schema_, (*batch)->num_rows(), std::move(columns));
    }

   private:
    const Result& result_;
  };

  duckdb::QueryResult& rows_;
  SqlTables& tables_;
  const bool is_json_;
  ArrowArrayStream* stream_ = nullptr;
  std::shared_ptr<arrow::RecordBatchReader> batches_;
  std::shared_ptr<arrow::Schema> schema_;
};

absl::Status Explain(const Job& job, duckdb::Connection& connection,
                     duckdb::unique_ptr<duckdb::SQLStatement> statement) {
  const auto plans = connection.Query(std::move(statement));
  if (plans->HasError()) plans->ThrowError();
  for (duckdb::idx_t row = 0; row < plans->RowCount(); ++row) {
    RETURN_IF_ERROR(job.output.Write(plans->GetValue(1, row).ToString() + "\n"));
  }
  return job.output.Commit();
}

absl::Status Select(const Job& job, duckdb::Connection& connection,
                    duckdb::unique_ptr<duckdb::SelectStatement> statement, SqlTables& tables,
                    RowOutput& output) {
  const duckdb::shared_ptr<duckdb::Relation> written =
      connection.RelationFromQuery(std::move(statement));
  duckdb::vector<std::string> shaped;
  duckdb::vector<std::string> names;
  for (const duckdb::ColumnDefinition& column : written->Columns()) {
    shaped.push_back(Shaped(job.flags, shaped.size(), column.Type()));
    names.push_back(column.Name());
  }
  duckdb::QueryResult::DeduplicateColumns(names);
  const auto pending = connection.context->PendingQuery(written->Project(shaped, names),
                                                        /*allow_stream_result=*/true);
  if (pending->HasError()) pending->ThrowError();
  duckdb::unique_ptr<duckdb::QueryResult> rows = pending->Execute();
  if (rows->HasError()) rows->ThrowError();
  Result result(std::move(rows), tables, job.flags.format == "json");
  RETURN_IF_ERROR(result.Start(written->Columns()));
  return output.Write(result);
}

// DuckDB fails by throwing. `tables` is the caller's, so that it can then tell why.
absl::Status Run(const Job& job, LocalClient& client, const std::string& text,
                 std::unique_ptr<SqlTables>& tables) {
  duckdb::DBConfig config;
  Configure(job, config);
  duckdb::DuckDB database(nullptr, &config);
  database.GetFileSystem().RegisterSubSystem(duckdb::make_uniq<NoPipes>());
  duckdb::Connection connection(database);
  const Interrupts interrupts([&] {
    client.Cancel();
    connection.Interrupt();
  });
  // A mistake in the statement should not cost a snapshot on every node.
  auto statements = connection.ExtractStatements(text);
  RETURN_IF_ERROR(CheckKinds(statements));
  const bool explains = statements.back()->type == StatementType::EXPLAIN_STATEMENT;
  if (explains && !job.flags.format.empty() && job.flags.format != "table")
    return Invalid("EXPLAIN gives text, not ", job.flags.format);
  ASSIGN_OR_RETURN(RowOutput output, RowOutput::Open(job));
  ASSIGN_OR_RETURN(tables, SqlTables::Pin(job, client, TablesNamedIn(*statements.back())));
  connection.Query("SET TimeZone = 'UTC'");
  AddTables(*tables, connection);

  duckdb::unique_ptr<duckdb::SQLStatement> last = std::move(statements.back());
  statements.pop_back();
  for (auto& statement : statements) {
    if (const auto done = connection.Query(std::move(statement)); done->HasError())
      done->ThrowError();
  }
  if (explains) return Explain(job, connection, std::move(last));
  return Select(
      job, connection,
      duckdb::unique_ptr_cast<duckdb::SQLStatement, duckdb::SelectStatement>(std::move(last)),
      *tables, output);
}

}  // namespace

absl::Status Sql(const Job& job, LocalClient& client) {
  const std::string& text = job.flags.statement;
  if (!cql::IsUtf8(text)) return Invalid("the SQL is not UTF-8; save it as UTF-8");
  std::unique_ptr<SqlTables> tables;
  try {
    return Run(job, client, text, tables);
  } catch (const std::exception& error) {
    return ToStatus(duckdb::ErrorData(error), tables.get());
  }
}

}  // namespace saiplan::cli
