#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "cql/filter.h"

// Sets of values as sorted, disjoint intervals in the order of CompareSql.
namespace saiplan::cql {

// Takes any intervals, in any order, also empty ones.
std::vector<Interval> Unite(const Type& type, std::span<const Interval> intervals);
std::vector<Interval> Complement(std::span<const Interval> intervals);
bool Contains(const Type& type, std::span<const Interval> intervals, std::string_view value);

inline Interval PointAt(std::string_view value) {
  return {Bound{std::string(value)}, Bound{std::string(value)}};
}

// The only value that the interval holds, if both its bounds name it.
Value PointOf(const Type& type, const Interval& interval);

}  // namespace saiplan::cql
