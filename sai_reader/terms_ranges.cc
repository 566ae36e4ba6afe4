#include "sai_reader/terms_ranges.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/checkpoint.h"
#include "cql/comparable.h"
#include "cql/intervals.h"
#include "cql/number.h"
#include "cql/parts.h"
#include "cql/scalar.h"
#include "cql/text.h"

namespace saiplan::sai {
namespace {

using cql::Bound;
using cql::Interval;
using cql::Kind;
using cql::Type;

constexpr size_t kVarintBody = 16;
constexpr size_t kDecimalWidth = 24;

bool IsInvertedWhenDescending(const Type& type) {
  return !type.IsNested() && type.kind != Kind::kBigint && type.kind != Kind::kVarint &&
         type.kind != Kind::kDecimal && type.kind != Kind::kInet;
}

// The size, signed as the value is, and then its first 16 bytes.
std::string VarintTerm(std::string_view value) {
  const auto size = static_cast<uint32_t>(value.size());
  return BigBytes((cql::IsNegative(value) ? 0 - size : size) ^ 0x80000000) +
         cql::PadVarint(value.substr(0, kVarintBody), kVarintBody);
}

// A term before it is inverted and padded.
std::string AscendingTerm(const Type& type, std::string_view value) {
  std::string term;
  if (type.kind == Kind::kVarint) {
    term = VarintTerm(value);
  } else if (type.kind == Kind::kInet) {
    term.append(value.size() == 4 ? cql::kIpv4Prefix : "").append(value);
  } else if (type.kind == Kind::kBigint) {
    term.assign(value)[0] ^= '\x80';
  } else if (type.IsNested()) {
    cql::AppendEscaped(value, term);
  } else {
    cql::AppendComparable(type, value, term);
  }
  return term;
}

// Gathers ranges of ascending terms, and turns them into the index's own.
class ProbeBuilder {
 public:
  ProbeBuilder(const Type& type, bool descending)
      : type_(type), inverted_(descending && IsInvertedWhenDescending(type)) {}

  Probe probe;

  void AddTerms(Interval terms) {
    Checkpoint();
    auto& [low, high] = terms;
    if (inverted_) std::swap(low, high);
    TermRange range;
    if (low) range.low = Finish(std::move(*low), !low->inclusive);
    if (high) range.high = Finish(std::move(*high), high->inclusive);
    probe.ranges.push_back(std::move(range));
  }

  void AddValues(Interval values) {
    if (values.low) values.low->value = AscendingTerm(type_, values.low->value);
    if (values.high) values.high->value = AscendingTerm(type_, values.high->value);
    AddTerms(std::move(values));
  }

 private:
  std::string Finish(Bound&& bound, bool after) const {
    if (inverted_) Invert(bound.value);
    if (const size_t width = TreeWidth(type_)) bound.value.resize(width);
    if (after) bound.value += '\0';
    return std::move(bound.value);
  }

  const Type& type_;
  const bool inverted_;
};

// NaN is the greatest value, but by its sign bit its terms lie beyond either infinity.
void AddFloating(const Type& type, Interval interval, ProbeBuilder& out) {
  const auto bytes = [&](double number) {
    if (type.kind == Kind::kDouble) return BigBytes(std::bit_cast<uint64_t>(number));
    return BigBytes(std::bit_cast<uint32_t>(static_cast<float>(number)));
  };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (cql::Contains(type, {&interval, 1}, bytes(std::numeric_limits<double>::quiet_NaN()))) {
    out.AddValues({Bound{bytes(kInfinity), false}, std::nullopt});
    out.AddValues({std::nullopt, Bound{bytes(-kInfinity), false}});
  }
  auto& [low, high] = interval;
  if (low && std::isnan(cql::LoadFloating(low->value))) return;
  if (!low) low = Bound{bytes(-kInfinity)};
  if (!high || std::isnan(cql::LoadFloating(high->value))) high = Bound{bytes(kInfinity)};
  if (cql::LoadFloating(low->value) == 0) low->value = bytes(low->inclusive ? -0.0 : 0.0);
  if (cql::LoadFloating(high->value) == 0) high->value = bytes(high->inclusive ? 0.0 : -0.0);
  out.AddValues(std::move(interval));
}

// A bound stays exclusive only if no value inside it shares its term.
void AddLossy(const Type& type, Interval interval, ProbeBuilder& out) {
  for (std::optional<Bound>* end : {&interval.low, &interval.high}) {
    if (!*end) continue;
    Bound& bound = **end;
    if (type.kind == Kind::kVarint) {
      bound.value = std::string(cql::TrimVarint(bound.value));
      bound.inclusive |= bound.value.size() > kVarintBody;
    } else if (type.kind == Kind::kDecimal) {
      bound.inclusive |= AscendingTerm(type, bound.value).size() > kDecimalWidth;
    } else if (end == &interval.low) {
      bound.inclusive |= bound.value.size() == 4;
    } else {
      bound.inclusive |= bound.value.starts_with(cql::kIpv4Prefix);
    }
  }
  out.AddValues(std::move(interval));
}

// A varint that a client sent with redundant leading bytes sorts among the values of that size.
void AddPaddedVarints(const Interval& interval, ProbeBuilder& out) {
  constexpr size_t kLargestListed = 64;
  for (const bool negative : {false, true}) {
    const std::string nearest(1, negative ? '\xFF' : '\0');
    const std::optional<Bound>& inner = negative ? interval.high : interval.low;
    const std::optional<Bound>& outer = negative ? interval.low : interval.high;
    if (outer && cql::IsNegative(outer->value) != negative) continue;
    const bool has_inner = inner && cql::IsNegative(inner->value) == negative;
    const std::string_view from = has_inner ? cql::TrimVarint(inner->value) : nearest;
    for (size_t size = from.size() + 1; size <= kLargestListed; ++size) {
      std::string farthest(size - 1, negative ? '\0' : '\xFF');
      farthest[0] = negative ? '\x80' : '\x7F';
      const bool has_outer = outer && cql::TrimVarint(outer->value).size() < size;
      const bool is_lossy = size > kVarintBody;
      Interval padded{
          Bound{cql::PadVarint(from, size), is_lossy || !has_inner || inner->inclusive},
          Bound{cql::PadVarint(has_outer ? cql::TrimVarint(outer->value) : farthest, size),
                is_lossy || !has_outer || outer->inclusive}};
      if (negative) std::swap(padded.low, padded.high);
      out.AddValues(std::move(padded));
    }
    Interval larger{Bound{cql::PadVarint(nearest, kLargestListed + 1)}, std::nullopt};
    if (negative) std::swap(larger.low, larger.high);
    out.AddValues(std::move(larger));
  }
}

Interval Prefixed(std::string prefix) {
  std::string after = cql::AfterPrefix(prefix);
  if (after.empty()) return {Bound{std::move(prefix)}, std::nullopt};
  return {Bound{std::move(prefix)}, Bound{std::move(after), false}};
}

// Whether an equal value can have more or fewer bytes.
bool HasOtherSizes(const Type& type, std::string_view value) {
  if (value.empty()) return false;
  if (!type.IsNested()) return type.kind == Kind::kVarint || type.kind == Kind::kDecimal;
  bool ends_in_null = false;
  for (cql::PartReader parts(type, value); parts.Next();) {
    ends_in_null = !parts.value();
    if (parts.value() && HasOtherSizes(parts.type(), *parts.value())) return true;
  }
  return ends_in_null;
}

// Frozen values are indexed by their bytes. An equal value has the bytes of `whole` up to some
// part, and then spells that part otherwise; each such part adds the bytes that start that way.
// False once a range has been added that covers every later part too.
bool AddOtherSpellings(const Type& type, std::string_view value, std::string_view whole,
                       ProbeBuilder& out) {
  size_t end = value.data() - whole.data();  // Of the last part that was read.
  if (!type.HasFields() && type.kind != Kind::kVector) end += 4;
  for (cql::PartReader parts(type, value); parts.Next();) {
    std::string before(whole.substr(0, end));
    if (!parts.value()) {
      if (end > 0) out.AddValues(cql::PointAt(before));  // Last nulls may be left out.
      end += 4;
      continue;
    }
    const std::string_view part = parts.value().value_or("");
    const size_t start = part.data() - whole.data();
    end = start + part.size();
    if (cql::HasOneSpelling(parts.type(), part)) continue;
    const Kind kind = parts.type().kind;
    if (kind == Kind::kVarint && cql::TrimVarint(part) == part) {
      Interval longer = Prefixed(std::move(before));
      longer.low = Bound{cql::AfterPrefix(whole.substr(0, start))};
      longer.low->value.append(start - longer.low->value.size(), '\0');
      // Only padded varints are wanted, but a longer one of any value falls in between.
      out.AddValues(std::move(longer));
      out.probe.may_match_oversized = true;
      continue;
    }
    if (HasOtherSizes(parts.type(), part)) {
      out.AddValues(Prefixed(std::move(before)));
      out.probe.may_match_oversized = true;
      return false;
    }
    before = whole.substr(0, start);
    if (parts.type().IsNested()) {
      if (!AddOtherSpellings(parts.type(), part, whole, out)) return false;
    } else if (kind == Kind::kBoolean) {
      out.AddValues({Bound{before + (part[0] == 1 ? '\2' : '\1')}, Prefixed(before).high});
    } else if (cql::LoadFloating(part) == 0) {
      before.append(part)[start] ^= '\x80';
      out.AddValues(Prefixed(std::move(before)));
    } else {
      for (const char nan : {'\x7F', '\xFF'}) out.AddValues(Prefixed(before + nan));
    }
  }
  return true;
}

// Bytes tell nothing of order, so a range is every term but those of the values that it skips.
void AddFrozen(const Type& type, std::span<const Interval> intervals, ProbeBuilder& out) {
  const auto is_range = [&](const Interval& interval) { return !cql::PointOf(type, interval); };
  if (std::ranges::none_of(intervals, is_range)) {
    for (const Interval& interval : intervals) {
      const std::string_view value = cql::PointOf(type, interval).value_or("");
      out.AddValues(cql::PointAt(value));
      out.probe.may_match_oversized |= value.size() > kAlwaysIndexedSize;
      if (value.size() > kAlwaysIndexedSize && !cql::HasOneSpelling(type, value)) {
        out.AddValues({});  // Listing the spellings would cost the square of the size.
      } else if (!cql::HasOneSpelling(type, value)) {
        AddOtherSpellings(type, value, value, out);
      }
    }
    return;
  }
  std::vector<Interval> skipped = cql::Complement(intervals);
  std::erase_if(skipped, is_range);
  for (Interval& bytes : cql::Complement(cql::Unite(*cql::NativeType(Kind::kBlob), skipped))) {
    out.AddValues(std::move(bytes));
  }
  out.probe.may_match_oversized = true;
}

void AddText(const Type& type, bool descending, std::span<const Interval> intervals,
             ProbeBuilder& out) {
  for (Interval interval : intervals) {
    const cql::Value point = cql::PointOf(type, interval);
    out.probe.may_match_oversized |= !point || point->size() > kAlwaysIndexedSize;
    if (!interval.low) interval.low = Bound{""};
    if (descending && !point) {
      // The term of "a" is a prefix of that of "a\0", so inverting them does not swap their order.
      const std::string least = TermOf(type, true, interval.low->value);
      out.probe.ranges.push_back({least + '\0', PrefixRange(least).high});
      if (const size_t zero = interval.high ? interval.high->value.find('\0') : std::string::npos;
          zero != std::string::npos) {
        interval.high = Bound{interval.high->value.substr(0, zero)};
      }
    }
    out.AddValues(std::move(interval));
  }
  if (!cql::Contains(type, intervals, "")) return;
  // From 5.0.4 its term is empty. A descending column gives it none.
  out.probe.ranges.push_back({"", std::string(1, '\0')});
  out.probe.may_match_unindexed_empty = descending;
}

}  // namespace

size_t TreeWidth(const Type& type) {
  if (type.IsText() || type.IsNested() || type.kind == Kind::kBoolean) return 0;
  if (type.kind == Kind::kVarint) return 4 + kVarintBody;
  if (type.kind == Kind::kDecimal) return kDecimalWidth;
  return type.StoredSize() > 0 ? type.StoredSize() : 16;
}

std::string TermOf(const Type& type, bool descending, std::string_view value) {
  std::string term = AscendingTerm(type, value);
  if (descending && IsInvertedWhenDescending(type)) Invert(term);
  if (const size_t width = TreeWidth(type)) term.resize(width);
  return term;
}

std::optional<std::string> ValueOfTerm(const Type& type, bool descending, std::string_view term) {
  if (TreeWidth(type) != 0 && term.size() != TreeWidth(type)) return std::nullopt;
  if (term.empty()) return type.IsText() ? std::optional("") : std::nullopt;
  std::string bytes(term);
  if (descending && IsInvertedWhenDescending(type)) Invert(bytes);
  if (type.IsText() || type.IsNested()) {
    std::string value;
    if (!cql::UnescapeBytes(bytes, value) || cql::IsVoid(type, value)) return std::nullopt;
    return value;
  }
  if (type.ScalarSize() > 0) bytes.resize(type.ScalarSize());
  switch (type.kind) {
    case Kind::kDecimal:  // The scale is lost.
      return std::nullopt;
    case Kind::kInet:
      return bytes.starts_with(cql::kIpv4Prefix) ? std::nullopt : std::optional(bytes);
    case Kind::kVarint: {
      const int64_t size = std::abs(LoadBig<uint32_t>(bytes.data()) - int64_t{0x80000000});
      if (size == 0 || std::cmp_greater(size, kVarintBody)) return std::nullopt;
      return bytes.substr(bytes.size() - size);
    }
    case Kind::kUuid:
    case Kind::kTimeuuid: {
      const auto key = LoadBig<uint64_t>(bytes.data());
      const uint64_t high =
          key >> 60 == 1 ? key << 32 | (key >> 16 & 0xFFFF0000) | key >> 48
                         : (key << 4 & ~uint64_t{0xFFFF}) | (key >> 60) << 12 | (key & 0xFFF);
      const uint64_t flips = type.kind == Kind::kUuid ? 0 : 0x8080808080808080;
      return BigBytes(high).append(BigBytes(LoadBig<uint64_t>(&bytes[8]) ^ flips));
    }
    case Kind::kBoolean:
    case Kind::kDate:
    case Kind::kTime:
      return bytes;
    case Kind::kFloat:
    case Kind::kDouble:
      if (!cql::IsNegative(bytes)) {
        Invert(bytes);
        return bytes;
      }
      [[fallthrough]];
    default:
      bytes[0] ^= '\x80';
      return bytes;
  }
}

Probe ProbeIntervals(const Type& type, bool descending, std::span<const Interval> intervals) {
  ProbeBuilder out(type, descending);
  if (type.IsText()) {
    AddText(type, descending, intervals, out);
  } else if (type.IsNested()) {
    AddFrozen(type, intervals, out);
  } else if (type.kind == Kind::kBoolean) {
    for (const std::string& value : {std::string(1, '\0'), std::string(1, '\1')}) {
      if (cql::Contains(type, intervals, value)) out.AddValues(cql::PointAt(value));
    }
  } else {
    for (const Interval& interval : intervals) {
      if (type.IsFloating()) {
        AddFloating(type, interval, out);
      } else if (type.ScalarSize() < 0) {
        AddLossy(type, interval, out);
      } else {
        out.AddValues(interval);
      }
    }
  }
  if (type.kind == Kind::kVarint) {
    constexpr size_t kMostToList = 64;
    if (intervals.size() > kMostToList) {
      AddPaddedVarints({intervals.front().low, intervals.back().high}, out);
    } else {
      for (const Interval& interval : intervals) AddPaddedVarints(interval, out);
    }
  }
  out.probe.ranges = Unite(std::move(out.probe.ranges));
  return std::move(out.probe);
}

TermRange PrefixRange(std::string prefix) {
  std::string after = cql::AfterPrefix(prefix);
  return {std::move(prefix), after.empty() ? std::nullopt : std::optional(std::move(after))};
}

}  // namespace saiplan::sai
