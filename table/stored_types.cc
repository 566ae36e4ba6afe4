#include "table/stored_types.h"

#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cql/format.h"
#include "cql/statements.h"

namespace saiplan {
namespace {

// NOLINTBEGIN(misc-no-recursion): types nest at most cql::kMaxTypeDepth deep.
void AddNames(const cql::Type& type, std::vector<std::string>& names) {
  if (type.kind == cql::Kind::kUdt) return names.push_back(type.name);
  for (const cql::TypePtr& element : type.elements) AddNames(*element, names);
}

// `declared`, with each legacy type that `stored` has in the same place.
cql::TypePtr WithLegacyOf(const cql::TypePtr& stored, const cql::TypePtr& declared) {
  if (!stored->HoldsLegacy()) return declared;
  if (stored->legacy != cql::Legacy::kNone)
    return stored->kind == declared->kind ? stored : declared;
  cql::Type type = *declared;
  for (size_t i = 0; i < std::min(type.elements.size(), stored->elements.size()); ++i) {
    type.elements[i] = WithLegacyOf(stored->elements[i], type.elements[i]);
  }
  return std::make_shared<const cql::Type>(std::move(type));
}

class StoredTypes {
 public:
  // A type only ever gains fields. Between equals the later wins, as it may have renamed some.
  void Collect(const cql::Type& type, int64_t time) {
    for (const cql::TypePtr& element : type.elements) Collect(*element, time);
    if (type.kind != cql::Kind::kUdt || type.elements.empty()) return;
    Version& best = versions_[type.name];
    const std::pair rank(type.elements.size(), time);
    if (rank > best.rank) best = {&type, rank};
  }

  std::string Define(const std::string& keyspace, std::vector<std::string> names) const {
    const std::string scope = keyspace.empty() ? "" : cql::QuoteIdentifier(keyspace) + ".";
    std::string text;
    std::set<std::string> defined;
    while (!names.empty()) {
      const std::string name = std::move(names.back());
      names.pop_back();
      if (!defined.insert(name).second) continue;
      const auto found = versions_.find(name);
      absl::StrAppend(
          &text, "CREATE TYPE IF NOT EXISTS ", scope, cql::QuoteIdentifier(name), " (",
          found == versions_.end() ? "unknown boolean" : Fields(*found->second.type, names),
          ");\n");
    }
    return text;
  }

 private:
  struct Version {
    const cql::Type* type = nullptr;
    std::pair<size_t, int64_t> rank;
  };

  static std::string Fields(const cql::Type& type, std::vector<std::string>& used) {
    std::string text;
    for (size_t i = 0; i < type.elements.size(); ++i) {
      absl::StrAppend(&text, i == 0 ? "" : ", ", cql::QuoteIdentifier(type.field_names[i]), " ",
                      type.elements[i]->ToString());
      AddNames(*type.elements[i], used);
    }
    return text;
  }

  std::map<std::string, Version> versions_;
};
// NOLINTEND(misc-no-recursion)

// The columns of a header, by the names that `schema` gives those of the key.
std::vector<sstable::StoredColumn> ColumnsOf(const sstable::Header& header,
                                             const cql::Schema& schema) {
  std::vector<cql::TypePtr> keys =
      schema.partition_key_size == 1 ? std::vector{header.key_type} : header.key_type->elements;
  for (const cql::MarshalType& each : header.clustering_types) keys.push_back(each.type);
  keys.resize(std::min<size_t>(keys.size(), schema.partition_key_size + schema.clustering_size));
  std::vector<sstable::StoredColumn> columns;
  for (const cql::TypePtr& type : keys)
    columns.push_back({schema.columns[columns.size()].name, type});
  for (const auto* own : {&header.static_columns, &header.regular_columns}) {
    columns.insert(columns.end(), own->begin(), own->end());
  }
  return columns;
}

// Adds the user types that it uses to `names`.
std::string DefineViewColumns(const cql::Schema& schema, std::span<const SSTable> sstables,
                              std::vector<std::string>& names) {
  std::map<std::string, cql::Type> types;
  for (const SSTable& sstable : sstables) {
    for (const sstable::StoredColumn& column : ColumnsOf(sstable.header(), schema)) {
      types.try_emplace(column.name, *column.type).first->second.multi_cell = column.multi_cell;
    }
  }
  std::vector<std::string> columns;
  for (const auto& [name, type] : types) {
    columns.push_back(absl::StrCat(cql::QuoteIdentifier(name), " ", type.ToString()));
    AddNames(type, names);
  }
  if (columns.empty()) return "";
  return absl::StrCat("ALTER MATERIALIZED VIEW ",
                      cql::QualifiedName{schema.keyspace, schema.table}.ToString(), " ADD (",
                      absl::StrJoin(columns, ", "), ");\n");
}

}  // namespace

std::string DefineStoredTypes(const cql::Schema& schema, std::span<const SSTable> sstables) {
  StoredTypes types;
  for (const SSTable& sstable : sstables) {
    const sstable::Header& header = sstable.header();
    const int64_t time = sstable.statistics().max_timestamp;
    types.Collect(*header.key_type, time);
    for (const cql::MarshalType& each : header.clustering_types) types.Collect(*each.type, time);
    for (const auto* columns : {&header.static_columns, &header.regular_columns}) {
      for (const sstable::StoredColumn& column : *columns) {
        // A column that has been dropped since may have had another type of the same name.
        if (!schema.FindColumn(column.name) && schema.undefined_base.empty()) continue;
        const auto dropped = schema.drop_times.find(column.name);
        if (dropped == schema.drop_times.end() || time > dropped->second) {
          types.Collect(*column.type, time);
        }
      }
    }
  }
  std::vector<std::string> names = schema.undefined_types;
  const std::string view =
      schema.undefined_base.empty() ? "" : DefineViewColumns(schema, sstables, names);
  return types.Define(schema.keyspace, names) + view;
}

std::optional<cql::Schema> AdaptToFiles(const cql::Schema& schema,
                                        std::span<const SSTable> sstables) {
  std::optional<cql::Schema> adapted;
  const auto change = [&]() -> cql::Schema& {
    return adapted ? *adapted : adapted.emplace(schema);
  };
  for (const SSTable& sstable : sstables) {
    for (const sstable::StoredColumn& column : ColumnsOf(sstable.header(), schema)) {
      const std::optional<int> index =
          column.type->HoldsLegacy() ? schema.FindColumn(column.name) : std::nullopt;
      if (!index) continue;
      cql::TypePtr& type = change().columns[*index].type;
      type = WithLegacyOf(column.type, type);
    }
    if (!sstable.statistics().has_withdrawn_keys) continue;
    // Early snapshots give a view as a table. And a view of all columns withdraws a key only if its
    // rows live by their keys.
    if (!schema.is_view) change().row_liveness = cql::RowLiveness::kUnknown;
    if (schema.selects_all && schema.row_liveness == cql::RowLiveness::kUnknown) {
      change().row_liveness = cql::RowLiveness::kByKey;
    }
  }
  return adapted;
}

}  // namespace saiplan
