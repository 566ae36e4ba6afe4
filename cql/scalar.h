#pragma once

#include <bit>
#include <cstdint>
#include <string_view>
#include <utility>

#include "base/bytes.h"
#include "cql/type.h"

// Reads scalars whose size has been checked.
namespace saiplan::cql {

// Whether a scalar can have this many bytes. Void values are not well sized.
inline bool IsWellSized(const Type& type, std::string_view value) {
  switch (type.kind) {
    case Kind::kVarint:
      return !value.empty();
    case Kind::kDecimal:
      return value.size() > 4;
    case Kind::kInet:
      return value.size() == 4 || value.size() == 16;
    case Kind::kCounter:
      return value.size() == 8;
    default:
      return type.ScalarSize() < 0 || std::cmp_equal(value.size(), type.ScalarSize());
  }
}

// A float or a double, by its size.
inline double LoadFloating(std::string_view value) {
  if (value.size() == 4) return std::bit_cast<float>(LoadBig<uint32_t>(value.data()));
  return std::bit_cast<double>(LoadBig<uint64_t>(value.data()));
}

// Two words whose unsigned order is that of a uuid or timeuuid.
inline std::pair<uint64_t, uint64_t> UuidSortKey(Kind kind, std::string_view value) {
  const auto high = LoadBig<uint64_t>(value.data());
  const auto low = LoadBig<uint64_t>(value.data() + 8);
  const uint64_t version = high >> 12 & 0xF;
  const uint64_t by_time = high << 48 | (high << 16 & 0xFFFF00000000) | high >> 32;
  if (kind == Kind::kTimeuuid) return {by_time, low ^ 0x8080808080808080};
  if (version == 1) return {by_time, low};
  return {version << 60 | (high >> 4 & 0x0FFFFFFFFFFFF000) | (high & 0xFFF), low};
}

// What stands before an IPv4 address in its IPv6 form.
inline constexpr std::string_view kIpv4Prefix("\0\0\0\0\0\0\0\0\0\0\xFF\xFF", 12);

}  // namespace saiplan::cql
