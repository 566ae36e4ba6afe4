#include "cql/table_reader.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "cql/format.h"
#include "cql/type_reader.h"

namespace saiplan::cql {
namespace {

using Object = Statement::Object;
using Verb = Statement::Verb;
using Options = std::map<std::string, std::string>;

constexpr size_t kMaxColumns = 10'000;

bool IsSaiClass(std::string_view name) {
  return absl::EqualsIgnoreCase(name, "sai") ||
         absl::EqualsIgnoreCase(name, "StorageAttachedIndex") ||
         absl::EqualsIgnoreCase(name, "org.apache.cassandra.index.sai.StorageAttachedIndex");
}

// Cassandra keeps simple and then multi-cell columns in one list, sorted by names whose first byte
// alone is signed. SELECT * cuts it where a multi-cell column with an empty name would be, and
// merges the two parts with all bytes signed.
void SortAsSelected(std::vector<Column>& columns) {
  const auto first_byte = [](const Column& c) { return static_cast<int8_t>(c.name[0]); };
  const auto is_after_cut = [&](const Column& c) {
    return c.type->multi_cell && first_byte(c) >= 0;
  };
  const auto listed = [&](const Column& c) {
    return std::tuple(is_after_cut(c), c.role, c.position, c.type->multi_cell, first_byte(c),
                      std::string_view(c.name));
  };
  std::ranges::sort(columns, {}, listed);
  const auto goes_first = [](const Column& a, const Column& b) {
    const auto as_signed = [](char byte) { return static_cast<int8_t>(byte); };
    return a.role != b.role
               ? a.role < b.role
               : std::ranges::lexicographical_compare(a.name, b.name, {}, as_signed, as_signed);
  };
  std::vector<Column> merged;
  const auto middle = std::ranges::find_if(columns, is_after_cut);
  for (auto simple = columns.begin(), multi = middle; simple != middle || multi != columns.end();) {
    const bool takes_multi =
        simple == middle || (multi != columns.end() && goes_first(*multi, *simple));
    merged.push_back(std::move(*(takes_multi ? multi : simple)++));
  }
  columns = std::move(merged);
}

// Applies the statements about one table, in order.
class TableReader {
 public:
  absl::Status Create(Lexer in) {
    RETURN_IF_ERROR(in.Expect("("));
    do {
      if (in.At(")")) break;
      RETURN_IF_ERROR(in.Take("PRIMARY") ? ReadPrimaryKey(in) : AddColumn(in, false));
    } while (in.Take(","));
    RETURN_IF_ERROR(in.Expect(")"));
    return ReadOptionsAfterKey(in);
  }

  // Makes a view of the table read so far, if any. `in` is at the view's KEY, and none `selected`
  // means all.
  absl::Status TurnIntoView(const std::string& base, std::vector<std::string> selected, Lexer in) {
    const std::vector<std::string> base_key = std::exchange(key_, {});
    schema_ = {.drop_times = std::move(schema_.drop_times),
               .is_view = true,
               .selects_all = selected.empty(),
               .undefined_base = columns_.empty() ? base : ""};
    indexes_.clear();
    RETURN_IF_ERROR(ReadPrimaryKey(in));
    schema_.row_liveness = base_key.empty()                ? RowLiveness::kUnknown
                           : key_.size() > base_key.size() ? RowLiveness::kByKey
                                                           : RowLiveness::kByKeyOrCells;
    selected.insert(selected.end(), key_.begin(), key_.end());
    if (selected.size() > kMaxColumns) return TooManyColumns();
    std::ranges::sort(selected);
    std::erase_if(columns_, [&](const auto& named) {
      return named.second.column.role == ColumnRole::kStatic ||
             (!schema_.selects_all && !std::ranges::binary_search(selected, named.first));
    });
    for (auto& [name, draft] : columns_) draft.column = {};
    for (const std::string& name : selected) {
      if (base_key.empty()) columns_.try_emplace(name, Draft{Lexer("blob")});
      RETURN_IF_ERROR(About("its base table " + QuoteIdentifier(base), Find(name).status()));
    }
    return ReadOptionsAfterKey(in);
  }

  absl::Status ReadOptionsAfterKey(Lexer& in) {
    if (key_.empty()) return Invalid("it has no PRIMARY KEY");
    for (int i = 0; std::cmp_less(i, key_.size()); ++i) {
      ASSIGN_OR_RETURN(Column* const column, Find(key_[i]));
      if (column->role != ColumnRole::kRegular) {
        return Invalid(QuoteIdentifier(key_[i]), " is static, or twice in the PRIMARY KEY");
      }
      const bool is_clustering = i >= schema_.partition_key_size;
      column->role = is_clustering ? ColumnRole::kClustering : ColumnRole::kPartitionKey;
      column->position = is_clustering ? schema_.clustering_size++ : i;
    }
    if (!AtStatementEnd(in) && !in.At("WITH")) return in.Expected("WITH or ';'");
    while (!AtStatementEnd(in)) RETURN_IF_ERROR(ReadTableOption(in));
    return absl::OkStatus();
  }

  absl::Status Alter(Lexer in) {
    const bool adds = in.Take("ADD");
    if (!adds && in.Take("RENAME")) return Rename(in);
    if (!adds && !in.Take("DROP")) return absl::OkStatus();
    if (!adds && in.At("COMPACT") && in.Following().At("STORAGE")) {
      if (std::exchange(schema_.compact_storage, false)) ShowHiddenColumns();
      return absl::OkStatus();
    }
    const bool conditional = TakeExistenceTest(in);
    const bool enclosed = in.Take("(");
    std::vector<std::string> dropped;
    do {
      if (adds) {
        RETURN_IF_ERROR(AddColumn(in, conditional));
      } else {
        ASSIGN_OR_RETURN(dropped.emplace_back(), in.TakeName("a column"));
      }
    } while (in.Take(","));
    if (enclosed) RETURN_IF_ERROR(in.Expect(")"));
    return adds ? absl::OkStatus() : Drop(dropped, in);
  }

  void Note(const Statement& index) {
    if (index.verb == Verb::kCreate) return indexes_.push_back(&index);
    std::erase_if(indexes_, [&](auto* made) { return made->index_name == index.subject.name; });
  }

  absl::StatusOr<Schema> Finish(TypeReader& types) && {
    schema_.is_static_compact = schema_.compact_storage && schema_.clustering_size == 0;
    for (auto& [name, draft] : columns_) {
      if (schema_.is_static_compact && draft.column.role == ColumnRole::kRegular)
        draft.column.role = ColumnRole::kStatic;
      draft.column.name = name;
      ASSIGN_OR_RETURN(draft.column.type,
                       About("column " + QuoteIdentifier(name), types.Read(draft.type)));
      draft.type.Take("STATIC");
      if (draft.type.Take("PRIMARY")) RETURN_IF_ERROR(draft.type.Expect("KEY"));
      if (!AtStatementEnd(draft.type) && !draft.type.AtAny("MASKED", "CHECK", "NOT", ",", ")")) {
        return draft.type.Expected("',' or ')'");
      }
      if (schema_.compact_storage && draft.column.type->kind == Kind::kEmpty) continue;  // Hidden.
      if (schema_.compact_storage && name.empty()) {
        return absl::UnimplementedError(
            "it is one of Thrift's super column families, which saiplan does not read");
      }
      schema_.columns.push_back(std::move(draft.column));
    }
    SortAsSelected(schema_.columns);
    for (const Statement* index : indexes_) RETURN_IF_ERROR(AddIndex(*index));
    // Both a snapshot and DESCRIBE ... WITH INTERNALS give the id along with the drops.
    schema_.undefined_types = types.undefined();
    // Cassandra lets no column of a view or of a compact table be dropped.
    schema_.has_drop_times = !schema_.id.empty() || schema_.is_view || schema_.compact_storage;
    return std::move(schema_);
  }

 private:
  // A dropped column's type is never read.
  struct Draft {
    Lexer type;
    Column column;
  };

  absl::StatusOr<Column*> Find(const std::string& name) {
    const auto found = columns_.find(name);
    if (found == columns_.end()) return Invalid("it has no column ", QuoteIdentifier(name));
    return &found->second.column;
  }

  static absl::Status TooManyColumns() {
    return Invalid("it has more than the limit of ", kMaxColumns, " columns");
  }

  // Gives its name.
  std::string AddHidden(const std::string& stem, int number, std::string_view type,
                        ColumnRole role) {
    const auto name = [&] { return number == 0 ? stem : absl::StrCat(stem, number); };
    while (!columns_.try_emplace(name(), Draft{Lexer(type), {.role = role}}).second) ++number;
    return name();
  }

  // What DROP COMPACT STORAGE does.
  void ShowHiddenColumns() {
    if (schema_.clustering_size > 0) {
      if (columns_.size() == key_.size()) AddHidden("value", 0, "empty", ColumnRole::kRegular);
      return;
    }
    bool has_counters = false;
    for (auto& [name, draft] : columns_) {
      if (draft.column.role == ColumnRole::kRegular) draft.column.role = ColumnRole::kStatic;
      has_counters |= draft.type.At("counter");
    }
    key_.push_back(AddHidden("column", 1, "text", ColumnRole::kClustering));
    schema_.clustering_size = 1;
    AddHidden("value", 0, has_counters ? "counter" : "blob", ColumnRole::kRegular);
  }

  absl::Status AddColumn(Lexer& in, bool conditional) {
    if (columns_.size() >= kMaxColumns) return TooManyColumns();
    ASSIGN_OR_RETURN(const std::string name, in.TakeName("a column"));
    Draft draft{in};
    SkipListItem(in);
    for (Lexer word = draft.type.Following(); word.rest().size() > in.rest().size();
         word.Advance()) {
      if (word.At("STATIC") && !word.Following().At(">")) draft.column.role = ColumnRole::kStatic;
      if (!word.At("PRIMARY")) continue;
      if (!key_.empty()) return word.Error("this is a second PRIMARY KEY");
      key_ = {name};
      schema_.partition_key_size = 1;
    }
    if (columns_.emplace(name, draft).second || conditional) return absl::OkStatus();
    return Invalid("it has two columns named ", QuoteIdentifier(name));
  }

  absl::Status ReadPrimaryKey(Lexer& in) {
    if (!key_.empty()) return in.Error("this is a second PRIMARY KEY");
    RETURN_IF_ERROR(in.Expect("KEY"));
    RETURN_IF_ERROR(in.Expect("("));
    const bool composite = in.Take("(");
    do {
      ASSIGN_OR_RETURN(key_.emplace_back(), in.TakeName("a column"));
    } while (composite && in.Take(","));
    if (composite) RETURN_IF_ERROR(in.Expect(")"));
    schema_.partition_key_size = static_cast<int>(key_.size());
    while (in.Take(",")) {
      ASSIGN_OR_RETURN(key_.emplace_back(), in.TakeName("a column"));
    }
    return in.Expect(")");
  }

  // Reads an option that matters, or else skips a lexeme.
  absl::Status ReadTableOption(Lexer& in) {
    if (in.Take("COMPACT")) {
      schema_.compact_storage = true;
    } else if (in.Take("ID")) {
      RETURN_IF_ERROR(in.Expect("="));
      // Cassandra 6 leaves out the first half of a compact table's id, which is always the same.
      if (in.Take("TID")) return absl::OkStatus();
      schema_.id = absl::AsciiStrToLower(in.TakeText());
      if (!IsUuid(schema_.id)) return Invalid("its ID is not a UUID");
    } else if (!(schema_.compact_storage && schema_.clustering_size == 0) &&
               in.Take("CLUSTERING")) {
      // A compact table with no clustering column may give the order of its hidden one.
      for (const char* word : {"ORDER", "BY", "("}) RETURN_IF_ERROR(in.Expect(word));
      do {
        ASSIGN_OR_RETURN(const std::string name, in.TakeName("a clustering column"));
        ASSIGN_OR_RETURN(Column* const column, Find(name));
        if (column->role != ColumnRole::kClustering) {
          return Invalid(QuoteIdentifier(name), " has an order but is no clustering column");
        }
        column->descending = !in.Take("ASC") && in.Take("DESC");
      } while (in.Take(","));
      return in.Expect(")");
    } else {
      in.Advance();
    }
    return absl::OkStatus();
  }

  absl::Status Drop(std::span<const std::string> names, Lexer& in) {
    std::optional<int64_t> time;
    if (in.Take("USING")) {
      RETURN_IF_ERROR(in.Expect("TIMESTAMP"));
      const std::string_view sign = in.Take("-") ? "-" : "";
      if (!absl::SimpleAtoi(absl::StrCat(sign, in.lexeme()), &time.emplace())) {
        return in.Expected("a time in microseconds");
      }
    }
    for (const std::string& name : names) {
      if (std::ranges::count(key_, name) > 0) {
        return Invalid("the key column ", QuoteIdentifier(name), " cannot be dropped");
      }
      columns_.erase(name);
      if (time) schema_.drop_times[name] = *time;
    }
    return absl::OkStatus();
  }

  absl::Status Rename(Lexer& in) {
    TakeExistenceTest(in);
    do {
      ASSIGN_OR_RETURN(const std::string from, in.TakeName("a column"));
      RETURN_IF_ERROR(in.Expect("TO"));
      ASSIGN_OR_RETURN(const std::string to, in.TakeName("a column"));
      auto node = columns_.extract(from);
      if (node.empty()) continue;
      node.key() = to;
      if (!columns_.insert(std::move(node)).inserted) {
        return Invalid("it has two columns named ", QuoteIdentifier(to));
      }
      std::ranges::replace(key_, from, to);
    } while (in.Take("AND"));
    return absl::OkStatus();
  }

  absl::Status AddIndex(const Statement& statement) {
    Lexer in = statement.body;
    RETURN_IF_ERROR(in.Expect("("));
    if (in.At(")")) return absl::OkStatus();  // A custom index on no column.
    const std::string function = in.Following().At("(") ? in.TakeText() : "";
    in.Take("(");
    ASSIGN_OR_RETURN(const std::string column_name, in.TakeName("a column"));
    while (!AtStatementEnd(in) && !in.AtAny("USING", "WITH")) in.Advance();
    Index index{.name = statement.index_name};
    if (!in.Take("USING") || !IsSaiClass(in.TakeText())) index.kind = IndexKind::kOther;
    if (in.Take("WITH") && in.Take("OPTIONS") && in.Take("=")) {
      ASSIGN_OR_RETURN(const Options options, ReadOptions(in));
      for (const auto& [key, value] : options) index.options[absl::AsciiStrToLower(key)] = value;
    }
    if (index.name.empty()) {
      index.name = absl::StrCat(statement.subject.name, "_", column_name, "_idx");
      std::erase_if(index.name, [](char c) { return !absl::ascii_isalnum(c) && c != '_'; });
    }
    const std::optional<int> column = schema_.FindColumn(column_name);
    if (!column) {
      if (index.kind == IndexKind::kOther) return absl::OkStatus();
      return Invalid("the index ", QuoteIdentifier(index.name), " is on the unknown column ",
                     QuoteIdentifier(column_name));
    }
    index.column = *column;
    const Type& type = *schema_.columns[*column].type;
    if (function == "keys") {
      index.target = IndexTarget::kKeys;
    } else if (function == "entries") {
      index.target = IndexTarget::kEntries;
    } else if (function == "values" || (type.multi_cell && type.kind != Kind::kUdt)) {
      index.target = IndexTarget::kValues;
    }
    if (index.kind == IndexKind::kSai && type.kind == Kind::kVector) {
      index.kind = IndexKind::kSaiVector;
    }
    const auto same = std::ranges::find(schema_.indexes, index.name, &Index::name);
    if (same == schema_.indexes.end()) {
      schema_.indexes.push_back(std::move(index));
    } else if (std::tie(same->column, same->target, same->options) !=
               std::tie(index.column, index.target, index.options)) {
      // Files carry an index's name alone, so neither meaning can be trusted.
      same->kind = IndexKind::kOther;
    }
    return absl::OkStatus();
  }

  Schema schema_;
  std::map<std::string, Draft> columns_;
  std::vector<std::string> key_;
  std::vector<const Statement*> indexes_;
};

// Applies the statements after `position` that are about the same table or view.
absl::Status ApplyLater(std::span<const Statement> statements, size_t position,
                        TableReader& reader) {
  const Statement& first = statements[position];
  for (const Statement& statement : statements.subspan(position + 1)) {
    const bool is_ours = statement.subject.Matches(first.subject);
    if (statement.object == Object::kIndex) {
      if (statement.verb == Verb::kDrop ? statement.subject.IsIn(first.subject.keyspace)
                                        : is_ours) {
        reader.Note(statement);
      }
    } else if (is_ours && statement.object == first.object && statement.verb == Verb::kAlter) {
      RETURN_IF_ERROR(reader.Alter(statement.body));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Options> ReadOptions(Lexer& in) {
  RETURN_IF_ERROR(in.Expect("{"));
  Options options;
  while (!in.Take("}")) {
    if (in.kind() != Lexer::Class::kString) return in.Expected("an option in single quotes");
    const std::string key = in.TakeText();
    RETURN_IF_ERROR(in.Expect(":"));
    options[key] = in.TakeText();
    if (!in.At("}")) RETURN_IF_ERROR(in.Expect(","));
  }
  return options;
}

absl::StatusOr<Schema> ReadTable(std::span<const Statement> statements, size_t position) {
  TableReader reader;
  RETURN_IF_ERROR(reader.Create(statements[position].body));
  RETURN_IF_ERROR(ApplyLater(statements, position, reader));
  TypeReader types(statements, statements[position].subject.keyspace);
  return std::move(reader).Finish(types);
}

absl::StatusOr<Schema> ReadView(std::span<const Statement> statements, size_t position,
                                std::span<const size_t> tables) {
  const std::string& keyspace = statements[position].subject.keyspace;
  Lexer in = statements[position].body;
  for (const char* word : {"AS", "SELECT"}) RETURN_IF_ERROR(in.Expect(word));
  std::vector<std::string> selected;
  for (bool more = !in.Take("*"); more; more = in.Take(",")) {
    ASSIGN_OR_RETURN(selected.emplace_back(), in.TakeName("a column"));
  }
  RETURN_IF_ERROR(in.Expect("FROM"));
  ASSIGN_OR_RETURN(const QualifiedName base_name, TakeQualifiedName(in, keyspace));
  while (!AtStatementEnd(in) && !(in.At("PRIMARY") && in.Following().At("KEY"))) in.Advance();
  RETURN_IF_ERROR(in.Expect("PRIMARY"));

  const auto base = std::ranges::find_if(tables, [&](size_t table) {
    return statements[table].object == Object::kTable &&
           statements[table].subject.Matches(base_name);
  });
  TableReader reader;
  if (base != tables.end())
    RETURN_IF_ERROR(About(base_name.ToString(), reader.Create(statements[*base].body)));
  RETURN_IF_ERROR(ApplyLater(statements, base != tables.end() ? *base : position, reader));
  RETURN_IF_ERROR(reader.TurnIntoView(base_name.name, selected, in));
  TypeReader types(statements, keyspace);
  return std::move(reader).Finish(types);
}

}  // namespace saiplan::cql
