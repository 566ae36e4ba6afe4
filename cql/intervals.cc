#include "cql/intervals.h"

#include <algorithm>

#include "base/checkpoint.h"

namespace saiplan::cql {
namespace {

// A place between two values: an end of the order, or just before or after a bound's value.
struct Cut {
  const std::optional<Bound>& bound;
  bool is_high;
};

Cut Low(const Interval& interval) { return {interval.low, false}; }
Cut High(const Interval& interval) { return {interval.high, true}; }

bool Precedes(const Type& type, Cut a, Cut b) {
  Checkpoint();
  const auto end = [](Cut cut) { return cut.bound ? 0 : cut.is_high ? 1 : -1; };
  if (!a.bound || !b.bound) return end(a) < end(b);
  const int order = CompareSql(type, a.bound->value, b.bound->value);
  if (order != 0) return order < 0;
  return a.bound->inclusive != a.is_high && b.bound->inclusive == b.is_high;
}

}  // namespace

// Copies, so that both lists lie in memory in their order. Millions of scattered values are slow
// to search, and to free.
std::vector<Interval> Unite(const Type& type, std::span<const Interval> intervals) {
  std::vector<const Interval*> sorted;
  for (const Interval& interval : intervals) {
    if (Precedes(type, Low(interval), High(interval))) sorted.push_back(&interval);
  }
  std::ranges::sort(sorted, [&](auto* a, auto* b) { return Precedes(type, Low(*a), Low(*b)); });
  std::vector<Interval> united;
  united.reserve(sorted.size());
  for (const Interval* interval : sorted) {
    if (united.empty() || Precedes(type, High(united.back()), Low(*interval))) {
      united.push_back(*interval);
    } else if (Precedes(type, High(united.back()), High(*interval))) {
      united.back().high = interval->high;
    }
  }
  return united;
}

std::vector<Interval> Complement(std::span<const Interval> intervals) {
  const auto flip = [](const Bound& bound) { return Bound{bound.value, !bound.inclusive}; };
  std::vector<Interval> gaps;
  std::optional<Bound> low;
  for (const Interval& interval : intervals) {
    Checkpoint();
    if (interval.low) gaps.push_back({low, flip(*interval.low)});
    if (!interval.high) return gaps;
    low = flip(*interval.high);
  }
  gaps.push_back({low, std::nullopt});
  return gaps;
}

bool Contains(const Type& type, std::span<const Interval> intervals, std::string_view value) {
  const auto found = std::ranges::partition_point(intervals, [&](const Interval& interval) {
    const std::optional<Bound>& high = interval.high;
    return high && CompareSql(type, high->value, value) < (high->inclusive ? 0 : 1);
  });
  if (found == intervals.end()) return false;
  const std::optional<Bound>& low = found->low;
  return !low || CompareSql(type, low->value, value) < (low->inclusive ? 1 : 0);
}

Value PointOf(const Type& type, const Interval& interval) {
  Checkpoint();
  const auto& [low, high] = interval;
  if (!low || !high || CompareSql(type, low->value, high->value) != 0) return std::nullopt;
  return low->value;
}

}  // namespace saiplan::cql
