// Trees also come from programs, so no text in one is trusted to be what its form says.

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/checkpoint.h"
#include "cql/expression.h"
#include "cql/format.h"
#include "cql/lexer.h"
#include "cql/number.h"
#include "cql/temporal.h"
#include "cql/text.h"

namespace saiplan::cql {
namespace {

using Form = Literal::Form;
using Op = Expression::Op;

// The year takes four digits or more, so that it cannot be read as a day.
std::string DayText(absl::CivilDay day) {
  return absl::StrFormat("%s%04d-%02d-%02d", day.year() < 0 ? "-" : "", std::abs(day.year()),
                         day.month(), day.day());
}

std::string TemporalText(Form form, int64_t count) {
  if (form == Form::kDateDays) {
    constexpr int64_t kBeyondAnyType = 300'000'000'000;
    const int64_t days = std::clamp(count, -kBeyondAnyType, kBeyondAnyType);
    return absl::StrCat("DATE '", DayText(absl::CivilDay(1970) + days), "'");
  }
  if (form == Form::kTimeNanos) {
    const int64_t seconds = count / kNanosPerSecond;
    return absl::StrFormat("TIME '%02d:%02d:%02d.%09d'", seconds / 3600, seconds / 60 % 60,
                           seconds % 60, count % kNanosPerSecond);
  }
  const absl::Time time = absl::FromUnixMicros(count);
  return absl::StrCat("TIMESTAMP '", DayText(absl::ToCivilDay(time, absl::UTCTimeZone())),
                      absl::FormatTime(" %H:%M:%E*SZ'", time, absl::UTCTimeZone()));
}

bool IsBare(const Literal& literal) {
  const std::string& text = literal.text;
  if (literal.form == Form::kBoolean) return text == "true" || text == "false";
  if (literal.form != Form::kNumber) return literal.form == Form::kUuid && IsUuid(text);
  return text == "NaN" || text == "Infinity" || text == "-Infinity" ||
         (text.find_first_not_of("0123456789+-.eE") == std::string::npos && Decimal::Parse(text));
}

void Append(const Literal& literal, std::string& out);

void AppendList(std::string_view brackets, const std::vector<Literal>& elements, Form form,
                std::string& out) {
  const bool is_paired = form == Form::kMap || form == Form::kUdt;
  out += brackets[0];
  for (size_t i = 0; i < elements.size(); ++i) {
    if (i > 0) out += is_paired && i % 2 != 0 ? ": " : ", ";
    if (form == Form::kUdt && i % 2 == 0) {
      out += QuoteIdentifier(elements[i].text);
    } else {
      Append(elements[i], out);
    }
  }
  out += brackets[1];
}

void Append(const Literal& literal, std::string& out) {
  Checkpoint(StepsFor(literal.text.size()));
  switch (literal.form) {
    case Form::kNull:
      return absl::StrAppend(&out, "NULL");
    case Form::kBlob:
      return absl::StrAppend(&out, "0x", absl::BytesToHexString(literal.text));
    case Form::kList:
      return AppendList("[]", literal.elements, literal.form, out);
    case Form::kTuple:
      return AppendList("()", literal.elements, literal.form, out);
    case Form::kSet:
    case Form::kMap:
    case Form::kUdt:
      return AppendList("{}", literal.elements, literal.form, out);
    case Form::kDateDays:
    case Form::kTimeNanos:
    case Form::kTimeMicros:
      if (int64_t count = 0; absl::SimpleAtoi(literal.text, &count)) {
        return absl::StrAppend(&out, TemporalText(literal.form, count));
      }
      break;
    default:
      if (IsBare(literal)) return absl::StrAppend(&out, literal.text);
  }
  AppendQuoted(literal.text, '\'', out);
}

std::string_view OperatorText(Op op, bool negated) {
  // Each with its negation, in the order of Op.
  constexpr auto kTexts =
      std::to_array<std::array<std::string_view, 2>>({{" = ", " != "},
                                                      {" != ", " = "},
                                                      {" < ", " >= "},
                                                      {" <= ", " > "},
                                                      {" > ", " <= "},
                                                      {" >= ", " < "},
                                                      {" IN ", " NOT IN "},
                                                      {" BETWEEN ", " NOT BETWEEN "},
                                                      {" IS NULL", " IS NOT NULL"},
                                                      {" LIKE ", " NOT LIKE "},
                                                      {" CONTAINS ", " NOT CONTAINS "},
                                                      {" CONTAINS KEY ", " NOT CONTAINS KEY "},
                                                      {" ILIKE ", " NOT ILIKE "}});
  return kTexts.at(static_cast<size_t>(op) - static_cast<size_t>(Op::kEqual))[negated ? 1 : 0];
}

// `parent` is the operator that the text will stand under.
void Append(const Expression& expression, bool negated, Op parent, std::string& out) {
  const std::vector<Expression>& children = expression.children;
  const Op op = expression.op;
  if (op == Op::kTrue || op == Op::kFalse || (op <= Op::kNot && children.empty())) {
    out += (op == Op::kTrue || op == Op::kAnd) != negated ? "TRUE" : "FALSE";
  } else if (op <= Op::kNot && (op == Op::kNot || children.size() == 1)) {
    Append(children[0], negated != (op == Op::kNot), parent, out);
  } else if (op <= Op::kNot) {
    const bool enclosed = negated || (op == Op::kOr && parent == Op::kAnd);
    absl::StrAppend(&out, negated ? "NOT " : "", enclosed ? "(" : "");
    for (size_t i = 0; i < children.size(); ++i) {
      if (i > 0) out += op == Op::kAnd ? " AND " : " OR ";
      Append(children[i], false, op, out);
    }
    if (enclosed) out += ')';
  } else {
    absl::StrAppend(&out, ToString(expression.selector), OperatorText(op, negated));
    if (op == Op::kIn) return AppendList("()", expression.literals, Form::kTuple, out);
    for (size_t i = 0; i < expression.literals.size(); ++i) {
      if (i > 0) out += " AND ";
      Append(expression.literals[i], out);
    }
  }
}

}  // namespace

std::string ToString(const Literal& literal) {
  std::string text;
  Append(literal, text);
  return text;
}

std::string ToString(const Selector& selector) {
  std::string names = absl::StrJoin(selector.columns, ", ", [](std::string* out, const auto& name) {
    *out += QuoteIdentifier(name);
  });
  if (selector.function == Selector::Function::kMapValue) {
    return absl::StrCat(names, "[", ToString(selector.map_key), "]");
  }
  for (const auto& [field, key] : selector.path) {
    names += field.empty() ? "[" + ToString(key) + "]" : "." + QuoteIdentifier(field);
  }
  for (const auto& [name, function] : kFunctions) {
    if (function == selector.function) return absl::StrCat(name, "(", names, ")");
  }
  return names;
}

std::string ToString(const Expression& expression, bool negated) {
  std::string text;
  Append(expression, negated, Op::kOr, text);
  return text;
}

}  // namespace saiplan::cql
