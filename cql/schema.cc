#include "cql/schema.h"

#include <algorithm>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_join.h"
#include "base/digest.h"
#include "base/small_cache.h"
#include "base/status.h"
#include "cql/statements.h"
#include "cql/table_reader.h"
#include "cql/text.h"

namespace saiplan::cql {
namespace {

using Object = Statement::Object;
using Verb = Statement::Verb;
using Options = std::map<std::string, std::string>;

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

// The statements of a text, and by name the position of the one that creates each table and view.
struct Outline {
  std::shared_ptr<const std::string> text;
  std::vector<Statement> statements;
  std::vector<size_t> tables;
};

// A backup has one text for all its tables, which would else be read again for each.
absl::StatusOr<std::shared_ptr<const Outline>> OutlineOf(std::string_view text) {
  constexpr size_t kKeptBytes = 4 << 20;
  constexpr size_t kLeastKeptBytes = 32 << 10;
  static absl::NoDestructor<SmallCache<Outline>> kept(kKeptBytes);
  const std::string key = text.size() < kLeastKeptBytes ? "" : absl::StrCat(Checksum(text));
  if (auto known = kept->Find(key); known != nullptr && *known->text == text) return known;

  Outline outline{std::make_shared<const std::string>(text)};
  ASSIGN_OR_RETURN(outline.statements, ListStatements(*outline.text));
  std::map<std::pair<std::string, std::string>, size_t> tables;
  for (size_t i = 0; i < outline.statements.size(); ++i) {
    const Statement& statement = outline.statements[i];
    if (statement.object != Object::kTable && statement.object != Object::kView) continue;
    const std::pair name(statement.subject.keyspace, statement.subject.name);
    if (statement.verb == Verb::kDrop) tables.erase(name);
    if (statement.verb == Verb::kCreate && !(statement.conditional && tables.contains(name))) {
      tables[name] = i;
    }
  }
  for (const auto& [name, position] : tables) outline.tables.push_back(position);
  auto made = std::make_shared<const Outline>(std::move(outline));
  if (!key.empty() && text.size() <= kKeptBytes) kept->Keep(key, made, text.size());
  return made;
}

// The position of the statement that creates the table.
absl::StatusOr<size_t> ChooseTable(const Outline& outline, const QualifiedName& wanted) {
  const auto& [text, statements, tables] = outline;
  if (tables.empty()) return Invalid("the schema has no CREATE TABLE statement");
  std::vector<size_t> matches;
  for (const size_t position : tables) {
    const QualifiedName& name = statements[position].subject;
    if (tables.size() == 1 ||
        (name.IsIn(wanted.keyspace) && (wanted.name.empty() || name.name == wanted.name))) {
      matches.push_back(position);
    }
  }
  const auto is_view = [&](size_t i) { return statements[i].object == Object::kView; };
  if (!std::ranges::all_of(matches, is_view)) std::erase_if(matches, is_view);
  if (matches.size() == 1) return matches[0];
  const std::string names = absl::StrJoin(tables, ", ", [&](std::string* out, size_t position) {
    *out += statements[position].subject.ToString();
  });
  if (matches.empty()) {
    return Invalid("the schema has no table ", wanted.ToString(), "; it has ", Excerpt(names, 300));
  }
  return Invalid("the schema has several tables; say which is meant with --table (table): ",
                 Excerpt(names, 300));
}

}  // namespace

std::optional<int> Schema::FindColumn(std::string_view exact_name) const {
  const auto found = std::ranges::find(columns, exact_name, &Column::name);
  if (found == columns.end()) return std::nullopt;
  return static_cast<int>(found - columns.begin());
}

absl::StatusOr<Schema> ParseSchema(std::string_view text, std::string_view keyspace,
                                   std::string_view table) {
  ASSIGN_OR_RETURN(const auto outline, OutlineOf(text));
  const std::vector<Statement>& statements = outline->statements;
  ASSIGN_OR_RETURN(const size_t position,
                   ChooseTable(*outline, {std::string(keyspace), std::string(table)}));
  const QualifiedName& name = statements[position].subject;
  ASSIGN_OR_RETURN(
      Schema schema,
      statements[position].object == Object::kView
          ? About("view " + name.ToString(), ReadView(statements, position, outline->tables))
          : About("table " + name.ToString(), ReadTable(statements, position)));
  schema.keyspace = name.keyspace.empty() ? keyspace : name.keyspace;
  schema.table = name.name;
  schema.replication = FindReplication(statements, schema.keyspace).value_or(Options());
  return schema;
}

absl::StatusOr<std::vector<std::pair<std::string, std::string>>> ListTables(std::string_view text) {
  ASSIGN_OR_RETURN(const auto outline, OutlineOf(text));
  std::vector<std::pair<std::string, std::string>> names;
  for (const size_t position : outline->tables) {
    const QualifiedName& name = outline->statements[position].subject;
    names.emplace_back(name.keyspace, name.name);
  }
  return names;
}

}  // namespace saiplan::cql
