#include "table/schema_fit.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/status.h"
#include "cql/format.h"
#include "cql/statements.h"

namespace saiplan {
namespace {

// A column may have been redefined only in ways that keep its bytes and their order.
bool IsCompatible(const cql::Type& stored,
                  const cql::Type& declared) {  // NOLINT(misc-no-recursion)
  using enum cql::Kind;
  const auto is_record = [](cql::Kind kind) { return kind == kTuple || kind == kUdt; };
  const bool records = is_record(stored.kind) && is_record(declared.kind);
  if (stored.kind != declared.kind && !records &&
      (stored.kind != kAscii || declared.kind != kText)) {
    return false;
  }
  if (stored.kind == kBlob) return true;
  if (stored.elements.size() > declared.elements.size() ||
      stored.dimensions != declared.dimensions) {
    return false;
  }
  for (size_t i = 0; i < stored.elements.size(); ++i) {
    if (!IsCompatible(*stored.elements[i], *declared.elements[i])) return false;
  }
  return true;
}

// Cassandra 3 let ALTER TABLE give a column any type that reads its bytes as they are.
bool WasWidened(const cql::Type& stored, const cql::Type& declared) {
  using enum cql::Kind;
  constexpr std::pair<cql::Kind, cql::Kind> kWidenings[] = {
      {kInt, kVarint},    {kBigint, kVarint},    {kTimestamp, kVarint},
      {kTimeuuid, kUuid}, {kBigint, kTimestamp}, {kTimestamp, kBigint}};
  return (declared.kind == kBlob && stored.kind != kCounter) ||
         std::ranges::count(kWidenings, std::pair(stored.kind, declared.kind)) > 0;
}

// CQL does not show the value column of a compact table that has none or is static.
bool IsHidden(const cql::Schema& schema, const sstable::StoredColumn& column, bool is_static) {
  return schema.compact_storage && !is_static &&
         (schema.is_static_compact || column.type->kind == cql::Kind::kEmpty);
}

absl::Status Mismatch(const cql::Column& column, const std::string& stored) {
  return absl::FailedPreconditionError(absl::StrCat(
      "the schema does not fit this SSTable: column ", column.name, " is ", column.type->ToString(),
      column.descending ? " DESC" : "", column.role == cql::ColumnRole::kStatic ? " STATIC" : "",
      " there, but is stored as ", stored));
}

// A schema of another table would make the indexes' terms mean something else.
absl::Status CheckTypes(const cql::Schema& schema, const sstable::Header& header) {
  const auto keys = schema.partition_key_size == 1 ? std::span(&header.key_type, 1)
                                                   : std::span(header.key_type->elements);
  const size_t hidden_clustering = schema.is_static_compact ? 1 : 0;
  if (std::cmp_not_equal(keys.size(), schema.partition_key_size) ||
      header.clustering_types.size() != schema.clustering_size + hidden_clustering) {
    return absl::FailedPreconditionError(
        "the schema does not fit this SSTable: its primary key has other columns");
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!IsCompatible(*keys[i], *schema.columns[i].type)) {
      return Mismatch(schema.columns[i], keys[i]->ToString());
    }
  }
  for (size_t i = 0; std::cmp_less(i, schema.clustering_size); ++i) {
    const cql::Column& column = schema.columns[keys.size() + i];
    const cql::MarshalType& stored = header.clustering_types[i];
    if (!IsCompatible(*stored.type, *column.type) || stored.reversed != column.descending) {
      return Mismatch(column, stored.type->ToString() + (stored.reversed ? " DESC" : ""));
    }
  }
  for (const cql::ColumnRole role : {cql::ColumnRole::kStatic, cql::ColumnRole::kRegular}) {
    const bool is_static = role == cql::ColumnRole::kStatic;
    for (const auto& stored : is_static ? header.static_columns : header.regular_columns) {
      const std::optional<int> index = schema.FindColumn(stored.name);
      if (!index || schema.drop_times.contains(stored.name) || IsHidden(schema, stored, is_static))
        continue;
      const cql::Column& column = schema.columns[*index];
      if (column.role != role || stored.multi_cell != column.type->multi_cell ||
          !(IsCompatible(*stored.type, *column.type) ||
            (!header.format.is_after_cassandra_3 && WasWidened(*stored.type, *column.type)))) {
        return Mismatch(column, stored.type->ToString() + (is_static ? " STATIC" : ""));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckSchemaFits(const cql::Schema& schema, bool lists_every_drop,
                             storage::Snapshot& snapshot, std::span<const SSTable> sstables) {
  std::map<std::string_view, const SSTable*> stored;  // Each column, and one SSTable that has it.
  std::set<std::string> written_since_drop;
  for (const SSTable& sstable : sstables) {
    const sstable::Header& header = sstable.header();
    const auto& manifest = snapshot.nodes[sstable.node()].manifest;
    const bool may_be_newer =
        (snapshot.is_schema_given && snapshot.schema_then.value_or("").empty()) ||
        (manifest && !manifest->Lists(sstable.data().name()));
    if (const absl::Status fits = CheckTypes(schema, header); !fits.ok())
      return About(sstable.data().location(), fits);
    for (const auto* columns : {&header.static_columns, &header.regular_columns}) {
      for (const sstable::StoredColumn& column : *columns) {
        if (IsHidden(schema, column, columns == &header.static_columns)) continue;
        stored.try_emplace(column.name, &sstable);
        const auto drop = schema.drop_times.find(column.name);
        if (may_be_newer && drop != schema.drop_times.end() && !schema.FindColumn(column.name) &&
            sstable.statistics().max_timestamp > drop->second) {
          written_since_drop.insert(cql::QuoteIdentifier(column.name));
        }
      }
    }
  }
  std::vector<std::string> unknown;
  const SSTable* holder = nullptr;
  bool any_fits = false;
  for (const auto& [name, sstable] : stored) {
    if (schema.FindColumn(name)) {
      any_fits = true;
    } else if (!schema.drop_times.contains(name)) {
      unknown.push_back(cql::QuoteIdentifier(name));
      if (holder == nullptr) holder = sstable;
    }
  }
  const std::string advice =
      absl::StrCat("Give --schema a file with what `DESCRIBE KEYSPACE ",
                   schema.keyspace.empty() ? "..." : cql::QuoteIdentifier(schema.keyspace),
                   " WITH INTERNALS` prints now");
  std::vector<Warning>& warnings = snapshot.warnings;
  if (holder != nullptr) {
    const std::string lack =
        absl::StrCat("the SSTables store the column", unknown.size() > 1 ? "s " : " ",
                     FirstFew(unknown), ", which the schema of ",
                     cql::QualifiedName{schema.keyspace, schema.table}.ToString(), " lacks");
    if (lists_every_drop || !any_fits) {
      return absl::FailedPreconditionError(
          absl::StrCat(holder->data().location(), ": ", lack,
                       any_fits ? " and does not list as dropped" : ", and none that it has",
                       ". The schema is older than the files, or another table's. ", advice));
    }
    warnings.push_back(
        {"unknown_column", absl::StrCat(lack,
                                        ". It is read as if they were dropped; if the schema is "
                                        "just old, rows can be missing. ",
                                        advice)});
  }
  // That proves nothing, since compaction keeps a dropped column's name in its output.
  if (!written_since_drop.empty()) {
    warnings.push_back(
        {"unknown_column",
         absl::StrCat("the schema lists ",
                      FirstFew(std::vector(written_since_drop.begin(), written_since_drop.end())),
                      " as dropped, but SSTables with later writes have that name. If it was added "
                      "again, values and rows are missing. ",
                      advice)});
  }
  if (!schema.has_drop_times && any_fits) {
    warnings.push_back(
        {"no_drop_times", absl::StrCat("the schema has no record of dropped columns, so a column "
                                       "that was dropped and added again may show its old values. ",
                                       advice)});
  }
  return absl::OkStatus();
}

void ForgetUndoneDrops(const storage::Snapshot& snapshot, cql::Schema& schema) {
  if (!snapshot.schema_then || !snapshot.drop_times) return;
  const auto then = cql::ParseSchema(*snapshot.schema_then, schema.keyspace, schema.table);
  for (const auto& [column, time] : *snapshot.drop_times) {
    if (then.ok() && then->FindColumn(column) && !schema.FindColumn(column) &&
        schema.drop_times[column] <= time) {
      schema.drop_times.erase(column);
    }
  }
}

void ConfirmIndexes(std::string_view text_then, cql::Schema& schema) {
  const cql::Schema then =
      cql::ParseSchema(text_then, schema.keyspace, schema.table).value_or(cql::Schema());
  for (cql::Index& index : schema.indexes) {
    index.is_confirmed = false;
    const auto earlier = std::ranges::find(then.indexes, index.name, &cql::Index::name);
    if (earlier == then.indexes.end()) continue;
    const cql::Column& column = then.columns[earlier->column];
    const std::optional<int> now = schema.FindColumn(column.name);
    if (now && IsCompatible(*column.type, *schema.columns[*now].type)) {
      index = *earlier;
      index.column = *now;
    } else {
      index.kind = cql::IndexKind::kOther;
    }
  }
}

}  // namespace saiplan
