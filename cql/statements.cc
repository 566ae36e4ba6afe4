#include "cql/statements.h"

#include <optional>

#include "absl/strings/match.h"
#include "base/status.h"
#include "cql/format.h"
#include "cql/schema.h"

namespace saiplan::cql {
namespace {

using Object = Statement::Object;
using Verb = Statement::Verb;

std::optional<Object> TakeObject(Lexer& in) {
  if (in.Take("KEYSPACE") || in.Take("SCHEMA")) return Object::kKeyspace;
  if (in.Take("TABLE") || in.Take("COLUMNFAMILY")) return Object::kTable;
  if (in.Take("TYPE")) return Object::kType;
  if (in.Take("MATERIALIZED") && in.Take("VIEW")) return Object::kView;
  in.Take("CUSTOM");
  if (in.Take("INDEX")) return Object::kIndex;
  return std::nullopt;
}

absl::Status ReadSubject(Lexer& in, std::string_view keyspace, Statement& statement) {
  statement.conditional = TakeExistenceTest(in);
  if (statement.object == Object::kIndex && statement.verb == Verb::kCreate) {
    if (!in.At("ON")) {
      ASSIGN_OR_RETURN(const QualifiedName index, TakeQualifiedName(in, keyspace));
      statement.index_name = index.name;
    }
    RETURN_IF_ERROR(in.Expect("ON"));
  }
  ASSIGN_OR_RETURN(statement.subject, TakeQualifiedName(in, keyspace));
  statement.body = in;
  return absl::OkStatus();
}

// A banner, warning or prompt may hold a stray quote, so it is skipped as bytes.
void SkipNoise(Lexer& in) {
  const std::string_view line = in.rest().substr(0, in.rest().find_first_of(";>\r\n"));
  in.SkipBytes(line.size() + 1);
}

}  // namespace

std::string QualifiedName::ToString() const {
  return absl::StrCat(keyspace.empty() ? "" : QuoteIdentifier(keyspace) + ".",
                      QuoteIdentifier(name));
}

absl::StatusOr<QualifiedName> TakeQualifiedName(Lexer& in, std::string_view default_keyspace) {
  ASSIGN_OR_RETURN(std::string first, in.TakeName("a name"));
  if (!in.Take(".")) return QualifiedName{std::string(default_keyspace), std::move(first)};
  ASSIGN_OR_RETURN(std::string second, in.TakeName("a name"));
  return QualifiedName{std::move(first), std::move(second)};
}

bool TakeExistenceTest(Lexer& in) {
  if (!in.Take("IF")) return false;
  in.Take("NOT");
  return in.Take("EXISTS");
}

bool AtStatementEnd(const Lexer& in) { return in.AtEnd() || in.AtAny(";", "CREATE"); }

void SkipListItem(Lexer& in) {
  bool compares = false;  // In a constraint, < and > are no brackets.
  for (int depth = 0; !AtStatementEnd(in); in.Advance()) {
    compares |= depth == 0 && in.At("CHECK");
    if (in.AtAny("(", "{", "[") || (!compares && in.At("<"))) ++depth;
    if (in.AtAny(")", "}", "]") || (!compares && in.At(">"))) --depth;
    if (depth < 0 || (depth == 0 && in.At(","))) return;
  }
}

absl::StatusOr<std::vector<Statement>> ListStatements(std::string_view text) {
  if (text.size() > kMaxSchemaBytes) {
    return Invalid("the schema is larger than the limit of ", kMaxSchemaBytes >> 20, " MiB");
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ||
      absl::StrContains(text.substr(0, 2), '\0')) {
    return Invalid("the schema is in UTF-16 or binary; save it as UTF-8");
  }
  std::vector<Statement> statements;
  std::string keyspace;
  for (Lexer in(text); !in.AtEnd();) {
    if (in.At("USE") && in.Following().AtName() && in.Following().Following().At(";")) {
      in.Advance();
      keyspace = in.TakeText();
      continue;
    }
    if (in.kind() == Lexer::Class::kUnclosed) return in.Expected("a statement");
    const bool is_definition = in.AtAny("CREATE", "ALTER", "DROP");
    const bool is_remark = (in.At("COMMENT") && in.Following().At("ON")) ||
                           (in.At("SECURITY") && in.Following().At("LABEL"));
    if (!is_definition && !is_remark && !in.AtAny("INSERT", "UPDATE")) {
      SkipNoise(in);
      continue;
    }
    const Verb verb = in.At("ALTER") ? Verb::kAlter : in.At("DROP") ? Verb::kDrop : Verb::kCreate;
    in.Advance();
    if (const std::optional<Object> object = is_definition ? TakeObject(in) : std::nullopt) {
      RETURN_IF_ERROR(ReadSubject(in, keyspace, statements.emplace_back(Statement{verb, *object})));
    }
    for (; !AtStatementEnd(in); in.Advance()) {
      if (in.kind() == Lexer::Class::kUnclosed) return in.Expected("';'");
    }
  }
  return statements;
}

}  // namespace saiplan::cql
