#include "cql/value.h"

#include <cmath>

#include "cql/number.h"
#include "cql/parts.h"
#include "cql/scalar.h"

namespace saiplan::cql {
namespace {

// Void and malformed values sort first, among themselves by their bytes.
int CompareIllSized(bool a_ok, bool b_ok, std::string_view a, std::string_view b) {
  return a_ok == b_ok ? a.compare(b) : Order(a_ok, b_ok);
}

template <typename Compare>
int CompareSized(size_t size, std::string_view a, std::string_view b, Compare compare) {
  if (a.size() == size && b.size() == size) [[likely]]
    return compare();
  return CompareIllSized(a.size() == size, b.size() == size, a, b);
}

template <typename T>
int CompareIntegers(std::string_view a, std::string_view b) {
  return CompareSized(sizeof(T), a, b,
                      [&] { return Order(LoadBig<T>(a.data()), LoadBig<T>(b.data())); });
}

int CompareFloating(double a, double b, bool zeros_equal) {
  if (std::isnan(a) || std::isnan(b)) return Order(std::isnan(a), std::isnan(b));
  if (a != b || zeros_equal) return Order(a, b);
  return Order(std::signbit(b), std::signbit(a));
}

int CompareAddresses(std::string_view a, std::string_view b) {
  if (a.size() == b.size()) return a.compare(b);
  const bool a_is_v4 = a.size() == 4;
  const std::string_view v4 = a_is_v4 ? a : b;
  const std::string_view v6 = a_is_v4 ? b : a;
  int order = kIpv4Prefix.compare(v6.substr(0, kIpv4Prefix.size()));
  if (order == 0) order = v4.compare(v6.substr(kIpv4Prefix.size()));
  return (order > 0) == a_is_v4 ? 1 : -1;
}

template <bool kSql>
int Compare(const Type& type, std::string_view a, std::string_view b);

template <bool kSql>
int CompareNested(const Type& type, std::string_view a, std::string_view b) {
  if (a.empty() || b.empty()) return Order(!a.empty(), !b.empty());
  PartReader left(type, a);
  PartReader right(type, b);
  while (true) {
    const bool has_left = left.Next();
    const bool has_right = right.Next();
    if (!has_left || !has_right) return Order(has_left, has_right);
    const int order = left.value() && right.value()
                          ? Compare<kSql>(left.type(), *left.value(), *right.value())
                          : Order(left.value().has_value(), right.value().has_value());
    if (order != 0) return order;
  }
}

// Each part has a length before it, and a signed byte after it.
int CompareComposites(const Type& type, std::string_view a, std::string_view b) {
  ByteReader left(a);
  ByteReader right(b);
  for (size_t i = 0; i < type.elements.size() && !left.empty() && !right.empty(); ++i) {
    const int order =
        Compare<false>(*type.elements[i], left.ShortPrefixed(), right.ShortPrefixed());
    if (order != 0) return (order > 0) != type.descending_parts[i] ? 1 : -1;
    if (const int ends = Order(left.Big<int8_t>(), right.Big<int8_t>()); ends != 0) return ends;
  }
  return left.rest().compare(right.rest());
}

[[gnu::noinline]] int CompareLegacy(const Type& type, std::string_view a, std::string_view b) {
  if (type.legacy == Legacy::kComposite) return CompareComposites(type, a, b);
  if (type.legacy != Legacy::kLexicalUuid) return a.compare(b);
  const auto halves = [](std::string_view uuid) {
    return std::pair(LoadBig<int64_t>(uuid.data()), LoadBig<int64_t>(uuid.data() + 8));
  };
  return CompareSized(16, a, b, [&] { return Order(halves(a), halves(b)); });
}

template <bool kSql>
int Compare(const Type& type, std::string_view a, std::string_view b) {
  if (!kSql && type.legacy != Legacy::kNone) [[unlikely]]
    return CompareLegacy(type, a, b);
  switch (type.kind) {
    case Kind::kBoolean:
      return CompareSized(1, a, b, [&] { return Order(a[0] != 0, b[0] != 0); });
    case Kind::kTinyint:
      return CompareIntegers<int8_t>(a, b);
    case Kind::kSmallint:
      return CompareIntegers<int16_t>(a, b);
    case Kind::kInt:
      return CompareIntegers<int32_t>(a, b);
    case Kind::kBigint:
    case Kind::kTimestamp:
    case Kind::kCounter:
      return CompareIntegers<int64_t>(a, b);
    case Kind::kFloat:
    case Kind::kDouble:
      return CompareSized(type.kind == Kind::kFloat ? 4 : 8, a, b,
                          [&] { return CompareFloating(LoadFloating(a), LoadFloating(b), kSql); });
    case Kind::kUuid:
    case Kind::kTimeuuid:
      return CompareSized(
          16, a, b, [&] { return Order(UuidSortKey(type.kind, a), UuidSortKey(type.kind, b)); });
    case Kind::kInet:
      if (!kSql) return a.compare(b);
      [[fallthrough]];
    case Kind::kVarint:
    case Kind::kDecimal:
      if (!IsWellSized(type, a) || !IsWellSized(type, b)) {
        return CompareIllSized(IsWellSized(type, a), IsWellSized(type, b), a, b);
      }
      if (type.kind == Kind::kInet) return CompareAddresses(a, b);
      return type.kind == Kind::kVarint ? CompareVarints(a, b) : CompareStoredDecimals(a, b);
    default:
      return type.IsNested() ? CompareNested<kSql>(type, a, b) : a.compare(b);
  }
}

}  // namespace

int CompareStored(const Type& type, std::string_view a, std::string_view b) {
  return Compare<false>(type, a, b);
}

int CompareSql(const Type& type, std::string_view a, std::string_view b) {
  return Compare<true>(type, a, b);
}

bool HasOneSpelling(const Type& type, std::string_view value) {
  if (value.empty()) return true;
  if (!IsWellSized(type, value)) return false;
  switch (type.kind) {
    case Kind::kVarint:
    case Kind::kDecimal:
      return false;
    case Kind::kBoolean:
      return value[0] == 0;  // Any other byte is true.
    case Kind::kFloat:
    case Kind::kDouble:
      return LoadFloating(value) != 0 && !std::isnan(LoadFloating(value));
    default:
      if (!type.IsNested()) return true;
  }
  PartReader parts(type, value);
  bool ends_in_null = false;  // Which a writer may leave out.
  while (parts.Next()) {
    ends_in_null = !parts.value();
    if (parts.value() && !HasOneSpelling(parts.type(), *parts.value())) return false;
  }
  return parts.ok() && !ends_in_null;
}

bool SplitValue(const Type& type, std::string_view value, std::vector<Value>& parts) {
  parts.clear();
  if (!type.IsNested()) return false;
  PartReader reader(type, value);
  while (reader.Next()) parts.push_back(reader.value());
  return reader.ok();
}

bool SplitPartitionKey(std::string_view key, size_t count, std::vector<std::string_view>& parts) {
  parts.clear();
  if (count == 1) {
    parts.push_back(key);
    return true;
  }
  ByteReader reader(key);
  while (parts.size() < count && reader.ok()) {
    parts.push_back(reader.ShortPrefixed());
    reader.Skip(1);
  }
  return reader.ok() && reader.empty();
}

std::string JoinPartitionKey(std::span<const std::string_view> parts) {
  if (parts.size() == 1) return std::string(parts[0]);
  std::string key;
  for (const std::string_view part : parts) {
    AppendBig(static_cast<uint16_t>(part.size()), key);
    key.append(part).push_back('\0');
  }
  return key;
}

}  // namespace saiplan::cql
