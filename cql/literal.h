#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "cql/expression.h"
#include "cql/type.h"

namespace saiplan::cql {

// Where a literal lies among the values of a type.
struct Placement {
  enum class Fit : uint8_t {
    kExact,
    kJustAbove,  // Between `value` and the next, as 6.5 is for an int.
    kBelowAll,
    kAboveAll,
  };
  std::string value;
  Fit fit = Fit::kExact;
};

// Takes any literal but NULL. The error names the type.
absl::StatusOr<Placement> Place(const Literal& literal, const Type& type);

// As Place, for a count of microseconds that may also be written as a timestamp.
absl::StatusOr<Placement> PlaceWritetime(const Literal& literal);

// The least or greatest timeuuid of a timestamp's millisecond.
absl::StatusOr<Literal> TimeuuidBound(const Literal& time, bool is_max);

// As Place, but the literal must be a value of the type.
absl::StatusOr<std::string> ExactValue(const Literal& literal, const Type& type);

}  // namespace saiplan::cql
