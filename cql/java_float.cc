// Cassandra 5 runs on Java 11 or 17, which print floating point by Steele and White's free-format
// method, and not always with the fewest digits: the float 123456792 is 1.23456792E8, and 2e23 is
// 1.9999999999999998E23. No library prints the same, and SELECT JSON must be matched.

#include <gmpxx.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "cql/number.h"

namespace saiplan::cql {
namespace {

// 0.text x 10^point
struct Digits {
  char text[24] = {};
  int size = 0;
  int point = 0;

  void RoundUp() {
    while (size > 0 && text[size - 1] == '9') --size;
    if (size > 0) {
      ++text[size - 1];
    } else {
      text[size++] = '1';
      ++point;
    }
  }
};

// factor x 5^fives x 2^twos
struct Product {
  uint64_t factor;
  int fives;
  int twos;

  // Java's estimate, which decides the width that it computes in.
  int Bits() const {
    return twos + (fives == 0 ? 0 : fives < 27 ? fives * 2322 / 1000 + 1 : fives * 3);
  }
};

// The value is rest / unit, and any number within margin / unit of it reads back as the value.
template <typename Word>
class WordFraction {
 public:
  WordFraction(Product rest, Product unit, Product margin)
      : rest_(Expand(rest)), unit_(Expand(unit)), margin_(Expand(margin)) {}

  int NextDigit() {
    const auto digit = static_cast<int>(rest_ / unit_);
    rest_ = (rest_ - digit * unit_) * 10;
    margin_ *= 10;
    return digit;
  }
  // Java's 32-bit and 64-bit sums wrap, and are strict where its wide ones are not.
  bool CanRoundDown() const { return Signed(margin_) <= 0 || rest_ < margin_; }
  bool CanRoundUp() const {
    if constexpr (sizeof(Word) > 8) return rest_ + margin_ >= unit_ * 10;
    return Signed(margin_) <= 0 || Signed(rest_ + margin_) > Signed(unit_ * 10);
  }
  int CompareToHalf() const { return (rest_ > unit_ * 5) - (rest_ < unit_ * 5); }

 private:
  static auto Signed(Word word) {
    if constexpr (sizeof(Word) > 8) {
      return word;
    } else {
      return static_cast<std::make_signed_t<Word>>(word);
    }
  }
  static Word Expand(Product product) {
    auto word = static_cast<Word>(product.factor);
    for (int i = 0; i < product.fives; ++i) word *= 5;
    return word << product.twos;
  }

  Word rest_;
  Word unit_;
  Word margin_;
};

class BigFraction {
 public:
  BigFraction(Product rest, Product unit, Product margin)
      : rest_(Expand(rest)), unit_(Expand(unit)), margin_(Expand(margin)) {}

  int NextDigit() {
    mpz_tdiv_qr(scratch_.get_mpz_t(), rest_.get_mpz_t(), rest_.get_mpz_t(), unit_.get_mpz_t());
    rest_ *= 10;
    margin_ *= 10;
    return static_cast<int>(scratch_.get_ui());
  }
  bool CanRoundDown() const { return rest_ < margin_; }
  bool CanRoundUp() { return (scratch_ = rest_ + margin_) >= ten_units_; }
  int CompareToHalf() const { return cmp(rest_, unit_ * 5); }

 private:
  static mpz_class Expand(Product product) {
    mpz_class fives;
    mpz_ui_pow_ui(fives.get_mpz_t(), 5, product.fives);
    return fives * product.factor << product.twos;
  }

  mpz_class rest_, unit_, margin_, scratch_;
  mpz_class ten_units_ = unit_ * 10;
};

template <typename Fraction>
Digits Generate(Fraction fraction, int point) {
  Digits digits{.point = point};
  bool down = false;
  bool up = false;
  for (bool first = true; !down && !up; first = false) {
    const int digit = fraction.NextDigit();
    down = fraction.CanRoundDown();
    up = fraction.CanRoundUp();
    if (first && digit == 0 && !up) {
      --digits.point;
    } else {
      digits.text[digits.size++] = static_cast<char>('0' + digit);
    }
    if (first && (digits.point < -2 || digits.point > 8)) down = up = false;
  }
  if (up && down) {
    const int order = fraction.CompareToHalf();
    up = order > 0 || (order == 0 && digits.text[digits.size - 1] % 2 != 0);
  }
  if (up) digits.RoundUp();
  return digits;
}

// A whole number keeps every digit but those below a quarter of its spacing.
Digits WholeDigits(uint64_t number, int spare_bits) {
  Digits digits;
  uint64_t divisor = 1;
  for (; spare_bits > 0 && divisor * 10 <= uint64_t{1} << spare_bits; divisor *= 10) ++digits.point;
  const absl::AlphaNum text((number + divisor / 2) / divisor);
  digits.point += static_cast<int>(text.size());
  digits.size = static_cast<int>(text.Piece().find_last_not_of('0') + 1);
  text.Piece().copy(digits.text, digits.size);
  return digits;
}

template <typename Float>
Digits DigitsOf(Float value) {
  using Limits = std::numeric_limits<Float>;
  int width = 0;  // The value is below 2^width.
  const double fraction = std::frexp(static_cast<double>(value), &width);
  const int precision = Limits::digits - std::max(0, Limits::min_exponent - width);
  auto odd = static_cast<uint64_t>(fraction * 0x1p53);
  odd >>= std::countr_zero(odd);
  const int odd_bits = std::bit_width(odd);
  const int twos = width - odd_bits;
  if (twos >= 0 && width <= 63) return WholeDigits(odd << twos, width - precision - 2);

  const auto tens = static_cast<int>(std::floor((2 * fraction - 1.5) * 0.289529654 + 0.176091259 +
                                                (width - 1) * 0.301029995663981));
  Product rest{odd, std::max(0, -tens), twos - tens};
  Product unit{1, std::max(0, tens), 0};
  Product margin{1, rest.fives, width - precision - (odd == 1 ? 2 : 1) - tens};
  const int least = std::min({rest.twos, unit.twos, margin.twos});
  for (Product* product : {&rest, &unit, &margin}) product->twos -= least;
  const int bits =
      std::max(odd_bits + rest.Bits(), Product{1, unit.fives + 1, unit.twos + 1}.Bits());
  if (bits < 32) return Generate(WordFraction<uint32_t>(rest, unit, margin), tens + 1);
  if (bits < 64) return Generate(WordFraction<uint64_t>(rest, unit, margin), tens + 1);
  if (bits < 120) return Generate(WordFraction<__uint128_t>(rest, unit, margin), tens + 1);
  return Generate(BigFraction(rest, unit, margin), tens + 1);
}

template <typename Float>
void Append(Float value, std::string& out) {
  if (std::isnan(value)) return absl::StrAppend(&out, "NaN");
  if (std::signbit(value)) out += '-';
  if (std::isinf(value)) return absl::StrAppend(&out, "Infinity");
  if (value == 0) return absl::StrAppend(&out, "0.0");
  const Digits digits = DigitsOf(std::abs(value));
  const std::string_view text(digits.text, digits.size);
  if (digits.point < -2 || digits.point > 7) {
    absl::StrAppend(&out, text.substr(0, 1), ".", digits.size > 1 ? text.substr(1) : "0", "E",
                    digits.point - 1);
  } else if (digits.point <= 0) {
    out.append("0.").append(-digits.point, '0').append(text);
  } else if (digits.point < digits.size) {
    absl::StrAppend(&out, text.substr(0, digits.point), ".", text.substr(digits.point));
  } else {
    out.append(text).append(digits.point - digits.size, '0').append(".0");
  }
}

}  // namespace

void AppendJavaFloat(float value, std::string& out) { Append(value, out); }
void AppendJavaFloat(double value, std::string& out) { Append(value, out); }

}  // namespace saiplan::cql
