#include "table/stored_types.h"

#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cql/format.h"

namespace saiplan {
namespace {

// NOLINTBEGIN(misc-no-recursion): types nest at most cql::kMaxTypeDepth deep.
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

  static void AddNames(const cql::Type& type, std::vector<std::string>& names) {
    if (type.kind == cql::Kind::kUdt) return names.push_back(type.name);
    for (const cql::TypePtr& element : type.elements) AddNames(*element, names);
  }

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
        if (!schema.FindColumn(column.name)) continue;
        const auto dropped = schema.drop_times.find(column.name);
        if (dropped == schema.drop_times.end() || time > dropped->second) {
          types.Collect(*column.type, time);
        }
      }
    }
  }
  return types.Define(schema.keyspace, schema.undefined_types);
}

}  // namespace saiplan
