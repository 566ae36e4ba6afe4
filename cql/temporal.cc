#include "cql/temporal.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/status.h"

namespace saiplan::cql {
namespace {

absl::Status NoDate() {
  return Invalid("write it as '2024-01-31' or '2024-01-31 13:45:00.250+01:00'");
}
absl::Status NoTime() { return Invalid("write a time as '13:45:00' or '13:45:00.250'"); }

class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(absl::StripAsciiWhitespace(text)) {}

  std::string_view rest() const { return rest_; }
  bool AtDigit() const { return !rest_.empty() && absl::ascii_isdigit(rest_[0]); }
  bool Take(std::string_view text) {
    if (!absl::StartsWithIgnoreCase(rest_, text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }
  void Skip(std::string_view characters) { Prefix(rest_.find_first_not_of(characters)); }
  std::string_view Digits(size_t most = 19) {
    return Prefix(std::min(rest_.find_first_not_of("0123456789"), most));
  }
  std::string_view Letters() {
    return Prefix(std::ranges::find_if_not(rest_, absl::ascii_isalpha) - rest_.begin());
  }

 private:
  std::string_view Prefix(size_t size) {
    const std::string_view prefix = rest_.substr(0, size);
    rest_.remove_prefix(prefix.size());
    return prefix;
  }

  std::string_view rest_;
};

// -1 for anything but a number.
int64_t Number(std::string_view digits) {
  int64_t number = 0;
  return absl::SimpleAtoi(digits, &number) ? number : -1;
}

int MonthNamed(std::string_view name) {
  constexpr std::array<std::string_view, 12> kMonths = {
      "january", "february", "march",     "april",   "may",      "june",
      "july",    "august",   "september", "october", "november", "december"};
  for (int i = 0; i < 12 && name.size() >= 3; ++i) {
    if (absl::StartsWithIgnoreCase(kMonths[i], name)) return i + 1;
  }
  return -1;
}

absl::StatusOr<absl::CivilDay> MakeDay(int64_t year, int64_t month, int64_t day) {
  const absl::CivilDay date(year, month, day);
  if (date.month() != month || date.day() != day) return Invalid("there is no such day");
  return date;
}

absl::StatusOr<absl::CivilDay> ReadDate(Scanner& in) {
  const int sign = in.Take("-") ? -1 : 1;
  const bool is_signed = sign < 0 || in.Take("+");
  std::array<std::string_view, 3> fields;
  for (size_t i = 0; i < fields.size(); ++i) {
    if (i > 0) in.Skip("-/., ");
    fields[i] = in.AtDigit() ? in.Digits(9) : in.Letters();
    if (i == 0 && fields[0].size() == 8 && !is_signed && !in.rest().starts_with('-')) {
      const int64_t packed = Number(fields[0]);
      if (packed >= 0) return MakeDay(packed / 10000, packed / 100 % 100, packed % 100);
    }
    if (Number(fields[i]) < 0 && MonthNamed(fields[i]) < 0) return NoDate();
  }
  const auto month = [](std::string_view text) {
    return std::max<int64_t>(Number(text), MonthNamed(text));
  };
  const auto is_year = [](std::string_view text) { return text.size() >= 3 && Number(text) >= 0; };
  if (is_year(fields[0])) {
    return MakeDay(sign * Number(fields[0]), month(fields[1]), Number(fields[2]));
  }
  if (is_signed || !is_year(fields[2])) {
    return Invalid("the year is ambiguous; write all four digits, as in '2024-01-31'");
  }
  const auto day_first = MakeDay(Number(fields[2]), month(fields[1]), Number(fields[0]));
  const auto month_first = MakeDay(Number(fields[2]), month(fields[0]), Number(fields[1]));
  if (day_first.ok() && month_first.ok() && *day_first != *month_first) {
    return Invalid("it is ambiguous; write '", absl::FormatCivilTime(*day_first), "' or '",
                   absl::FormatCivilTime(*month_first), "'");
  }
  return day_first.ok() ? day_first : month_first;
}

absl::StatusOr<int64_t> ReadTime(Scanner& in) {
  int64_t hour = Number(in.Digits(2));
  const bool has_colons = in.Take(":");
  const bool has_minute = has_colons || in.AtDigit();
  const int64_t minute = has_minute ? Number(in.Digits(2)) : 0;
  const bool has_second = has_colons ? in.Take(":") : in.AtDigit();
  const int64_t second = has_second ? Number(in.Digits(2)) : 0;
  std::string fraction;
  if (has_second && (in.Take(".") || in.Take(","))) {
    fraction = in.Digits();
    if (fraction.empty()) return NoTime();
    if (fraction.find_first_not_of('0', 9) != std::string::npos) {
      return Invalid("it is finer than a nanosecond");
    }
  }
  fraction.resize(9, '0');
  in.Skip(" ");
  const bool is_pm = in.Take("pm");
  if (is_pm || (!absl::StrContains(in.rest().substr(0, 8), '/') && in.Take("am"))) {
    if (hour < 1 || hour > 12) return Invalid("there is no such time of day");
    hour = hour % 12 + (is_pm ? 12 : 0);
  }
  if (hour < 0 || minute < 0 || second < 0) return NoTime();
  if (hour > 23 || minute > 59 || second > 59) return Invalid("there is no such time of day");
  return ((hour * 60 + minute) * 60 + second) * kNanosPerSecond + Number(fraction);
}

// Seconds east of UTC.
absl::StatusOr<int64_t> ReadZone(Scanner& in, absl::CivilSecond local) {
  in.Skip(" ");
  if (in.Take("z") && !in.rest().empty()) return NoDate();
  if (!in.Take("utc")) in.Take("gmt");
  if (in.rest().empty()) return 0;
  if (const int sign = in.Take("-") ? -1 : int{in.Take("+")}) {
    const int64_t hours = Number(in.Digits(in.rest().size() == 3 ? 1 : 2));
    const int64_t minutes = in.Take(":") || in.AtDigit() ? Number(in.Digits(2)) : 0;
    if (hours < 0 || hours > 18 || minutes < 0 || minutes > 59 || !in.rest().empty()) {
      return Invalid("write a zone as Z, +01:00 or Europe/Paris");
    }
    return sign * (hours * 60 + minutes) * 60;
  }
  const std::string_view name = in.rest();
  if (!absl::ascii_isalpha(name[0])) return NoDate();
  const auto is_plain = [](char c) {
    return absl::ascii_isalpha(c) || absl::StrContains("/_-", c);
  };
  absl::TimeZone zone;
  if (!absl::StrContains(name, '/') || name.size() > 40 || !std::ranges::all_of(name, is_plain) ||
      !absl::LoadTimeZone(name, &zone)) {
    return Invalid("the zone is unknown or ambiguous; write it as Z, +01:00 or Europe/Paris");
  }
  const absl::TimeZone::TimeInfo info = zone.At(local);
  if (info.kind != absl::TimeZone::TimeInfo::UNIQUE) {
    return Invalid("that zone skips or repeats this time; write an offset such as +01:00");
  }
  return zone.At(info.pre).offset;
}

struct Unit {
  std::string_view symbol;
  int64_t Duration::* field;
  int64_t size;
};

constexpr auto kUnits = std::to_array<Unit>({
    {"y", &Duration::months, 12},
    {"mo", &Duration::months, 1},
    {"w", &Duration::days, 7},
    {"d", &Duration::days, 1},
    {"h", &Duration::nanos, 3600 * kNanosPerSecond},
    {"m", &Duration::nanos, 60 * kNanosPerSecond},
    {"s", &Duration::nanos, kNanosPerSecond},
    {"ms", &Duration::nanos, 1'000'000},
    {"us", &Duration::nanos, 1000},
    {"ns", &Duration::nanos, 1},
});

// Rewrites what follows the P of an ISO 8601 duration in CQL's own units.
std::string FromIsoDuration(std::string_view text) {
  const bool is_alternative = absl::StrContains(text, '-');
  std::string out;
  bool in_time = false;
  int fields = 0;
  for (const char c : absl::AsciiStrToLower(text)) {
    if (is_alternative && !absl::ascii_isdigit(c) && fields < 5) {
      out += std::array{"y", "mo", "d", "h", "m"}[fields++];
    } else if (c == 't') {
      in_time = true;
    } else {
      out += c;
      if (c == 'm' && !in_time) out += 'o';
    }
  }
  return fields == 5 ? out + "s" : out;
}

}  // namespace

absl::StatusOr<absl::int128> ParseEpochNanos(std::string_view text) {
  Scanner in(text);
  ASSIGN_OR_RETURN(const absl::CivilDay day, ReadDate(in));
  int64_t time = 0;
  if (in.AtDigit()) return NoDate();
  in.Skip(", ");
  if (in.Take("t") || in.AtDigit()) {
    ASSIGN_OR_RETURN(time, ReadTime(in));
  }
  ASSIGN_OR_RETURN(const int64_t offset,
                   ReadZone(in, absl::CivilSecond(day) + time / kNanosPerSecond));
  return absl::int128(day - absl::CivilDay(1970)) * kNanosPerDay + time - offset * kNanosPerSecond;
}

absl::StatusOr<absl::Time> ParseTimestamp(std::string_view text) {
  ASSIGN_OR_RETURN(const absl::int128 nanos, ParseEpochNanos(text));
  return absl::FromUnixSeconds(static_cast<int64_t>(nanos / kNanosPerSecond)) +
         absl::Nanoseconds(static_cast<int64_t>(nanos % kNanosPerSecond));
}

absl::StatusOr<int64_t> ParseTimeOfDay(std::string_view text) {
  Scanner in(text);
  ASSIGN_OR_RETURN(const int64_t time, ReadTime(in));
  if (!in.rest().empty()) return NoTime();
  return time;
}

absl::StatusOr<Duration> ParseDuration(std::string_view text) {
  Scanner whole(text);
  const int sign = whole.Take("-") ? -1 : 1;
  const std::string units =
      whole.Take("p") ? FromIsoDuration(whole.rest()) : std::string(whole.rest());
  Scanner in(units);
  Duration duration;
  const auto* next_unit = kUnits.begin();
  do {
    const int64_t count = Number(in.Digits());
    const std::string symbol = in.Take("µs") ? "us" : absl::AsciiStrToLower(in.Letters());
    const auto* unit = std::ranges::find(next_unit, kUnits.end(), symbol, &Unit::symbol);
    if (count < 0 || unit == kUnits.end()) return Invalid("write it as 1h30m or PT1H30M");
    const absl::int128 sum = absl::int128(count) * unit->size + std::abs(duration.*unit->field);
    if (sum > (unit->field == &Duration::nanos ? std::numeric_limits<int64_t>::max()
                                               : std::numeric_limits<int32_t>::max())) {
      return Invalid("it is too long");
    }
    duration.*unit->field = sign * static_cast<int64_t>(sum);
    next_unit = unit + 1;
  } while (!in.rest().empty());
  return duration;
}

void AppendDuration(const Duration& duration, std::string& out) {
  if (duration.months < 0 || duration.days < 0 || duration.nanos < 0) out += '-';
  Duration rest = duration;
  for (const Unit& unit : kUnits) {
    const int64_t count = rest.*unit.field / unit.size;
    if (count == 0 || unit.symbol == "w") continue;
    absl::StrAppend(&out, count < 0 ? 0 - static_cast<uint64_t>(count) : count, unit.symbol);
    rest.*unit.field %= unit.size;
  }
}

}  // namespace saiplan::cql
