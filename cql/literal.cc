#include "cql/literal.h"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/checkpoint.h"
#include "base/status.h"
#include "cql/format.h"
#include "cql/lexer.h"
#include "cql/number.h"
#include "cql/parts.h"
#include "cql/scalar.h"
#include "cql/temporal.h"
#include "cql/text.h"

namespace saiplan::cql {
namespace {

using Fit = Placement::Fit;
using Form = Literal::Form;

constexpr size_t kMaxDigits = 100'000;
constexpr int64_t kMaxImpliedZeros = 1000;

// The functions here fail with a reason or with no message; Place says of what.
absl::Status Mismatch() { return Invalid(""); }

bool IsFinite(const Literal& number) {
  return number.text != "NaN" && !number.text.ends_with("Infinity");
}

absl::StatusOr<Decimal> ReadNumber(const Literal& literal) {
  if (literal.text.size() > kMaxDigits) return Invalid("the limit is ", kMaxDigits, " digits");
  std::optional<Decimal> number = Decimal::Parse(literal.text);
  if (!number) return Mismatch();
  return *std::move(number);
}

// NaN is greater than every number.
Placement Beyond(bool negative) { return {"", negative ? Fit::kBelowAll : Fit::kAboveAll}; }

// A `size` of -1 is a varint's.
absl::StatusOr<Placement> PlaceInteger(const Literal& literal, int size) {
  if (literal.form != Form::kNumber) return Mismatch();
  if (!IsFinite(literal)) return Beyond(literal.text.starts_with('-'));
  ASSIGN_OR_RETURN(const Decimal number, ReadNumber(literal));
  if (!number.digits.empty()) {
    if (size > 0 && number.Magnitude() > 20) return Beyond(number.negative);
    if (number.scale < -kMaxImpliedZeros) {
      return Invalid("the limit of the exponent is ", kMaxImpliedZeros);
    }
  }
  std::string floor = number.FloorVarint();
  if (size > 0 && std::cmp_greater(floor.size(), size)) return Beyond(number.negative);
  return Placement{size > 0 ? PadVarint(floor, size) : std::move(floor),
                   number.IsWhole() ? Fit::kExact : Fit::kJustAbove};
}

absl::StatusOr<Placement> PlaceDecimal(const Literal& literal) {
  if (literal.form != Form::kNumber) return Mismatch();
  if (!IsFinite(literal)) return Beyond(literal.text.starts_with('-'));
  ASSIGN_OR_RETURN(const Decimal number, ReadNumber(literal));
  if (!std::in_range<int32_t>(number.scale)) return Invalid("its exponent is too large");
  return Placement{BigBytes(static_cast<int32_t>(number.scale)) + number.UnscaledVarint()};
}

template <typename Float, typename Bits>
absl::StatusOr<Placement> PlaceFloating(const Literal& literal) {
  if (literal.form != Form::kNumber && (literal.form != Form::kString || IsFinite(literal))) {
    return Mismatch();
  }
  if (IsFinite(literal)) RETURN_IF_ERROR(ReadNumber(literal).status());
  Float number = 0;
  if constexpr (sizeof(Float) == 4) {
    if (!absl::SimpleAtof(literal.text, &number)) return Mismatch();
  } else if (!absl::SimpleAtod(literal.text, &number)) {
    return Mismatch();
  }
  return Placement{BigBytes(std::bit_cast<Bits>(number))};
}

// Counts `unit` nanoseconds since 1970 in a T, which holds them plus `offset`.
template <typename T>
absl::StatusOr<Placement> PlaceInstant(const Literal& literal, int64_t unit, int64_t offset = 0) {
  absl::int128 nanos = 0;
  if (literal.form == Form::kString) {
    ASSIGN_OR_RETURN(nanos, ParseEpochNanos(literal.text));
  } else if (int64_t count = 0;
             (literal.form == Form::kDateDays || literal.form == Form::kTimeMicros) &&
             absl::SimpleAtoi(literal.text, &count)) {
    nanos = absl::int128(count) * (literal.form == Form::kDateDays ? kNanosPerDay : 1000);
  } else {
    return Mismatch();
  }
  const absl::int128 floor = nanos / unit - (nanos % unit < 0 ? 1 : 0) + offset;
  if (floor < std::numeric_limits<T>::min()) return Beyond(true);
  if (floor > std::numeric_limits<T>::max()) return Beyond(false);
  return Placement{BigBytes(static_cast<T>(floor)),
                   nanos % unit == 0 ? Fit::kExact : Fit::kJustAbove};
}

// CQL reads digits, quoted or not, as the stored count.
absl::StatusOr<Placement> PlaceTemporal(const Literal& literal, Kind kind) {
  const std::string_view text = absl::StripAsciiWhitespace(literal.text);
  int64_t count = 0;
  const bool is_quoted = literal.form == Form::kString;
  const bool is_count = (is_quoted || literal.form == Form::kNumber ||
                         (literal.form == Form::kTimeNanos && kind == Kind::kTime)) &&
                        absl::SimpleAtoi(text, &count);
  if (kind == Kind::kTime) {
    if (!is_count && !is_quoted) return Mismatch();
    if (!is_count) {
      ASSIGN_OR_RETURN(count, ParseTimeOfDay(text));
    }
    if (count < 0 || count >= kNanosPerDay) return Invalid("there is no such time of day");
    return Placement{BigBytes(count)};
  }
  const bool is_date = kind == Kind::kDate;
  if (is_count && (is_quoted || is_date) && count >= 1000 &&
      (text.size() == 4 || (text.size() == 8 && ParseEpochNanos(text).ok()))) {
    return Invalid("it is ambiguous, since CQL reads digits as a count of ",
                   is_date ? "days" : "milliseconds", "; write it as '2024-01-31'");
  }
  if (!is_date) {
    if (is_count || literal.form == Form::kNumber)
      return PlaceInteger({Form::kNumber, std::string(text)}, 8);
    return PlaceInstant<int64_t>(literal, 1'000'000);
  }
  if (!is_count) return PlaceInstant<uint32_t>(literal, kNanosPerDay, int64_t{1} << 31);
  if (!std::in_range<uint32_t>(count)) return Invalid("write it as '2024-01-31'");
  return Placement{BigBytes(static_cast<uint32_t>(count))};
}

absl::StatusOr<Placement> PlaceUuid(const Literal& literal, Kind kind) {
  Placement placement;
  if ((literal.form != Form::kUuid && literal.form != Form::kString) || !IsUuid(literal.text) ||
      !absl::HexStringToBytes(absl::StrReplaceAll(literal.text, {{"-", ""}}), &placement.value)) {
    return Mismatch();
  }
  if (kind == Kind::kTimeuuid && literal.text[14] != '1') return Invalid("its version is not 1");
  return placement;
}

absl::StatusOr<Placement> PlaceAddress(const Literal& literal) {
  if (literal.form == Form::kBlob && (literal.text.size() == 4 || literal.text.size() == 16)) {
    return Placement{literal.text};
  }
  const bool is_v6 = absl::StrContains(literal.text, ':');
  std::string bytes(is_v6 ? 16 : 4, '\0');
  if (literal.form != Form::kString || absl::StrContains(literal.text, '\0') ||
      inet_pton(is_v6 ? AF_INET6 : AF_INET, literal.text.c_str(), bytes.data()) != 1) {
    return Mismatch();
  }
  return Placement{bytes.starts_with(kIpv4Prefix) ? bytes.substr(kIpv4Prefix.size()) : bytes};
}

void AppendVInt(uint64_t value, std::string& out) {
  const int extra = std::min(static_cast<int>(std::bit_width(value | 1) - 1) / 7, 8);
  out += static_cast<char>(~(0xFF >> extra) | (extra < 8 ? value >> (8 * extra) : 0));
  for (int i = extra; i-- > 0;) out += static_cast<char>(value >> (8 * i));
}

absl::StatusOr<Placement> PlaceDuration(const Literal& literal) {
  if (literal.form != Form::kDuration && literal.form != Form::kString) return Mismatch();
  ASSIGN_OR_RETURN(const Duration duration, ParseDuration(literal.text));
  Placement placement;
  for (const int64_t part : {duration.months, duration.days, duration.nanos}) {
    AppendVInt(static_cast<uint64_t>(part) << 1 ^ static_cast<uint64_t>(part >> 63),
               placement.value);
  }
  return placement;
}

// The literals of a nested value's parts, in the order of SplitValue. Null for a null field.
absl::StatusOr<std::vector<const Literal*>> ListParts(const Literal& literal, const Type& type) {
  const std::vector<Literal>& elements = literal.elements;
  const Form form = literal.form;
  std::vector<const Literal*> parts;
  const bool is_paired = (form == Form::kMap || form == Form::kUdt) && elements.size() % 2 == 0;
  if (type.kind == Kind::kUdt && (is_paired || (form == Form::kSet && elements.empty()))) {
    parts.resize(type.elements.size());
    for (size_t i = 0; i < elements.size(); i += 2) {
      const auto field = std::ranges::find(type.field_names, elements[i].text);
      if (field == type.field_names.end()) {
        return Invalid("it has no field ", Excerpt(QuoteIdentifier(elements[i].text)));
      }
      parts[field - type.field_names.begin()] = &elements[i + 1];
    }
    return parts;
  }
  for (const Literal& element : elements) parts.push_back(&element);
  bool fits = form == Form::kList;
  if (type.HasFields()) {
    fits = form == Form::kTuple && parts.size() <= type.elements.size();
    parts.resize(type.elements.size());
  } else if (type.kind == Kind::kMap) {
    fits = (form == Form::kMap && is_paired) || (form == Form::kSet && parts.empty());
  } else if (type.kind == Kind::kSet) {
    fits = form == Form::kSet || form == Form::kList || (is_paired && parts.empty());
  }
  if (!fits) return Mismatch();
  if (type.kind == Kind::kVector && std::cmp_not_equal(parts.size(), type.dimensions)) {
    return Invalid("it has ", parts.size(), " elements");
  }
  return parts;
}

absl::StatusOr<Placement> PlaceNested(const Literal& literal, const Type& type) {
  ASSIGN_OR_RETURN(const std::vector<const Literal*> parts, ListParts(literal, type));
  struct Item {
    std::string key;
    std::string bytes;
  };
  std::vector<Item> items;
  for (size_t i = 0; i < parts.size(); ++i) {
    const bool starts_item = type.kind != Kind::kMap || i % 2 == 0;
    Item& item = starts_item ? items.emplace_back() : items.back();
    if (type.HasFields() && (parts[i] == nullptr || parts[i]->form == Form::kNull)) {
      AppendBig(int32_t{-1}, item.bytes);
      continue;
    }
    ASSIGN_OR_RETURN(std::string value, ExactValue(*parts[i], PartType(type, i)));
    if (type.kind != Kind::kVector) {
      AppendBig(static_cast<int32_t>(value.size()), item.bytes);
    } else if (type.StoredSize() < 0) {
      AppendVInt(value.size(), item.bytes);
    }
    item.bytes += value;
    if (starts_item) item.key = std::move(value);
  }
  if (type.kind == Kind::kSet || type.kind == Kind::kMap) {
    const auto order = [&](const Item& a, const Item& b) {
      Checkpoint();
      return CompareStored(*type.elements[0], a.key, b.key);
    };
    if (type.kind == Kind::kMap) std::ranges::reverse(items);  // A key's last value wins.
    std::ranges::stable_sort(items, [&](auto& a, auto& b) { return order(a, b) < 0; });
    const auto repeats =
        std::ranges::unique(items, [&](auto& a, auto& b) { return order(a, b) == 0; });
    items.erase(repeats.begin(), repeats.end());
  }
  Placement placement;
  if (!type.HasFields() && type.kind != Kind::kVector) {
    AppendBig(static_cast<int32_t>(items.size()), placement.value);
  }
  for (const Item& item : items) placement.value += item.bytes;
  return placement;
}

absl::StatusOr<Placement> PlaceUnexplained(const Literal& literal, const Type& type) {
  switch (type.kind) {
    case Kind::kAscii:
    case Kind::kText:
      if (literal.form != Form::kString) return Invalid("text takes single quotes");
      if (!IsUtf8(literal.text)) return Invalid("it is not UTF-8");
      return Placement{literal.text};
    case Kind::kBlob:
    case Kind::kEmpty:
      if (literal.form != Form::kBlob) return Invalid("write it as 0xCAFE");
      return Placement{literal.text};
    case Kind::kBoolean:
      if (literal.form != Form::kBoolean || (literal.text != "true" && literal.text != "false")) {
        return Invalid("write true or false");
      }
      return Placement{std::string(1, literal.text == "true" ? '\1' : '\0')};
    case Kind::kTinyint:
    case Kind::kSmallint:
    case Kind::kInt:
    case Kind::kBigint:
    case Kind::kVarint:
      return PlaceInteger(literal, type.ScalarSize());
    case Kind::kCounter:
      return PlaceInteger(literal, 8);
    case Kind::kDecimal:
      return PlaceDecimal(literal);
    case Kind::kFloat:
      return PlaceFloating<float, uint32_t>(literal);
    case Kind::kDouble:
      return PlaceFloating<double, uint64_t>(literal);
    case Kind::kDate:
    case Kind::kTime:
    case Kind::kTimestamp:
      return PlaceTemporal(literal, type.kind);
    case Kind::kUuid:
    case Kind::kTimeuuid:
      return PlaceUuid(literal, type.kind);
    case Kind::kInet:
      return PlaceAddress(literal);
    case Kind::kDuration:
      return PlaceDuration(literal);
    default:
      return PlaceNested(literal, type);
  }
}

absl::Status NotA(const Literal& literal, std::string_view type, std::string_view reason) {
  return Invalid(Excerpt(ToString(literal)), " is not a valid ", Excerpt(type, 200),
                 reason.empty() ? "" : ": ", reason);
}

}  // namespace

absl::StatusOr<Placement> Place(const Literal& literal, const Type& type) {
  Checkpoint(StepsFor(literal.text.size()));
  absl::StatusOr<Placement> placement = PlaceUnexplained(literal, type);
  if (placement.ok()) return placement;
  return NotA(literal, type.ToString(), placement.status().message());
}

absl::StatusOr<Placement> PlaceWritetime(const Literal& literal) {
  absl::StatusOr<Placement> placement = literal.form == Form::kNumber
                                            ? PlaceInteger(literal, 8)
                                            : PlaceInstant<int64_t>(literal, 1000);
  if (placement.ok()) return placement;
  return NotA(literal, "bigint or timestamp", placement.status().message());
}

absl::StatusOr<Literal> TimeuuidBound(const Literal& time, bool is_max) {
  // A timeuuid counts tenths of a microsecond from 1582, in 60 bits.
  constexpr int64_t kMillisBefore1970 = 12'219'292'800'000;
  constexpr int64_t kTicksPerMilli = 10'000;
  ASSIGN_OR_RETURN(const std::string millis, ExactValue(time, *NativeType(Kind::kTimestamp)));
  const absl::int128 count =
      (absl::int128(ByteReader(millis).Big<int64_t>()) + kMillisBefore1970) * kTicksPerMilli +
      (is_max ? kTicksPerMilli - 1 : 0);
  if (millis.empty() || count < 0 || count >> 60 != 0) {
    return NotA(time, "time for a timeuuid", "those run from 1582 to 5236");
  }
  const auto ticks = static_cast<uint64_t>(count);
  // The last eight bytes compare as signed ones.
  return Literal{Form::kUuid,
                 absl::StrFormat("%08x-%04x-1%03x-%s", ticks & 0xFFFFFFFF, ticks >> 32 & 0xFFFF,
                                 ticks >> 48, is_max ? "7f7f-7f7f7f7f7f7f" : "8080-808080808080")};
}

absl::StatusOr<std::string> ExactValue(const Literal& literal, const Type& type) {
  if (literal.form == Form::kNull) return NotA(literal, type.ToString(), "");
  if (literal.form == Form::kBlob && literal.text.empty()) return "";  // A void value.
  ASSIGN_OR_RETURN(Placement placement, Place(literal, type));
  if (placement.fit == Fit::kExact) return std::move(placement.value);
  return NotA(literal, type.ToString(),
              placement.fit == Fit::kJustAbove ? "it is too precise" : "it is out of range");
}

}  // namespace saiplan::cql
