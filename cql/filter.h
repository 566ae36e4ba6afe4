#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cql/expression.h"
#include "cql/schema.h"
#include "cql/value.h"

// A filter bound to a schema. It has no NOT above its leaves, so SQL's "unknown" acts as false.
namespace saiplan::cql {

struct Bound {
  std::string value;
  bool inclusive = true;
};

// Values between two bounds, in the order of CompareSql. A missing bound is open.
struct Interval {
  std::optional<Bound> low;
  std::optional<Bound> high;
};

// What a predicate or an output column reads from a row.
struct Operand {
  enum class Source : uint8_t {
    kColumn,
    kToken,
    kWritetime,  // Of a column with many cells, the latest.
    kTtl,
    kLower,
    kWritetimes,  // A list, with an element for each cell or field.
    kTtls,
    kPart,
  };
  // From a user type to one of its fields, or from a map to a key's value.
  struct Step {
    TypePtr from;
    size_t field = 0;
    std::string key;
  };

  // What `path` leads to within a value of the column.
  Value FindPart(std::string_view whole) const;

  Source source = Source::kColumn;
  int column = 0;          // Unused for kToken.
  TypePtr type;            // Of what it gives.
  std::string name;        // The column's bare name, or as in "writetime(age)".
  std::vector<Step> path;  // For kPart.

  // What a CAST asks of an output column.
  bool as_text = false;
  std::optional<int> decimal_scale;
};

struct Predicate {
  enum class Test : uint8_t {
    kIn,        // The value lies in `intervals`: every comparison, IN, BETWEEN, IS NOT NULL.
    kIsNull,    //
    kLike,      // The value matches `pattern`; `intervals` hold at least every value that passes.
    kContains,  // An element of a list or set, or a value of a map, lies in `intervals`.
    kContainsKey,  // A key of a map lies in `intervals`.
    kMapValueIn,   // The map holds `map_key`, and its value lies in `intervals`.
  };
  Operand operand;
  Test test = Test::kIn;
  bool negated = false;             // For kLike, kContains and kContainsKey. Null still fails.
  TypePtr value_type;               // Of the bounds of `intervals`.
  std::vector<Interval> intervals;  // Sorted and disjoint.
  std::string pattern;
  std::string map_key;
  std::string text;  // For people; cut short when long.

  // For values of `integer_size` bytes, `intervals` again as closed ranges. See Prepare.
  size_t integer_size = 0;
  std::vector<std::pair<int64_t, int64_t>> integer_ranges;

  // Sets those two. Bind calls it; call it again after changing `intervals`.
  void Prepare();

  // Whether a row passes, given its operand. A void value must be passed as null.
  bool Matches(Value value) const;
};

inline constexpr size_t kMaxPredicates = 10'000;  // After those on one column under OR are joined.

struct Filter {
  enum class Op : uint8_t { kTrue, kFalse, kAnd, kOr, kLeaf };
  Op op = Op::kTrue;
  std::vector<Filter> children;
  Predicate predicate;
};

// Looks up columns, types literals, pushes NOT to the leaves and flattens. A literal between two
// values of its column's type moves to the bound that keeps the meaning.
absl::StatusOr<Filter> Bind(const Expression& expression, const Schema& schema);

// For m[key], gives the map. An unknown column's error suggests the nearest.
absl::StatusOr<Operand> BindSelector(const Selector& selector, const Schema& schema);

// Reads an output column: a name (exact, else as a CQL identifier), a part or function of one, or a
// CAST of those.
absl::StatusOr<Operand> ParseOperand(std::string_view text, const Schema& schema);

// Reads one CQL literal as a value of `type`.
absl::StatusOr<std::string> ParseValue(const Type& type, std::string_view literal);

}  // namespace saiplan::cql
