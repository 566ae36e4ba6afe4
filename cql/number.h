#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Integers and decimals of any size. Varints are big-endian two's complement, and never empty.
namespace saiplan::cql {

// -1, 0 or 1.
template <typename T>
int Order(T a, T b) {
  return (a > b) - (a < b);
}

// digits x 10^-scale. No operation expands the scale, so 1e2000000000 costs no more than 1.
struct Decimal {
  bool negative = false;
  std::string digits;  // No leading zero, so none at all for zero.
  int64_t scale = 0;

  // Reads [+-]digits[.digits][e[+-]digits].
  static std::optional<Decimal> Parse(std::string_view text);
  static Decimal OfVarint(std::string_view varint);
  static Decimal OfStored(std::string_view decimal);  // Takes at least 5 bytes.

  // How many digits stand before the point; not positive below 1.
  int64_t Magnitude() const { return static_cast<int64_t>(digits.size()) - scale; }
  bool IsWhole() const;
  std::string UnscaledVarint() const;
  std::string FloorVarint() const;        // Costs as much as Magnitude() is large.
  void AppendTo(std::string& out) const;  // As Java's BigDecimal prints it.
};

inline bool IsNegative(std::string_view varint) { return static_cast<int8_t>(varint[0]) < 0; }
std::string_view TrimVarint(std::string_view varint);         // Drops redundant leading bytes.
std::string PadVarint(std::string_view varint, size_t size);  // `size` is no less than its own.

// A varint of at most 8 bytes, which is also the form of tinyint, smallint, int and bigint.
inline int64_t SmallVarint(std::string_view varint) {
  uint64_t value = IsNegative(varint) ? ~uint64_t{0} : 0;
  for (const char byte : varint) value = value << 8 | static_cast<uint8_t>(byte);
  return static_cast<int64_t>(value);
}

int CompareVarints(std::string_view a, std::string_view b);
int CompareStoredDecimals(std::string_view a, std::string_view b);  // At least 5 bytes each.

// As Float.toString and Double.toString print them up to Java 18, at times with a spare digit.
void AppendJavaFloat(float value, std::string& out);
void AppendJavaFloat(double value, std::string& out);

}  // namespace saiplan::cql
