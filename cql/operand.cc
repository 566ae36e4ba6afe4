#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "cql/filter.h"
#include "cql/format.h"
#include "cql/lexer.h"
#include "cql/literal.h"
#include "cql/parts.h"
#include "cql/text.h"

namespace saiplan::cql {
namespace {

using Function = Selector::Function;

absl::StatusOr<int> FindColumn(std::string_view name, const Schema& schema) {
  if (const std::optional<int> column = schema.FindColumn(name)) return *column;
  std::vector<std::string> quoted;
  quoted.reserve(schema.columns.size());
  for (const Column& column : schema.columns) quoted.push_back(QuoteIdentifier(column.name));
  const std::vector<std::string_view> known(quoted.begin(), quoted.end());
  return Invalid("unknown column ", Excerpt(QuoteIdentifier(name)), DidYouMean(name, known));
}

absl::StatusOr<Operand> BindToken(const Selector& selector, const Schema& schema) {
  Selector whole_key{Function::kToken};
  for (int i = 0; i < schema.partition_key_size; ++i) {
    whole_key.columns.push_back(schema.columns[i].name);
  }
  for (const std::string& name : selector.columns)
    RETURN_IF_ERROR(FindColumn(name, schema).status());
  if (!selector.columns.empty() && selector.columns != whole_key.columns) {
    return Invalid("token() takes the whole partition key: ", ToString(whole_key));
  }
  return Operand{Operand::Source::kToken, 0, NativeType(Kind::kBigint),
                 absl::StrCat("token(", absl::StrJoin(whole_key.columns, ", "), ")")};
}

absl::Status TakeStep(const Selector::Step& step, Operand& operand) {
  const TypePtr from = operand.type;
  Operand::Step& bound = operand.path.emplace_back(Operand::Step{from});
  if (from->kind != (step.field.empty() ? Kind::kMap : Kind::kUdt)) {
    return Invalid(step.field.empty() ? "[key] needs a map" : "only a user type has fields",
                   ", but ", Excerpt(operand.name), " is ", from->ToString());
  }
  if (step.field.empty()) {
    ASSIGN_OR_RETURN(bound.key, ExactValue(step.key, *from->elements[0]));
    operand.type = from->elements[1];
    absl::StrAppend(&operand.name, "[", ToString(step.key), "]");
    return absl::OkStatus();
  }
  const std::vector<std::string_view> fields(from->field_names.begin(), from->field_names.end());
  bound.field = std::ranges::find(fields, step.field) - fields.begin();
  if (bound.field == fields.size()) {
    return Invalid(Excerpt(operand.name), " has no field ", Excerpt(QuoteIdentifier(step.field)),
                   DidYouMean(step.field, fields));
  }
  operand.type = from->elements[bound.field];
  absl::StrAppend(&operand.name, ".", step.field);
  return absl::OkStatus();
}

Operand BindTime(Function function, int index, const Column& column) {
  using enum Operand::Source;
  const bool is_ttl = function == Function::kTtl;
  const auto* named =
      std::ranges::find(kFunctions, function, [](auto& pair) { return pair.second; });
  Operand operand{is_ttl ? kTtl : kWritetime, index,
                  NativeType(is_ttl ? Kind::kInt : Kind::kBigint),
                  absl::StrCat(named->first, "(", column.name, ")")};
  if (column.type->multi_cell && function != Function::kMaxWritetime) {
    operand.source = is_ttl ? kTtls : kWritetimes;
    operand.type =
        std::make_shared<const Type>(Type{.kind = Kind::kList, .elements = {operand.type}});
  }
  return operand;
}

// CAST(OPERAND AS text) or CAST(OPERAND AS decimal(38, SCALE)), from the operand on.
absl::StatusOr<Operand> ParseCast(Lexer in, const Schema& schema) {
  const std::string_view start = in.rest();
  while (!in.AtEnd() && !in.AtAny("AS", "CAST")) in.Advance();
  const std::string_view inner = start.substr(0, start.size() - in.rest().size());
  RETURN_IF_ERROR(in.Expect("AS"));
  ASSIGN_OR_RETURN(Operand operand, ParseOperand(absl::StripAsciiWhitespace(inner), schema));
  operand.as_text = in.Take("text") || in.Take("varchar") || in.Take("string");
  if (!operand.as_text) {
    int& scale = operand.decimal_scale.emplace();
    if (!in.Take("decimal") || !in.Take("(") || !in.Take("38") || !in.Take(",") ||
        !absl::SimpleAtoi(in.lexeme(), &scale) || scale > 38 || !in.Following().At(")")) {
      return in.Expected("text, or decimal(38, SCALE) with a scale of at most 38");
    }
    in = in.Following().Following();
    if (!operand.type->Holds({Kind::kDecimal})) {
      return Invalid("only a decimal has a scale, but ", Excerpt(operand.name), " is ",
                     operand.type->ToString());
    }
  }
  RETURN_IF_ERROR(in.Expect(")"));
  if (!in.AtEnd()) return in.Expected("the end");
  return operand;
}

}  // namespace

Value Operand::FindPart(std::string_view whole) const {
  Value found = whole;
  for (const Step& step : path) {
    PartReader parts(*step.from, found.value_or(""));
    found.reset();
    if (step.from->kind == Kind::kUdt) {
      while (parts.Next() && parts.index() < step.field) {
      }
      if (parts.ok()) found = parts.value();
    }
    while (step.from->kind == Kind::kMap && !found && parts.Next()) {
      const bool is_wanted = CompareSql(parts.type(), parts.value().value_or(""), step.key) == 0;
      if (parts.Next() && is_wanted) found = parts.value();
    }
  }
  return found;
}

absl::StatusOr<Operand> BindSelector(const Selector& selector, const Schema& schema) {
  if (selector.function == Function::kToken) return BindToken(selector, schema);
  if (selector.columns.size() != 1) return Invalid("a comparison needs one column");
  ASSIGN_OR_RETURN(const int index, FindColumn(selector.columns[0], schema));
  const Column& column = schema.columns[index];
  if (selector.function == Function::kColumn || selector.function == Function::kMapValue) {
    return Operand{Operand::Source::kColumn, index, column.type, column.name};
  }
  if (selector.function == Function::kPart) {
    if (selector.path.empty())
      return Invalid("no field of ", QuoteIdentifier(column.name), " is named");
    Operand part{Operand::Source::kPart, index, column.type, column.name};
    for (const Selector::Step& step : selector.path) RETURN_IF_ERROR(TakeStep(step, part));
    return part;
  }
  if (selector.function == Function::kLower) {
    if (!column.type->IsText())
      return Invalid("lower() and ILIKE need text, but ", QuoteIdentifier(column.name), " is ",
                     column.type->ToString());
    return Operand{Operand::Source::kLower, index, column.type,
                   absl::StrCat("lower(", column.name, ")")};
  }
  if (column.role < ColumnRole::kStatic) {
    return Invalid(ToString(selector), " is not defined: ", QuoteIdentifier(column.name),
                   " is in the primary key");
  }
  return BindTime(selector.function, index, column);
}

absl::StatusOr<Operand> ParseOperand(std::string_view text, const Schema& schema) {
  absl::StatusOr<Selector> selector = ParseSelector(text);
  if (schema.FindColumn(text) ||
      (!selector.ok() && text.find_first_of("([") == std::string_view::npos)) {
    return BindSelector({Function::kColumn, {std::string(text)}}, schema);
  }
  if (const Lexer in(text); in.At("CAST") && in.Following().At("(")) {
    return ParseCast(in.Following().Following(), schema);
  }
  RETURN_IF_ERROR(selector.status());
  if (selector->function == Function::kMapValue) {
    selector->function = Function::kPart;
    selector->path = {{.key = selector->map_key}};
  }
  return BindSelector(*selector, schema);
}

}  // namespace saiplan::cql
