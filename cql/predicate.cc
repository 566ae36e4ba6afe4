#include <algorithm>
#include <limits>

#include "cql/filter.h"
#include "cql/intervals.h"
#include "cql/parts.h"
#include "cql/text.h"

namespace saiplan::cql {
namespace {

int64_t LoadInteger(std::string_view value) {
  switch (value.size()) {
    case 1:
      return LoadBig<int8_t>(value.data());
    case 2:
      return LoadBig<int16_t>(value.data());
    case 4:
      return LoadBig<int32_t>(value.data());
    default:
      return LoadBig<int64_t>(value.data());
  }
}

bool Holds(const Predicate& predicate, std::string_view value) {
  if (predicate.integer_size == 0 || value.size() != predicate.integer_size) {
    return Contains(*predicate.value_type, predicate.intervals, value);
  }
  const int64_t number = LoadInteger(value);
  const auto found = std::ranges::partition_point(
      predicate.integer_ranges, [number](const auto& range) { return range.second < number; });
  return found != predicate.integer_ranges.end() && found->first <= number;
}

bool IsNull(const PartReader& parts) {
  return !parts.value() || IsVoid(parts.type(), *parts.value());
}

// As in SQL, a null element leaves it unknown whether something else is absent.
bool MatchesElements(const Predicate& predicate, std::string_view collection) {
  const Type& type = *predicate.operand.type;
  const bool wants_keys = predicate.test == Predicate::Test::kContainsKey;
  bool has_null = false;
  PartReader parts(type, collection);
  while (parts.Next()) {
    if (type.kind == Kind::kMap && (parts.index() % 2 == 0) != wants_keys) continue;
    if (IsNull(parts)) {
      has_null = true;
    } else if (Holds(predicate, parts.value().value_or(""))) {
      return !predicate.negated;
    }
  }
  return predicate.negated && !has_null;
}

bool MatchesMapValue(const Predicate& predicate, std::string_view map) {
  PartReader parts(*predicate.operand.type, map);
  while (parts.Next()) {
    const bool is_wanted = !IsNull(parts) && CompareSql(parts.type(), parts.value().value_or(""),
                                                        predicate.map_key) == 0;
    if (parts.Next() && is_wanted && !IsNull(parts) &&
        Holds(predicate, parts.value().value_or(""))) {
      return true;
    }
  }
  return false;
}

}  // namespace

void Predicate::Prepare() {
  using Limits = std::numeric_limits<int64_t>;
  integer_size = 0;
  integer_ranges.clear();
  if (value_type == nullptr) return;
  const Kind kind = value_type->kind;
  if ((kind < Kind::kTinyint || kind > Kind::kBigint) && kind != Kind::kTimestamp) return;
  integer_size = value_type->ScalarSize();
  for (const auto& [low, high] : intervals) {
    int64_t least = low ? LoadInteger(low->value) : Limits::min();
    int64_t most = high ? LoadInteger(high->value) : Limits::max();
    if (low && !low->inclusive && __builtin_add_overflow(least, 1, &least)) continue;
    if (high && !high->inclusive && __builtin_sub_overflow(most, 1, &most)) continue;
    if (least <= most) integer_ranges.emplace_back(least, most);
  }
}

bool Predicate::Matches(Value value) const {
  if (!value) return test == Test::kIsNull;
  switch (test) {
    case Test::kIn:
      return Holds(*this, *value);
    case Test::kLike:
      return MatchesLike(pattern, *value) != negated;
    case Test::kContains:
    case Test::kContainsKey:
      return MatchesElements(*this, *value);
    case Test::kMapValueIn:
      return MatchesMapValue(*this, *value);
    default:
      return false;
  }
}

}  // namespace saiplan::cql
