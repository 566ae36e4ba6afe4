#pragma once

#include <algorithm>
#include <cstdint>
#include <ranges>

namespace saiplan {

// The first index from `begin` that is not passed, or `end`. Those that are passed come first. It
// costs the logarithm of the distance, so a series of ascending searches is cheap.
template <typename IsPassed>
uint64_t Gallop(uint64_t begin, uint64_t end, IsPassed is_passed) {
  if (begin >= end) return begin;
  uint64_t step = 1;
  for (; begin + step <= end && is_passed(begin + step - 1); step *= 2) begin += step;
  const auto rest = std::views::iota(begin, std::min(begin + step - 1, end));
  return begin + (std::ranges::partition_point(rest, is_passed) - rest.begin());
}

}  // namespace saiplan
