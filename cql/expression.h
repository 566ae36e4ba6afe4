#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

// A filter as it was written or sent: names not yet looked up, literals not yet typed.
namespace saiplan::cql {

struct Literal {
  enum class Form : uint8_t {
    kNull,
    kBoolean,     // "true" or "false".
    kNumber,      // Decimal text, "NaN", "Infinity" or "-Infinity".
    kString,      // Text, or the spelling of a date, time, timestamp, inet, uuid or duration.
    kUuid,        // 8-4-4-4-12 digits.
    kBlob,        // The bytes themselves; also an inet.
    kDuration,    // As in 1h30m.
    kDateDays,    // Days since 1970, in decimal.
    kTimeNanos,   // Nanoseconds since midnight.
    kTimeMicros,  // Microseconds since 1970, for a timestamp.
    kList,        // [a, b]
    kSet,         // {a, b}, and {}
    kMap,         // {k: v}; `elements` alternate.
    kTuple,       // (a, b)
    kUdt,         // {field: v}; `elements` alternate, names as kString.
  };
  Form form = Form::kNull;
  std::string text;
  std::vector<Literal> elements;
};

struct Selector {
  enum class Function : uint8_t {
    kColumn,
    kMapValue,
    kToken,
    kWritetime,
    kTtl,
    kLower,
    kMaxWritetime,
    kPart
  };
  // A field of a user type or, if that is empty, a key of a map.
  struct Step {
    std::string field;
    Literal key;
  };
  Function function = Function::kColumn;
  std::vector<std::string> columns;  // Exact names. Several only for token(), which may have none.
  Literal map_key;
  std::vector<Step> path;  // For kPart: the way into the column.
};

inline constexpr std::pair<std::string_view, Selector::Function> kFunctions[] = {
    {"token", Selector::Function::kToken},
    {"writetime", Selector::Function::kWritetime},
    {"maxwritetime", Selector::Function::kMaxWritetime},
    {"ttl", Selector::Function::kTtl},
    {"lower", Selector::Function::kLower}};

struct Expression {
  enum class Op : uint8_t {
    kTrue,
    kFalse,
    kAnd,
    kOr,
    kNot,
    kEqual,
    kNotEqual,
    kLess,
    kLessOrEqual,
    kGreater,
    kGreaterOrEqual,
    kIn,
    kBetween,
    kIsNull,
    kLike,
    kContains,
    kContainsKey,
    kILike,
  };
  Op op = Op::kTrue;
  std::vector<Expression> children;
  Selector selector;
  std::vector<Literal> literals;
};

inline constexpr size_t kMaxFilterBytes = 32 << 20;
inline constexpr size_t kMaxFilterTerms = 1'000'000;  // Operators and literals together.
inline constexpr int kMaxFilterDepth = 500;

// Blank text is kTrue. A syntax error is INVALID_ARGUMENT and shows its position.
absl::StatusOr<Expression> ParseExpression(std::string_view text);

absl::StatusOr<Selector> ParseSelector(std::string_view text);
absl::StatusOr<Literal> ParseLiteral(std::string_view text);

// Text that parses back to an expression of the same meaning, or with `negated` the opposite one.
std::string ToString(const Expression& expression, bool negated = false);
std::string ToString(const Selector& selector);
std::string ToString(const Literal& literal);

}  // namespace saiplan::cql
