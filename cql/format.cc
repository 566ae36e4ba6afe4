#include "cql/format.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "cql/number.h"
#include "cql/parts.h"
#include "cql/scalar.h"
#include "cql/temporal.h"
#include "cql/text.h"

namespace saiplan::cql {
namespace {

enum class Style : uint8_t { kJson, kText, kLiteral };

absl::Status Malformed(const Type& type, std::string_view value) {
  return Damaged("a value of ", value.size(), " bytes is not a valid ", type.ToString());
}

// Whether all eight bytes are ASCII that JSON does not escape. Each subtraction sets a top bit if
// some byte is below what it takes away.
bool IsPlainAscii(uint64_t bytes) {
  constexpr uint64_t kEach = 0x0101010101010101;
  const uint64_t controls = bytes - kEach * ' ';
  const uint64_t quotes = (bytes ^ kEach * '"') - kEach;
  const uint64_t backslashes = (bytes ^ kEach * '\\') - kEach;
  return ((bytes | controls | quotes | backslashes) & kEach * 0x80) == 0;
}

// False unless `text` is UTF-8.
bool AppendJsonString(std::string_view text, std::string& out) {
  out += '"';
  size_t done = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    while (i + 8 < text.size() && IsPlainAscii(LoadLittle<uint64_t>(&text[i]))) i += 8;
    const auto byte = static_cast<uint8_t>(text[i]);
    if (byte >= 0x80) {
      const size_t size = CharacterSize(text.substr(i));
      if (size == 0) return false;
      i += size - 1;
    } else if (byte < 0x20 || byte == '"' || byte == '\\') {
      out.append(text.substr(done, i - done)).push_back('\\');
      done = i + 1;
      const size_t brief = std::string_view("\"\\\b\t\f\n\r").find(text[i]);
      if (brief != std::string_view::npos) {
        out += "\"\\btfnr"[brief];
      } else {
        absl::StrAppendFormat(&out, "u%04X", byte);
      }
    }
  }
  out.append(text.substr(done)).push_back('"');
  return true;
}

void AppendPadded(char separator, int64_t number, size_t width, std::string& out) {
  const absl::AlphaNum digits(number);
  if (separator != 0) out += separator;
  out.append(width - std::min(width, digits.size()), '0').append(digits.Piece());
}

// SELECT JSON gives a timestamp its year of the era, in which the year before 1 is 1 again.
void AppendDate(int64_t days, bool year_of_era, std::string& out) {
  const absl::CivilDay date = absl::CivilDay(1970) + days;
  const int64_t year = year_of_era && date.year() < 1 ? 1 - date.year() : date.year();
  AppendPadded(year < 0 ? '-' : year > 9999 ? '+' : '\0', std::abs(year), 4, out);
  AppendPadded('-', date.month(), 2, out);
  AppendPadded('-', date.day(), 2, out);
}

void AppendClock(int64_t seconds, std::string& out) {
  AppendPadded(0, seconds / 3600, 2, out);
  AppendPadded(':', seconds / 60 % 60, 2, out);
  AppendPadded(':', seconds % 60, 2, out);
}

void AppendTimestamp(int64_t millis, Style style, std::string& out) {
  constexpr int64_t kMillisPerDay = 86'400'000;
  const int64_t rest = millis % kMillisPerDay;
  const int64_t time = rest < 0 ? rest + kMillisPerDay : rest;
  AppendDate(millis / kMillisPerDay - (rest < 0 ? 1 : 0), style == Style::kJson, out);
  out += ' ';
  AppendClock(time / 1000, out);
  AppendPadded('.', time % 1000, 3, out);
  out += 'Z';
}

// Java shortens no IPv6 address, and prints one that maps an IPv4 address as that address.
void AppendAddress(std::string_view value, Style style, std::string& out) {
  if (style == Style::kJson && value.starts_with(kIpv4Prefix)) value.remove_prefix(12);
  if (style == Style::kJson && value.size() == 16) {
    for (size_t i = 0; i < 16; i += 2) {
      absl::StrAppend(&out, i == 0 ? "" : ":", absl::Hex(LoadBig<uint16_t>(&value[i])));
    }
    return;
  }
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(value.size() == 4 ? AF_INET : AF_INET6, value.data(), text.data(), text.size());
  out += text.data();
}

bool IsQuoted(Kind kind, Style style) {
  using enum Kind;
  if (kind == kDate || kind == kTime || kind == kTimestamp || kind == kInet)
    return style != Style::kText;
  return style == Style::kJson &&
         (kind == kBlob || kind == kUuid || kind == kTimeuuid || kind == kDuration);
}

// Appends a well-sized scalar other than text, without quotes. False if it is malformed.
bool AppendBare(Kind kind, std::string_view value, Style style, std::string& out) {
  switch (kind) {
    case Kind::kBoolean:
      out += value[0] != 0 ? "true" : "false";
      return true;
    case Kind::kTinyint:
    case Kind::kSmallint:
    case Kind::kInt:
    case Kind::kBigint:
    case Kind::kCounter:
      absl::StrAppend(&out, SmallVarint(value));
      return true;
    case Kind::kVarint:
      Decimal::OfVarint(value).AppendTo(out);
      return true;
    case Kind::kDecimal:
      Decimal::OfStored(value).AppendTo(out);
      return true;
    case Kind::kFloat:
    case Kind::kDouble:
      if (const double number = LoadFloating(value);
          style == Style::kJson && !std::isfinite(number)) {
        out += std::isnan(number) ? R"("NaN")" : number > 0 ? R"("Infinity")" : R"("-Infinity")";
      } else if (kind == Kind::kFloat) {
        AppendJavaFloat(static_cast<float>(number), out);
      } else {
        AppendJavaFloat(number, out);
      }
      return true;
    case Kind::kDate:
      AppendDate(LoadBig<uint32_t>(value.data()) - (int64_t{1} << 31), false, out);
      return true;
    case Kind::kTime: {
      const int64_t nanos = SmallVarint(value);
      if (nanos < 0 || nanos >= kNanosPerDay) return false;
      AppendClock(nanos / kNanosPerSecond, out);
      AppendPadded('.', nanos % kNanosPerSecond, 9, out);
      return true;
    }
    case Kind::kTimestamp:
      AppendTimestamp(SmallVarint(value), style, out);
      return true;
    case Kind::kUuid:
    case Kind::kTimeuuid:
      for (size_t i = 0; i < value.size(); ++i) {
        if (i == 4 || i == 6 || i == 8 || i == 10) out += '-';
        for (const int shift : {4, 0}) out += "0123456789abcdef"[value[i] >> shift & 0xF];
      }
      return true;
    case Kind::kInet:
      AppendAddress(value, style, out);
      return true;
    case Kind::kDuration: {
      ByteReader reader(value);
      const Duration duration{reader.SignedVInt(), reader.SignedVInt(), reader.SignedVInt()};
      const size_t start = out.size();
      AppendDuration(duration, out);
      if (out.size() == start && style != Style::kJson) out += "0s";
      return reader.ok() && reader.empty();
    }
    default:
      absl::StrAppend(&out, "0x", absl::BytesToHexString(value));
      return true;
  }
}

absl::Status Append(const Type& type, std::string_view value, Style style, std::string& out);

void AppendFieldName(const std::string& name, Style style, std::string& out) {
  if (style != Style::kJson) {
    out += QuoteIdentifier(name);
  } else if (std::ranges::any_of(name, absl::ascii_isupper)) {
    AppendJsonString(absl::StrCat("\"", name, "\""), out);
  } else {
    AppendJsonString(name, out);
  }
  out += ": ";
}

absl::Status AppendNested(const Type& type, std::string_view value, Style style, std::string& out) {
  const bool json = style == Style::kJson;
  std::string_view brackets = "[]";
  if (type.kind == Kind::kMap || type.kind == Kind::kUdt || (type.kind == Kind::kSet && !json)) {
    brackets = "{}";
  } else if (type.kind == Kind::kTuple && !json) {
    brackets = "()";
  }
  out += brackets[0];
  PartReader parts(type, value);
  while (parts.Next()) {
    const bool is_key = type.kind == Kind::kMap && parts.index() % 2 == 0;
    if (parts.index() > 0) out += type.kind == Kind::kMap && !is_key ? ": " : ", ";
    if (type.kind == Kind::kUdt) AppendFieldName(type.field_names[parts.index()], style, out);
    const size_t start = out.size();
    if (const Value& part = parts.value()) {
      RETURN_IF_ERROR(Append(parts.type(), *part, json ? style : Style::kLiteral, out));
    } else {
      out += "null";
    }
    if (json && is_key && out[start] != '"') {
      const std::string key = out.substr(start);
      out.resize(start);
      AppendJsonString(key, out);
    }
  }
  out += brackets[1];
  return parts.ok() ? absl::OkStatus() : Malformed(type, value);
}

absl::Status Append(const Type& type, std::string_view value, Style style, std::string& out) {
  if (type.IsText()) {
    if (!(style == Style::kJson ? AppendJsonString(value, out) : IsUtf8(value))) {
      return Malformed(type, value);
    }
    if (style == Style::kText) out += value;
    if (style == Style::kLiteral) AppendQuoted(value, '\'', out);
    return absl::OkStatus();
  }
  if (IsVoid(type, value)) {
    out += style == Style::kJson ? "\"\"" : style == Style::kLiteral ? "0x" : "";
    return absl::OkStatus();
  }
  if (type.IsNested()) return AppendNested(type, value, style, out);
  if (!IsWellSized(type, value)) return Malformed(type, value);
  // As text, an IPv6 address that maps an IPv4 one would read back as the IPv4 address.
  const bool as_blob =
      style == Style::kLiteral && type.kind == Kind::kInet && value.starts_with(kIpv4Prefix);
  const Kind kind = as_blob ? Kind::kBlob : type.kind;
  const size_t quotes = IsQuoted(kind, style) ? 1 : 0;
  const char quote = style == Style::kJson ? '"' : '\'';
  out.append(quotes, quote);
  if (!AppendBare(kind, value, style, out)) return Malformed(type, value);
  out.append(quotes, quote);
  return absl::OkStatus();
}

}  // namespace

absl::Status AppendJson(const Type& type, std::string_view value, std::string& out) {
  return Append(type, value, Style::kJson, out);
}

absl::Status AppendText(const Type& type, std::string_view value, std::string& out) {
  return Append(type, value, Style::kText, out);
}

absl::Status AppendLiteral(const Type& type, std::string_view value, std::string& out) {
  return Append(type, value, Style::kLiteral, out);
}

absl::StatusOr<absl::int128> ToScaledInteger(const Type& type, std::string_view value, int scale) {
  constexpr int kMaxDigits = 38;
  if (value.empty() || !IsWellSized(type, value)) return Malformed(type, value);
  const bool is_decimal = type.kind == Kind::kDecimal;
  const std::string_view unscaled = value.substr(is_decimal ? 4 : 0);
  const int64_t shift = int64_t{scale} - (is_decimal ? LoadBig<int32_t>(value.data()) : 0);
  if (unscaled.size() <= 8 && shift >= 0 && shift <= 19) {
    uint64_t factor = 1;
    for (int64_t i = 0; i < shift; ++i) factor *= 10;
    return absl::int128(SmallVarint(unscaled)) * factor;
  }
  Decimal number = Decimal::OfVarint(unscaled);
  if (number.digits.empty()) return 0;
  number.scale = -shift;
  if (!number.IsWhole() || number.Magnitude() > kMaxDigits) {
    std::string text;
    AppendBare(type.kind, value, Style::kText, text);
    return absl::OutOfRangeError(absl::StrCat(Excerpt(text), " does not fit ", kMaxDigits,
                                              " digits with ", scale, " after the point"));
  }
  number.digits.resize(number.Magnitude(), '0');
  absl::int128 result = 0;
  for (const char digit : number.digits) result = result * 10 + (digit - '0');
  return number.negative ? -result : result;
}

std::string QuoteIdentifier(std::string_view name) {
  // CQL's reserved words, and those that a filter would read as something else.
  constexpr std::string_view kReserved =
      " add allow alter and apply asc authorize batch begin between by columnfamily create default"
      " delete desc describe drop entries execute false from full grant if in index infinity insert"
      " into is keyspace limit materialized mbean mbeans modify nan norecursive not null of on or"
      " order primary rename replace revoke schema select set table to token true truncate unlogged"
      " unset update use using view where with ";
  const auto is_plain = [](char c) {
    return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '_';
  };
  if (!name.empty() && absl::ascii_islower(name[0]) && std::ranges::all_of(name, is_plain) &&
      !absl::StrContains(kReserved, absl::StrCat(" ", name, " "))) {
    return std::string(name);
  }
  std::string quoted;
  AppendQuoted(name, '"', quoted);
  return quoted;
}

}  // namespace saiplan::cql
