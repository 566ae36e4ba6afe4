#include "cql/number.h"

#include <gmpxx.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/bytes.h"
#include "base/checkpoint.h"

namespace saiplan::cql {
namespace {

// The varint of digits, of -digits, or with `one_less` of -digits - 1.
std::string ToVarint(const std::string& digits, bool negative, bool one_less) {
  Checkpoint(digits.size());
  mpz_class number(digits.empty() ? "0" : digits.c_str(), 10);
  if (negative && !one_less) --number;  // -n is the inverse of n - 1.
  std::string bytes(1 + (mpz_sizeinbase(number.get_mpz_t(), 2) + 7) / 8, '\0');
  mpz_export(bytes.data() + 1, nullptr, 1, 1, 1, 0, number.get_mpz_t());
  if (negative) Invert(bytes);
  return std::string(TrimVarint(bytes));
}

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

std::string_view Significant(std::string_view digits) {
  return digits.substr(0, digits.find_last_not_of('0') + 1);
}

}  // namespace

std::optional<Decimal> Decimal::Parse(std::string_view text) {
  Decimal number;
  number.negative = absl::ConsumePrefix(&text, "-");
  if (!number.negative) absl::ConsumePrefix(&text, "+");
  number.digits = TakeDigits(text);
  if (absl::ConsumePrefix(&text, ".")) {
    const std::string_view fraction = TakeDigits(text);
    number.digits += fraction;
    number.scale = static_cast<int64_t>(fraction.size());
  }
  if (number.digits.empty()) return std::nullopt;
  if (!text.empty()) {
    int64_t exponent = 0;
    if (absl::ascii_tolower(text[0]) != 'e' || !absl::SimpleAtoi(text.substr(1), &exponent)) {
      return std::nullopt;
    }
    constexpr int64_t kBeyondAnyType = int64_t{1} << 40;
    number.scale -= std::clamp(exponent, -kBeyondAnyType, kBeyondAnyType);
  }
  number.digits.erase(0, number.digits.find_first_not_of('0'));
  if (number.digits.empty()) number.negative = false;
  return number;
}

Decimal Decimal::OfVarint(std::string_view varint) {
  varint = TrimVarint(varint);
  Decimal number{IsNegative(varint)};
  if (varint.size() <= 8) {
    const auto bits = static_cast<uint64_t>(SmallVarint(varint));
    if (bits != 0) number.digits = absl::StrCat(number.negative ? 0 - bits : bits);
    return number;
  }
  std::string bytes(varint);
  if (number.negative) Invert(bytes);
  Checkpoint(bytes.size());
  mpz_class magnitude;
  mpz_import(magnitude.get_mpz_t(), bytes.size(), 1, 1, 1, 0, bytes.data());
  if (number.negative) ++magnitude;
  number.digits = magnitude.get_str();
  return number;
}

Decimal Decimal::OfStored(std::string_view decimal) {
  Decimal number = OfVarint(decimal.substr(4));
  number.scale = LoadBig<int32_t>(decimal.data());
  return number;
}

bool Decimal::IsWhole() const {
  return digits.empty() || static_cast<int64_t>(Significant(digits).size()) <= Magnitude();
}

std::string Decimal::UnscaledVarint() const { return ToVarint(digits, negative, false); }

std::string Decimal::FloorVarint() const {
  std::string whole = digits;
  if (!digits.empty()) whole.resize(std::max<int64_t>(Magnitude(), 0), '0');
  return ToVarint(whole, negative, !IsWhole());
}

void Decimal::AppendTo(std::string& out) const {
  const std::string_view text = digits.empty() ? std::string_view("0") : digits;
  const int64_t point = static_cast<int64_t>(text.size()) - scale;
  if (negative) out += '-';
  if (scale == 0) {
    out += text;
  } else if (scale < 0 || point < -5) {
    absl::StrAppend(&out, text.substr(0, 1), text.size() > 1 ? "." : "", text.substr(1),
                    point > 0 ? "E+" : "E", point - 1);
  } else if (point > 0) {
    absl::StrAppend(&out, text.substr(0, point), ".", text.substr(point));
  } else {
    out.append("0.").append(-point, '0').append(text);
  }
}

std::string_view TrimVarint(std::string_view varint) {
  while (varint.size() > 1 && varint[0] == (IsNegative(varint.substr(1)) ? '\xFF' : '\0')) {
    varint.remove_prefix(1);
  }
  return varint;
}

std::string PadVarint(std::string_view varint, size_t size) {
  return std::string(size - varint.size(), IsNegative(varint) ? '\xFF' : '\0').append(varint);
}

int CompareVarints(std::string_view a, std::string_view b) {
  if (IsNegative(a) != IsNegative(b)) return IsNegative(a) ? -1 : 1;
  a = TrimVarint(a);
  b = TrimVarint(b);
  if (a.size() == b.size()) return a.compare(b);
  return (a.size() < b.size()) == IsNegative(a) ? 1 : -1;
}

int CompareStoredDecimals(std::string_view a, std::string_view b) {
  const int64_t shift = int64_t{LoadBig<int32_t>(a.data())} - LoadBig<int32_t>(b.data());
  if (shift == 0) return CompareVarints(a.substr(4), b.substr(4));
  if (a.size() <= 12 && b.size() <= 12 && std::abs(shift) <= 18) {
    __int128_t left = SmallVarint(a.substr(4));
    __int128_t right = SmallVarint(b.substr(4));
    for (int64_t i = 0; i < std::abs(shift); ++i) (shift > 0 ? right : left) *= 10;
    return Order(left, right);
  }
  const Decimal left = Decimal::OfStored(a);
  const Decimal right = Decimal::OfStored(b);
  const auto sign = [](const Decimal& n) { return n.negative ? -1 : int{!n.digits.empty()}; };
  if (sign(left) != sign(right)) return sign(left) - sign(right);
  int order = Order(left.Magnitude(), right.Magnitude());
  if (order == 0) order = Order(Significant(left.digits), Significant(right.digits));
  return sign(left) * order;
}

}  // namespace saiplan::cql
