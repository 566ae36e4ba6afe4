#include "cql/type_reader.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "cql/format.h"

namespace saiplan::cql {
namespace {

constexpr size_t kMaxTypeParts = 100'000;

absl::Status TooDeep() {
  return Invalid("the type is nested deeper than the limit of ", kMaxTypeDepth, " levels");
}

absl::Status RenameFields(Lexer& in, Type& type) {
  do {
    TakeExistenceTest(in);
    ASSIGN_OR_RETURN(const std::string from, in.TakeName("a field"));
    RETURN_IF_ERROR(in.Expect("TO"));
    ASSIGN_OR_RETURN(const std::string to, in.TakeName("a field"));
    std::ranges::replace(type.field_names, from, to);
  } while (in.Take("AND"));
  return absl::OkStatus();
}

}  // namespace

TypeReader::TypeReader(std::span<const Statement> statements, std::string_view keyspace) {
  for (const Statement& statement : statements) {
    if (statement.object != Statement::Object::kType || !statement.subject.IsIn(keyspace)) continue;
    std::vector<const Statement*>& steps = definitions_[statement.subject.name];
    const bool creates = statement.verb == Statement::Verb::kCreate;
    if (creates && statement.conditional && !steps.empty()) continue;
    if (statement.verb != Statement::Verb::kAlter) steps.clear();
    if (creates || !steps.empty()) steps.push_back(&statement);
  }
}

absl::StatusOr<TypePtr> TypeReader::Read(Lexer& in) {
  ASSIGN_OR_RETURN(const Measured read, Read(in, 0, Frozen::kNo));
  return read.type;
}

absl::StatusOr<TypeReader::Measured> TypeReader::Read(Lexer& in, int depth, Frozen how) {
  const bool frozen = how != Frozen::kNo;
  if (depth >= kMaxTypeDepth) return TooDeep();
  if (in.kind() == Lexer::Class::kString) {
    const auto parsed = ParseMarshalType(in.TakeText());
    if (!parsed.ok()) return Invalid(parsed.status().message());
    return Measured{parsed->type};
  }
  if (!in.AtName()) return in.Expected("a type");
  if (in.At("frozen") && in.Following().At("<")) {
    in = in.Following().Following();
    // frozen<frozen<t>> counts as a level, so that the recursion ends.
    ASSIGN_OR_RETURN(Measured inner,
                     Read(in, in.At("frozen") ? depth + 1 : depth, Frozen::kByName));
    RETURN_IF_ERROR(in.Expect(">"));
    return inner;
  }
  const std::optional<Kind> kind = KindNamed(absl::AsciiStrToLower(in.lexeme()));
  if (kind >= Kind::kList && in.Following().At("<")) {
    in = in.Following().Following();
    return ReadNested(*kind, in, depth, frozen);
  }
  // No native type can be frozen, so frozen<date> is a user's.
  const bool is_native =
      kind && *kind < Kind::kList && how != Frozen::kByName && !in.Following().At(".");
  ASSIGN_OR_RETURN(const QualifiedName name, TakeQualifiedName(in, ""));
  if (is_native && (*kind != Kind::kEmpty || !definitions_.contains(name.name))) {
    return Measured{NativeType(*kind)};
  }
  // These are the spellings in which Cassandra omits a type. Any other is a mistake.
  if (how >= Frozen::kInVector && !definitions_.contains(name.name)) {
    undefined_.push_back(name.name);
    return Measured{std::make_shared<const Type>(Type{.kind = Kind::kUdt, .name = name.name})};
  }
  ASSIGN_OR_RETURN(Measured user_type, ReadUserType(name.name, depth));
  if (!frozen) {
    Type thawed = *user_type.type;
    thawed.multi_cell = true;
    user_type.type = std::make_shared<const Type>(std::move(thawed));
  }
  return user_type;
}

absl::Status TypeReader::AddElement(Lexer& in, int depth, Type& type, Measured& whole) {
  const Frozen how = type.kind == Kind::kVector ? Frozen::kInVector : Frozen::kAsElement;
  ASSIGN_OR_RETURN(const Measured element, Read(in, depth + 1, how));
  type.elements.push_back(element.type);
  whole.depth = std::max(whole.depth, element.depth + 1);
  whole.parts += element.parts;
  if (whole.depth > kMaxTypeDepth) return TooDeep();
  if (whole.parts <= kMaxTypeParts) return absl::OkStatus();
  return Invalid("the type has more than the limit of ", kMaxTypeParts, " parts");
}

absl::StatusOr<TypeReader::Measured> TypeReader::ReadNested(Kind kind, Lexer& in, int depth,
                                                            bool frozen) {
  Type type{kind, !frozen && kind != Kind::kTuple && kind != Kind::kVector};
  Measured whole;
  RETURN_IF_ERROR(AddElement(in, depth, type, whole));
  if (kind == Kind::kMap || kind == Kind::kVector) RETURN_IF_ERROR(in.Expect(","));
  if (kind == Kind::kMap) RETURN_IF_ERROR(AddElement(in, depth, type, whole));
  while (kind == Kind::kTuple && in.Take(",")) RETURN_IF_ERROR(AddElement(in, depth, type, whole));
  if (kind == Kind::kVector) {
    if (!absl::SimpleAtoi(in.lexeme(), &type.dimensions) || type.dimensions < 1 ||
        type.dimensions > kMaxVectorDimensions) {
      return in.Expected(absl::StrCat("a dimension from 1 to ", kMaxVectorDimensions));
    }
    in.Advance();
  }
  RETURN_IF_ERROR(in.Expect(">"));
  whole.type = std::make_shared<const Type>(std::move(type));
  return whole;
}

absl::StatusOr<TypeReader::Measured> TypeReader::ReadUserType(const std::string& name, int depth) {
  if (const auto known = frozen_types_.find(name); known != frozen_types_.end()) {
    return known->second;
  }
  const auto steps = definitions_.find(name);
  if (steps == definitions_.end() || steps->second.empty()) {
    return Invalid("unknown type ", QuoteIdentifier(name),
                   "; the schema needs its CREATE TYPE, which DESCRIBE KEYSPACE prints");
  }
  Type type{.kind = Kind::kUdt, .name = name};
  Measured whole;
  for (const Statement* statement : steps->second) {
    Lexer in = statement->body;
    const bool creates = statement->verb == Statement::Verb::kCreate;
    if (!creates && in.Take("RENAME")) {
      RETURN_IF_ERROR(RenameFields(in, type));
      continue;
    }
    RETURN_IF_ERROR(in.Expect(creates ? "(" : "ADD"));
    do {
      const bool conditional = TakeExistenceTest(in);
      ASSIGN_OR_RETURN(std::string field, in.TakeName("a field"));
      if (conditional && std::ranges::count(type.field_names, field) > 0) break;
      type.field_names.push_back(std::move(field));
      RETURN_IF_ERROR(AddElement(in, depth, type, whole));
    } while (in.Take(",") && !in.At(")"));
    if (creates) RETURN_IF_ERROR(in.Expect(")"));
  }
  whole.type = std::make_shared<const Type>(std::move(type));
  return frozen_types_[name] = whole;
}

}  // namespace saiplan::cql
