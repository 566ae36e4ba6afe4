#include "cql/schema.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "cql/format.h"
#include "cql/statements.h"
#include "cql/text.h"
#include "cql/type_reader.h"

namespace saiplan::cql {
namespace {

using Object = Statement::Object;
using Verb = Statement::Verb;
using Options = std::map<std::string, std::string>;

constexpr size_t kMaxColumns = 10'000;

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

absl::StatusOr<Options> FindReplication(std::span<const Statement> statements,
                                        std::string_view keyspace) {
  absl::StatusOr<Options> found = Options();
  for (const Statement& statement : statements) {
    if (statement.object != Object::kKeyspace || statement.subject.name != keyspace) continue;
    for (Lexer in = statement.body; !AtStatementEnd(in); in.Advance()) {
      if (!in.Take("replication")) continue;
      RETURN_IF_ERROR(in.Expect("="));
      found = ReadOptions(in);
      break;
    }
  }
  return found;
}

// The position of the statement that creates the table.
absl::StatusOr<size_t> ChooseTable(std::span<const Statement> statements,
                                   const QualifiedName& wanted) {
  std::map<std::pair<std::string, std::string>, size_t> tables;
  for (size_t i = 0; i < statements.size(); ++i) {
    const Statement& statement = statements[i];
    if (statement.object != Object::kTable && statement.object != Object::kView) continue;
    const std::pair name(statement.subject.keyspace, statement.subject.name);
    if (statement.verb == Verb::kDrop) tables.erase(name);
    if (statement.verb == Verb::kCreate && !(statement.conditional && tables.contains(name))) {
      tables[name] = i;
    }
  }
  if (tables.empty()) return Invalid("the schema has no CREATE TABLE statement");
  std::vector<size_t> matches;
  std::string names;
  for (const auto& [key, position] : tables) {
    const QualifiedName& name = statements[position].subject;
    absl::StrAppend(&names, names.empty() ? "" : ", ", name.ToString());
    if (tables.size() == 1 ||
        (name.IsIn(wanted.keyspace) && (wanted.name.empty() || name.name == wanted.name))) {
      matches.push_back(position);
    }
  }
  const auto is_view = [&](size_t i) { return statements[i].object == Object::kView; };
  if (!std::ranges::all_of(matches, is_view)) std::erase_if(matches, is_view);
  if (matches.empty()) {
    return Invalid("the schema has no table ", wanted.ToString(), "; it has ", Excerpt(names, 300));
  }
  if (matches.size() > 1) {
    return Invalid("the schema has several tables; say which is meant with --table: ",
                   Excerpt(names, 300));
  }
  if (is_view(matches[0])) {
    return absl::UnimplementedError(absl::StrCat(statements[matches[0]].subject.ToString(),
                                                 " is a materialized view; read its base table"));
  }
  return matches[0];
}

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
      schema_.compact_storage = false;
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
    for (auto& [name, draft] : columns_) {
      draft.column.name = name;
      ASSIGN_OR_RETURN(draft.column.type,
                       About("column " + QuoteIdentifier(name), types.Read(draft.type)));
      draft.type.Take("STATIC");
      if (draft.type.Take("PRIMARY")) RETURN_IF_ERROR(draft.type.Expect("KEY"));
      if (!AtStatementEnd(draft.type) && !draft.type.AtAny("MASKED", ",", ")")) {
        return draft.type.Expected("',' or ')'");
      }
      schema_.columns.push_back(std::move(draft.column));
    }
    SortAsSelected(schema_.columns);
    for (const Statement* index : indexes_) RETURN_IF_ERROR(AddIndex(*index));
    // Both a snapshot and DESCRIBE ... WITH INTERNALS give the id along with the drops.
    schema_.undefined_types = types.undefined();
    schema_.has_drop_times = !schema_.id.empty();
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

  absl::Status AddColumn(Lexer& in, bool conditional) {
    if (columns_.size() == kMaxColumns) {
      return Invalid("it has more than the limit of ", kMaxColumns, " columns");
    }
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
      schema_.id = absl::AsciiStrToLower(in.TakeText());
      if (!IsUuid(schema_.id)) return Invalid("its ID is not a UUID");
    } else if (in.Take("CLUSTERING")) {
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

absl::StatusOr<Schema> ReadTable(std::span<const Statement> statements, size_t position) {
  const QualifiedName& name = statements[position].subject;
  TableReader reader;
  RETURN_IF_ERROR(reader.Create(statements[position].body));
  for (const Statement& statement : statements.subspan(position + 1)) {
    const bool is_ours = statement.subject.Matches(name);
    if (statement.object == Object::kIndex) {
      if (statement.verb == Verb::kDrop ? statement.subject.IsIn(name.keyspace) : is_ours) {
        reader.Note(statement);
      }
    } else if (is_ours && statement.object == Object::kTable) {
      if (statement.verb == Verb::kAlter) RETURN_IF_ERROR(reader.Alter(statement.body));
    }
  }
  TypeReader types(statements, name.keyspace);
  return std::move(reader).Finish(types);
}

}  // namespace

std::optional<int> Schema::FindColumn(std::string_view exact_name) const {
  const auto found = std::ranges::find(columns, exact_name, &Column::name);
  if (found == columns.end()) return std::nullopt;
  return static_cast<int>(found - columns.begin());
}

absl::StatusOr<Schema> ParseSchema(std::string_view text, std::string_view keyspace,
                                   std::string_view table) {
  ASSIGN_OR_RETURN(const std::vector<Statement> statements, ListStatements(text));
  ASSIGN_OR_RETURN(const size_t position,
                   ChooseTable(statements, {std::string(keyspace), std::string(table)}));
  const QualifiedName& name = statements[position].subject;
  ASSIGN_OR_RETURN(Schema schema,
                   About("table " + name.ToString(), ReadTable(statements, position)));
  schema.keyspace = name.keyspace.empty() ? keyspace : name.keyspace;
  schema.table = name.name;
  schema.replication = FindReplication(statements, schema.keyspace).value_or(Options());
  return schema;
}

}  // namespace saiplan::cql
