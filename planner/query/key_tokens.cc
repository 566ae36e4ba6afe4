#include "planner/query/key_tokens.h"

#include <algorithm>
#include <string>

#include "base/checkpoint.h"
#include "cql/intervals.h"
#include "cql/value.h"

namespace saiplan::planner {
namespace {

using Spellings = std::vector<std::string>;

// Whether equal values always have equal bytes. Not so for 128 and 128.0, a padded varint, or a
// tuple with and without its trailing nulls.
bool HasOneSpelling(const cql::Type& type) {
  using enum cql::Kind;
  return !type.Holds({kBoolean, kVarint, kDecimal, kFloat, kDouble, kTuple, kUdt, kDuration});
}

// Appends all bytes that compare equal to `value`. False if there are too many to list.
bool AppendSpellings(const cql::Type& type, std::string_view value, Spellings& out) {
  out.emplace_back(value);
  if (type.kind == cql::Kind::kBoolean) {
    for (int byte = 2; byte < 256 && value == "\1"; ++byte) out.emplace_back(1, byte);
    return true;
  }
  if (!type.IsFloating()) return HasOneSpelling(type);
  std::string negated(value);
  negated[0] = static_cast<char>(negated[0] ^ 0x80);
  if (cql::CompareSql(type, value, negated) != 0) return true;
  // Only a zero and a NaN equal their negation.
  out.push_back(negated);
  return value.back() == 0 && value[1] == 0;
}

// Recursion is safe: the binder limits a filter's depth.
std::optional<Spellings> ValuesOf(const cql::Filter& filter, int column) {
  Spellings values;
  if (filter.op == cql::Filter::Op::kLeaf) {
    const cql::Predicate& predicate = filter.predicate;
    if (predicate.test != cql::Predicate::Test::kIn || predicate.operand.column != column ||
        predicate.operand.source != cql::Operand::Source::kColumn) {
      return std::nullopt;
    }
    for (const cql::Interval& interval : predicate.intervals) {
      const cql::Value point = cql::PointOf(*predicate.value_type, interval);
      if (!point || !AppendSpellings(*predicate.value_type, *point, values)) return std::nullopt;
    }
    return values;
  }
  if (filter.op == cql::Filter::Op::kAnd) {
    std::optional<Spellings> common;
    for (const cql::Filter& child : filter.children) {
      std::optional<Spellings> own = ValuesOf(child, column);
      if (!own) continue;
      if (common) {
        const auto less = Checkpointed(std::less());
        std::ranges::sort(*common, less);
        std::erase_if(*own,
                      [&](const auto& v) { return !std::ranges::binary_search(*common, v, less); });
      }
      common = std::move(own);
    }
    return common;
  }
  if (filter.op != cql::Filter::Op::kOr) return std::nullopt;
  for (const cql::Filter& child : filter.children) {
    std::optional<Spellings> own = ValuesOf(child, column);
    if (!own) return std::nullopt;
    Checkpoint(own->size());
    std::ranges::move(*own, std::back_inserter(values));
  }
  return values;
}

}  // namespace

std::optional<std::vector<cql::Token>> TokensOfKeys(const cql::Filter& filter,
                                                    const cql::Schema& schema, size_t& keys_left) {
  std::vector<Spellings> columns;
  size_t keys = 1;
  for (int column = 0; column < schema.partition_key_size; ++column) {
    std::optional<Spellings> values = ValuesOf(filter, column);
    if (!values) return std::nullopt;
    keys *= values->size();
    if (keys > keys_left) return std::nullopt;
    columns.push_back(*std::move(values));
  }
  keys_left -= keys;
  std::vector<cql::Token> tokens;
  std::vector<std::string_view> parts(columns.size());
  for (size_t key = 0; key < keys; ++key) {
    for (size_t column = 0, rest = key; column < columns.size(); rest /= columns[column++].size()) {
      parts[column] = columns[column][rest % columns[column].size()];
    }
    const std::string joined = cql::JoinPartitionKey(parts);
    Checkpoint(StepsFor(joined.size()));
    const cql::Token token = cql::TokenOf(joined);
    if (token != cql::kMinToken) tokens.push_back(token);  // Only the empty key, which no row has.
  }
  std::ranges::sort(tokens, Checkpointed(std::less()));
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  return tokens;
}

}  // namespace saiplan::planner
