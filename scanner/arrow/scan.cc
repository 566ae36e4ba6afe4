#include "scanner/arrow/scan.h"

#include <arrow/array/data.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "base/checkpoint.h"
#include "base/status.h"
#include "cql/scalar.h"
#include "scanner/arrow/column_builder.h"
#include "scanner/rows.h"

namespace saiplan::scanner {
namespace {

constexpr size_t kDefaultBatchRows = 16384;
// A batch ends with the row that takes its serialized values past this.
constexpr size_t kBatchBytes = size_t{4} << 20;
constexpr size_t kMaxKeyBytes = 65535;  // Cassandra's limit.
// Arrow gives a null vector all of its elements.
constexpr size_t kMaxNullRowBytes = size_t{16} << 20;

// What a scan needs of each row.
struct Needs {
  Needs(const cql::Schema& schema, const ScanOptions& options) : columns(schema.columns.size()) {
    for (const cql::Operand& operand : options.columns) Add(operand);
    Add(options.filter);
  }

  void Add(const cql::Operand& operand) {
    using enum cql::Operand::Source;
    if (operand.source != kToken) columns[operand.column] = true;
    if (operand.source == kWritetimes || operand.source == kTtls) timed.push_back(operand.column);
  }

  void Add(const cql::Filter& filter) {
    if (filter.op == cql::Filter::Op::kLeaf) Add(filter.predicate.operand);
    for (const cql::Filter& child : filter.children) Add(child);
  }

  std::vector<bool> columns;
  std::vector<int> timed;
};

TypeOptions TypesOf(const cql::Operand& operand, TypeOptions types) {
  using enum TypeOptions::Rendering;
  if (operand.as_text && types.rendering == kTyped) types.rendering = kText;
  types.decimal_scale = operand.decimal_scale.value_or(types.decimal_scale);
  if (operand.decimal_scale) types.big_numbers_as_text = false;
  return types;
}

// A key that no row can have would sort anywhere, and rows would be skipped unseen.
bool IsWellFormed(const PrimaryKey& key, const cql::Schema& schema) {
  std::vector<std::string_view> parts;
  if (!cql::SplitPartitionKey(key.partition_key, schema.partition_key_size, parts) ||
      std::cmp_greater(key.clustering.size(), schema.clustering_size)) {
    return false;
  }
  parts.insert(parts.end(), key.clustering.begin(), key.clustering.end());
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].size() > kMaxKeyBytes) return false;
    if (!parts[i].empty() && !cql::IsWellSized(*schema.columns[i].type, parts[i])) return false;
  }
  return true;
}

class ArrowScan final : public Scan {
 public:
  ArrowScan(const Context& context, std::shared_ptr<const Table> table, planner::Split split,
            ScanOptions options, std::shared_ptr<arrow::Schema> schema)
      : context_(context),
        table_(std::move(table)),
        split_(std::move(split)),
        options_(std::move(options)),
        schema_(std::move(schema)),
        needs_(table_->schema(), options_),
        rows_(context, *table_, split_, options_.reference_time, needs_.columns, needs_.timed),
        rows_left_(options_.limit.value_or(std::numeric_limits<uint64_t>::max())) {
    size_t least_bytes = 1;
    std::vector<int> uses(table_->schema().columns.size());
    for (const cql::Operand& operand : options_.columns) {
      least_bytes +=
          builders_.emplace_back(*operand.type, TypesOf(operand, options_.types)).least_bytes();
      may_swell_ |= builders_.back().may_swell() ||
                    (operand.type->ScalarSize() < 0 && ++uses[operand.column] > 1);
    }
    batch_rows_ = std::min(options_.batch_rows == 0 ? kDefaultBatchRows : options_.batch_rows,
                           kBatchBytes / least_bytes + 1);
  }

  absl::StatusOr<Batch> Next() override {
    RETURN_IF_ERROR(failure_);
    absl::StatusOr<Batch> batch = Interruptibly(&context_, [this] { return Fill(); });
    failure_ = batch.status();
    return batch;
  }

 private:
  [[gnu::flatten]] absl::StatusOr<Batch> Fill() {
    const bool has_filter = options_.filter.op != cql::Filter::Op::kTrue;
    const uint64_t most = std::min<uint64_t>(batch_rows_, rows_left_);
    uint64_t count = 0;
    for (size_t bytes = 0; count < most && bytes < kBatchBytes;) {
      if (!rows_.Next()) {
        RETURN_IF_ERROR(rows_.status());
        rows_left_ = 0;
        return Finish(count, {});
      }
      const Row& row = rows_.row();
      if (options_.resume_after && IsAlreadyRead(*options_.resume_after)) continue;
      if (has_filter && !row.Matches(options_.filter)) continue;
      const cql::Operand* operand = options_.columns.data();
      for (ColumnBuilder& builder : builders_) {
        bool fits = true;
        const size_t others = may_swell_ ? bytes - builder.held_bytes() : 0;
        row.Read(*operand, [&](bool is_live, std::string_view value) {
          if (!is_live) return builder.AppendNull();
          fits = builder.Append(value);
          bytes += value.size();
        });
        if (!fits) return AboutColumn(*operand, builder.failure());
        if (may_swell_) [[unlikely]] {
          bytes = others + builder.held_bytes();
          if (bytes > kMaxSwollenBytes) return AboutColumn(*operand, Swollen());
        }
        ++operand;
      }
      ++count;
    }
    rows_left_ -= count;
    return Finish(count, rows_.clustering());
  }

  [[gnu::noinline]] bool IsAlreadyRead(const PrimaryKey& last) {
    auto order = std::pair(rows_.row().token, rows_.partition_key()) <=>
                 std::pair(cql::TokenOf(last.partition_key), std::string_view(last.partition_key));
    if (order == 0) {
      std::vector<cql::Value> prefix(last.clustering.begin(), last.clustering.end());
      prefix.resize(prefix.size() + last.null_clustering);
      order = rows_.order().ComparePrefixes(rows_.clustering(), prefix) <=> 0;
    }
    if (order <= 0) return true;
    options_.resume_after.reset();
    return false;
  }

  // The batch ends at `clustering` of the current partition; with none, at the partition's end.
  [[gnu::noinline]] absl::StatusOr<Batch> Finish(uint64_t count,
                                                 std::span<const cql::Value> clustering) {
    if (count == 0) return Batch();
    arrow::ArrayDataVector columns;
    for (ColumnBuilder& builder : builders_) {
      absl::StatusOr<std::shared_ptr<arrow::ArrayData>> array = builder.Finish();
      if (!array.ok()) {
        return About(absl::StrCat("column ", options_.columns[columns.size()].name, " in the ",
                                  count, " rows up to token ", rows_.row().token),
                     array.status());
      }
      columns.push_back(*std::move(array));
    }
    Batch batch = {
        arrow::RecordBatch::Make(schema_, static_cast<int64_t>(count), std::move(columns))};
    batch.last_key.partition_key = rows_.partition_key();
    for (; !clustering.empty() && !clustering.back(); ++batch.last_key.null_clustering) {
      clustering = clustering.first(clustering.size() - 1);
    }
    for (const cql::Value& value : clustering) {
      batch.last_key.clustering.emplace_back(value.value_or(""));
    }
    return batch;
  }

  [[gnu::noinline]] absl::Status AboutColumn(const cql::Operand& operand,
                                             const absl::Status& status) const {
    return About(absl::StrCat("column ", operand.name, " at token ", rows_.row().token), status);
  }

  const Context& context_;
  const std::shared_ptr<const Table> table_;
  const planner::Split split_;
  ScanOptions options_;
  const std::shared_ptr<arrow::Schema> schema_;
  // For the batch being built, and the one before it, which its reader may still hold.
  const Reservation reservation_ = Charge(context_, 2 * std::min(kBatchBytes, split_.needed_bytes));
  const Needs needs_;
  Rows rows_;
  std::vector<ColumnBuilder> builders_;
  bool may_swell_ = false;  // Then a batch is measured in its Arrow bytes.
  size_t batch_rows_ = 0;
  uint64_t rows_left_;
  absl::Status failure_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<arrow::Schema>> ArrowSchema(const cql::Schema& schema,
                                                           const ScanOptions& options) {
  RETURN_IF_ERROR(CheckReadable(schema, Needs(schema, options).columns));
  arrow::FieldVector fields;
  size_t null_bytes = 0;
  for (const cql::Operand& operand : options.columns) {
    const ColumnBuilder builder(*operand.type, TypesOf(operand, options.types));
    null_bytes += builder.most_null_bytes();
    if (null_bytes > kMaxNullRowBytes) {
      return Invalid("with column ", operand.name, ", the vectors of a row are past the limit of ",
                     kMaxNullRowBytes >> 20, " MiB");
    }
    fields.push_back(
        arrow::field(operand.name, builder.arrow_type(),
                     arrow::key_value_metadata({"cql.type"}, {operand.type->ToString()})));
  }
  return arrow::schema(std::move(fields));
}

absl::StatusOr<std::unique_ptr<Scan>> Scan::Open(const Context& context,
                                                 std::shared_ptr<const Table> table,
                                                 planner::Split split, ScanOptions options) {
  ASSIGN_OR_RETURN(auto schema, ArrowSchema(table->schema(), options));
  if (options.resume_after && !IsWellFormed(*options.resume_after, table->schema())) {
    return Invalid("resume_after does not fit the types of the primary key");
  }
  return std::make_unique<ArrowScan>(context, std::move(table), std::move(split),
                                     std::move(options), std::move(schema));
}

}  // namespace saiplan::scanner
