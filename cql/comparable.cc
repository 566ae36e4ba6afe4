#include "cql/comparable.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "cql/number.h"
#include "cql/parts.h"
#include "cql/scalar.h"

namespace saiplan::cql {
namespace {

constexpr char kNullPart = 0x3E;
constexpr char kEmptyPart = 0x3F;
constexpr char kNextPart = 0x40;
constexpr char kEmptyReversedPart = 0x41;
constexpr char kMoreZeros = '\xFE';
constexpr char kEndOfZeros = '\xFF';

void InvertFrom(size_t start, std::string& out) {
  for (size_t i = start; i < out.size(); ++i) out[i] = static_cast<char>(~out[i]);
}

void AppendLowBytes(uint64_t value, int count, std::string& out) {
  while (count-- > 0) out += static_cast<char>(value >> (8 * count));
}

// Leading ones count the bytes. A negative number is the inverse of its complement's form.
void AppendVariableLength(int64_t value, std::string& out) {
  const size_t start = out.size();
  const auto bits = static_cast<uint64_t>(value < 0 ? ~value : value);
  const int size = static_cast<int>(std::bit_width(bits | 1)) / 7 + 1;
  if (size > 8) {
    out += '\xFF';
    AppendBig(bits | uint64_t{1} << 63, out);
  } else {
    AppendLowBytes(bits | ~uint64_t{0} << (7 * size), size, out);
  }
  if (value < 0) InvertFrom(start, out);
}

void AppendVarint(std::string_view value, std::string& out) {
  constexpr size_t kLongForm = 7;
  value = TrimVarint(value);
  const bool negative = IsNegative(value);
  const bool has_sign_byte = value.size() > 1 && value[0] == (negative ? '\xFF' : '\0');
  const std::string_view body = value.substr(has_sign_byte ? 1 : 0);
  if (body.size() < kLongForm) return AppendVariableLength(SmallVarint(value), out);
  const size_t start = out.size();
  const uint64_t extra = body.size() - kLongForm;
  const int size = static_cast<int>(std::bit_width(extra | 1) - 1) / 7 + 1;
  out += '\xFF';
  AppendLowBytes(extra | ~uint64_t{0} << (7 * size + 1), size, out);
  if (negative) InvertFrom(start, out);
  out += body;
}

// A sign and exponent, then base-100 digits of which only the first is signed.
void AppendDecimal(const Decimal& number, std::string& out) {
  if (number.digits.empty()) return out.push_back('\x80');
  const int64_t exponent = (number.Magnitude() + 1) >> 1;
  const int64_t signed_exponent = number.negative ? -exponent : exponent;
  const int size =
      static_cast<int>(std::bit_width(static_cast<uint64_t>(std::abs(exponent))) + 7) / 8;
  out += static_cast<char>((number.negative ? 0x40 : 0xC0) + (signed_exponent < 0 ? -size : size));
  AppendLowBytes(signed_exponent, size, out);
  std::string digits = number.Magnitude() % 2 == 0 ? number.digits : "0" + number.digits;
  digits.resize(digits.find_last_not_of('0') + 1);
  if (digits.size() % 2 != 0) digits += '0';
  for (size_t i = 0; i < digits.size(); i += 2) {
    int pair = (digits[i] - '0') * 10 + (digits[i + 1] - '0');
    if (number.negative) pair = (i == 0 ? 0 : 100) - pair - (i + 2 < digits.size() ? 1 : 0);
    out += static_cast<char>(pair + 0x80);
  }
  out += '\0';
}

bool AppendNested(const Type& type, std::string_view value, std::string& out) {
  const size_t start = out.size();
  size_t end = start;
  PartReader parts(type, value);
  while (parts.Next()) {
    out += kNextPart;
    if (!parts.value() || !AppendComparable(parts.type(), *parts.value(), out)) {
      out.back() = kNullPart;
    }
    if (parts.value() || !type.HasFields()) end = out.size();  // Last null fields are dropped.
  }
  out.resize(parts.ok() ? end : start);
  if (parts.ok()) out += static_cast<char>(kExactClustering);
  return parts.ok();
}

}  // namespace

void AppendEscaped(std::string_view bytes, std::string& out) {
  while (true) {
    const size_t run = std::min(bytes.find('\0'), bytes.size());
    out.append(bytes.substr(0, run)).push_back('\0');
    if (run == bytes.size()) return;
    const size_t after = bytes.find_first_not_of('\0', run);
    if (after == std::string_view::npos) {
      out.append(bytes.size() - run, kMoreZeros);
      return;
    }
    out.append(after - run - 1, kMoreZeros).push_back(kEndOfZeros);
    bytes.remove_prefix(after);
  }
}

bool UnescapeBytes(std::string_view escaped, std::string& out) {
  while (true) {
    const size_t run = escaped.find('\0');
    if (run == std::string_view::npos) return false;
    const size_t after = std::min(escaped.find_first_not_of(kMoreZeros, run + 1), escaped.size());
    out.append(escaped.substr(0, run)).append(after - run - 1, '\0');
    if (after == escaped.size()) return true;
    if (escaped[after] != kEndOfZeros) return false;
    out += '\0';
    escaped.remove_prefix(after + 1);
  }
}

bool AppendComparable(const Type& type, std::string_view value, std::string& out) {
  if (type.IsText() || type.kind == Kind::kBlob || type.kind == Kind::kInet ||
      type.kind == Kind::kDuration) {
    AppendEscaped(value, out);
    return true;
  }
  if (value.empty() || !IsWellSized(type, value)) return false;
  const size_t start = out.size();
  switch (type.kind) {
    case Kind::kBoolean:
      out += static_cast<char>(value[0] != 0);
      return true;
    case Kind::kFloat:
    case Kind::kDouble:
      if (IsNegative(value)) {
        InvertFrom(start, out.append(value));
        return true;
      }
      [[fallthrough]];
    case Kind::kTinyint:
    case Kind::kSmallint:
    case Kind::kInt:
    case Kind::kTimestamp:
      out.append(value)[start] ^= '\x80';
      return true;
    case Kind::kDate:
    case Kind::kTime:
      out += value;
      return true;
    case Kind::kBigint:
      AppendVariableLength(LoadBig<int64_t>(value.data()), out);
      return true;
    case Kind::kVarint:
      AppendVarint(value, out);
      return true;
    case Kind::kDecimal:
      AppendDecimal(Decimal::OfStored(value), out);
      return true;
    case Kind::kUuid:
    case Kind::kTimeuuid: {
      const auto [high, low] = UuidSortKey(type.kind, value);
      AppendBig(high, out);
      AppendBig(low, out);
      return true;
    }
    default:
      return type.IsNested() && AppendNested(type, value, out);
  }
}

void AppendComparableClustering(std::span<const MarshalType> types, std::span<const Value> values,
                                uint8_t terminator, std::string& out) {
  for (size_t i = 0; i < values.size() && i < types.size(); ++i) {
    const Value& value = values[i];
    out += value ? kNextPart : kNullPart;
    if (!value) continue;
    const size_t start = out.size();
    if (!AppendComparable(*types[i].type, *value, out)) {
      out.back() = types[i].reversed ? kEmptyReversedPart : kEmptyPart;
    } else if (types[i].reversed) {
      InvertFrom(start, out);
    }
  }
  out += static_cast<char>(terminator);
}

}  // namespace saiplan::cql
