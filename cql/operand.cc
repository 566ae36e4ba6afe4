#include "absl/strings/str_join.h"
#include "base/status.h"
#include "cql/filter.h"
#include "cql/format.h"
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

}  // namespace

absl::StatusOr<Operand> BindSelector(const Selector& selector, const Schema& schema) {
  if (selector.function == Function::kToken) return BindToken(selector, schema);
  if (selector.columns.size() != 1) return Invalid("a comparison needs one column");
  ASSIGN_OR_RETURN(const int index, FindColumn(selector.columns[0], schema));
  const Column& column = schema.columns[index];
  if (selector.function == Function::kColumn || selector.function == Function::kMapValue) {
    return Operand{Operand::Source::kColumn, index, column.type, column.name};
  }
  if (selector.function == Function::kLower) {
    if (!column.type->IsText())
      return Invalid("lower() and ILIKE need text, but ", QuoteIdentifier(column.name), " is ",
                     column.type->ToString());
    return Operand{Operand::Source::kLower, index, column.type,
                   absl::StrCat("lower(", column.name, ")")};
  }
  if (column.role < ColumnRole::kStatic || column.type->multi_cell) {
    return Invalid(ToString(selector), " is not defined: ", QuoteIdentifier(column.name),
                   column.type->multi_cell ? " is not frozen, so it has many cells"
                                           : " is in the primary key");
  }
  const bool is_ttl = selector.function == Function::kTtl;
  return Operand{is_ttl ? Operand::Source::kTtl : Operand::Source::kWritetime, index,
                 NativeType(is_ttl ? Kind::kInt : Kind::kBigint),
                 absl::StrCat(is_ttl ? "ttl(" : "writetime(", column.name, ")")};
}

absl::StatusOr<Operand> ParseOperand(std::string_view text, const Schema& schema) {
  const absl::StatusOr<Selector> selector = ParseSelector(text);
  if (schema.FindColumn(text) || (!selector.ok() && text.find('(') == std::string_view::npos)) {
    return BindSelector({Function::kColumn, {std::string(text)}}, schema);
  }
  RETURN_IF_ERROR(selector.status());
  if (selector->function == Function::kMapValue) {
    return Invalid(Excerpt(text), " cannot be a column; select the whole map");
  }
  return BindSelector(*selector, schema);
}

}  // namespace saiplan::cql
