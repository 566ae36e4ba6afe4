#include "scanner/values.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/checkpoint.h"
#include "base/status.h"
#include "cql/parts.h"
#include "planner/index/sstable_index.h"
#include "planner/plan.h"
#include "scanner/rows.h"
#include "sstable_data/column_walker.h"

namespace saiplan::scanner {
namespace {

using cql::IndexTarget;
using cql::Kind;

// What is listed: a column's values, or those parts of a collection that its index holds.
struct Subject {
  int column = 0;
  const cql::Index* index = nullptr;
  IndexTarget target = IndexTarget::kValue;
  cql::TypePtr type;
};

absl::StatusOr<Subject> FindSubject(const cql::Schema& schema, std::string_view name, bool exact) {
  ASSIGN_OR_RETURN(const cql::Operand operand, cql::ParseOperand(name, schema));
  if (operand.source != cql::Operand::Source::kColumn) {
    return Invalid(operand.name, " is not a column");
  }
  Subject subject = {.column = operand.column, .type = operand.type};
  // An index of a map's entries lists its values.
  for (const cql::Index& index : schema.indexes) {
    if (index.column != operand.column || index.kind != cql::IndexKind::kSai) continue;
    if (subject.index == nullptr || index.target == IndexTarget::kValues ||
        subject.index->target == IndexTarget::kEntries) {
      subject.index = &index;
    }
  }
  if (subject.index == nullptr && !exact) {
    return absl::FailedPreconditionError(
        absl::StrCat("column ", operand.name,
                     " has no SAI index that holds its values; --exact reads them from the rows"));
  }
  const cql::Type& type = *operand.type;
  if (type.multi_cell && type.kind != Kind::kUdt) {
    const bool has_keys = subject.index != nullptr && subject.index->target == IndexTarget::kKeys;
    subject.target = has_keys ? IndexTarget::kKeys : IndexTarget::kValues;
    subject.type = has_keys ? type.elements.front() : type.elements.back();
  }
  return subject;
}

// Counts a row once for each distinct value that its collection holds.
void AddParts(const Subject& subject, const cql::Type& type, std::string_view collection,
              Tally& tally) {
  std::vector<std::string_view> values;
  for (cql::PartReader parts(type, collection); parts.Next();) {
    const bool is_key = type.kind == Kind::kMap && parts.index() % 2 == 0;
    if (is_key == (subject.target == IndexTarget::kKeys))
      values.push_back(parts.value().value_or(""));
  }
  const auto before = [&](std::string_view a, std::string_view b) {
    return cql::CompareSql(*subject.type, a, b) < 0;
  };
  std::ranges::sort(values, Checkpointed(before));
  for (size_t i = 0; i < values.size(); ++i) {
    if (i == 0 || before(values[i - 1], values[i])) tally.Add(values[i], 1);
  }
}

absl::Status TallyRows(const View& view, const std::shared_ptr<const Table>& table,
                       const Subject& subject, absl::Time reference_time, Tally& total) {
  const cql::Schema& schema = table->schema();
  ASSIGN_OR_RETURN(const planner::Plan plan,
                   planner::Plan::Make(view, table, {}, {.reference_time = reference_time}));
  std::vector<bool> wanted(schema.columns.size());
  wanted[subject.column] = true;
  RETURN_IF_ERROR(CheckReadable(schema, wanted));
  Mutex mutex;
  return view.pool().ForEach(plan.split_count(), [&](size_t index) -> absl::Status {
    ASSIGN_OR_RETURN(const planner::Split split, plan.Resolve(index));
    Tally tally(view, *subject.type);
    Rows rows(view, *table, split, reference_time, wanted);
    while (rows.Next()) {
      const Slot& slot = rows.row().slots[subject.column];
      if (!slot.is_live) {
        tally.has_nulls = true;
      } else if (subject.target == IndexTarget::kValue) {
        tally.Add(slot.value, 1);
      } else {
        AddParts(subject, *schema.columns[subject.column].type, slot.value, tally);
      }
    }
    RETURN_IF_ERROR(rows.status());
    RETURN_IF_ERROR(tally.Flush());
    const Lock lock(mutex);
    return total.Absorb(std::move(tally));
  });
}

// Bounds the counts SSTable by SSTable, with no reconciling.
class Bounds {
 public:
  Bounds(const View& view, const Table& table, const Subject& subject, absl::Time reference_time)
      : view_(view),
        table_(table),
        subject_(subject),
        column_(table.schema().columns[subject.column]),
        reference_time_(reference_time),
        codec_(sai::TermCodec::For(table.schema(), *subject.index)) {}

  absl::Status AddTo(Tally& total, uint64_t& sstables_scanned) {
    if (is_static()) RETURN_IF_ERROR(CountPartitionRows());
    Mutex mutex;
    sai::FileGroup files;
    for (const SSTable& sstable : table_.sstables()) {
      if (!codec_.ok() || table_.is_local()) break;
      const auto own = sstable.IndexFiles(*subject_.index, codec_->tree_width());
      if (own.ok()) files.insert(files.end(), own->begin(), own->end());
    }
    view_.Prefetch(files);
    return view_.pool().ForEach(table_.sstable_count(), [&](size_t index) -> absl::Status {
      std::optional<Tally> tally(std::in_place, view_, *subject_.type);
      uint64_t values = 0;
      const absl::Status by_terms = FromTerms(index, *tally, values);
      if (IsInterruption(by_terms)) return by_terms;
      if (!by_terms.ok()) {
        values = 0;
        RETURN_IF_ERROR(
            FromData(table_.sstable(index), tally.emplace(view_, *subject_.type), values));
      }
      RETURN_IF_ERROR(tally->Flush());
      tally->has_nulls = tally->has_nulls || !IsAlwaysSet(table_.sstable(index), values);
      const Lock lock(mutex);
      sstables_scanned += by_terms.ok() ? 0 : 1;
      return total.Absorb(*std::move(tally));
    });
  }

 private:
  bool is_static() const { return column_.role == cql::ColumnRole::kStatic; }

  // Whether no row of this SSTable can leave the column null.
  bool IsAlwaysSet(const SSTable& sstable, uint64_t values) const {
    const sstable::Statistics& statistics = sstable.statistics();
    const bool is_key = column_.role <= cql::ColumnRole::kClustering;
    return !column_.type->multi_cell && !is_static() && values == statistics.rows &&
           (is_key || statistics.first_expiry == sstable::kNever);
  }

  // A static value counts for each row of its partition, in whichever SSTable that is.
  absl::Status CountPartitionRows() {
    constexpr uint64_t kBytesPerPartition = 32;  // In a map that grows.
    for (const SSTable& sstable : table_.sstables()) {
      const uint64_t most = partition_rows_.size() + sstable.statistics().partitions;
      reservation_ = nullptr;
      ASSIGN_OR_RETURN(reservation_,
                       Reserve(view_, most * kBytesPerPartition, "counting each partition's rows"));
      const auto tokens = sstable.OpenArray(view_, sai::SharedPart::kTokens);
      if (tokens.ok() && !sstable.statistics().has_ttl) {
        for (uint64_t row = 0; row < (*tokens)->size(); ++row) {
          Checkpoint();
          ++partition_rows_[(**tokens)[row]];
        }
        continue;
      }
      RETURN_IF_ERROR(
          WalkColumn(*sstable.ReadAll(view_), table_.schema(), subject_.column,
                     [&](const sstable::ColumnRow& row) { ++partition_rows_[row.token]; }));
    }
    return absl::OkStatus();
  }

  uint64_t RowsOf(cql::Token token) const {
    const auto found = partition_rows_.find(token);
    return found == partition_rows_.end() ? 1 : found->second;
  }

  absl::StatusOr<sai::Probe> ProbeForAll() const {
    using Test = cql::Predicate::Test;
    RETURN_IF_ERROR(codec_.status());
    if (subject_.index->target == IndexTarget::kEntries) return absl::UnimplementedError("entries");
    return codec_->ProbeFor({.operand = {.column = subject_.column, .type = column_.type},
                             .test = subject_.target == IndexTarget::kValue  ? Test::kIn
                                     : subject_.target == IndexTarget::kKeys ? Test::kContainsKey
                                                                             : Test::kContains,
                             .value_type = subject_.type,
                             .intervals = {cql::Interval()}});
  }

  // Fails if terms may be missing or differ from the values.
  absl::Status FromTerms(size_t sstable, Tally& tally, uint64_t& values) const {
    ASSIGN_OR_RETURN(const sai::Probe probe, ProbeForAll());
    ASSIGN_OR_RETURN(const auto own_index,
                     planner::SSTableIndex::Find(view_, table_, sstable, *subject_.index, *codec_));
    ASSIGN_OR_RETURN(const auto audit, own_index.Vouch(view_, probe, reference_time_));
    if (audit != nullptr && !audit->omissions.empty()) return absl::UnimplementedError("omissions");
    ASSIGN_OR_RETURN(const auto index, own_index.Open(view_));
    ASSIGN_OR_RETURN(const auto tokens,
                     table_.sstable(sstable).OpenArray(view_, sai::SharedPart::kTokens));
    bool is_exact = true;
    const auto visit = [&](std::string_view term, std::span<const uint32_t> rows) {
      const std::optional<std::string> value = is_exact ? codec_->ValueOf(term) : std::nullopt;
      is_exact = value.has_value();
      if (!value) return;
      uint64_t count = is_static() ? 0 : rows.size();
      if (is_static()) {
        for (const uint32_t row : rows) count += RowsOf((*tokens)[row]);
      }
      tally.Add(*value, count);
      values += rows.size();
    };
    RETURN_IF_ERROR(index->ForEachTerm(visit));
    return is_exact ? absl::OkStatus() : absl::UnimplementedError("lossy terms");
  }

  absl::Status FromData(const SSTable& sstable, Tally& tally, uint64_t& values) const {
    const bool in_path =
        subject_.target == IndexTarget::kKeys ||
        (subject_.target == IndexTarget::kValues && column_.type->kind == Kind::kSet);
    const int64_t now = absl::ToUnixSeconds(reference_time_);
    const auto visit = [&](const sstable::ColumnRow& row) {
      for (const sstable::Cell& cell : row.cells) {
        if (!cell.liveness.IsLiveAt(now)) continue;
        tally.Add(in_path ? cell.path : cell.value, is_static() ? RowsOf(row.token) : 1);
        ++values;
      }
    };
    return WalkColumn(*sstable.ReadAll(view_), table_.schema(), subject_.column, visit);
  }

  const View& view_;
  const Table& table_;
  const Subject& subject_;
  const cql::Column& column_;
  const absl::Time reference_time_;
  const absl::StatusOr<sai::TermCodec> codec_;
  absl::flat_hash_map<cql::Token, uint64_t> partition_rows_;
  Reservation reservation_;
};

}  // namespace

absl::StatusOr<ValueList> ListValues(const View& view, const std::shared_ptr<const Table>& table,
                                     std::string_view column, absl::Time reference_time,
                                     bool exact) {
  ASSIGN_OR_RETURN(const Subject subject, FindSubject(table->schema(), column, exact));
  ValueList list = {subject.type, Tally(view, *subject.type), exact,
                    exact ? table->sstable_count() : 0};
  RETURN_IF_ERROR(view.Run([&] {
    return exact ? TallyRows(view, table, subject, reference_time, list.values)
                 : Bounds(view, *table, subject, reference_time)
                       .AddTo(list.values, list.sstables_scanned);
  }));
  return list;
}

}  // namespace saiplan::scanner
