#include "server/text.h"

#include <utf8_validity.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cql/format.h"

namespace saiplan::server {

std::string Clip(std::string_view text, size_t max_bytes) {
  std::string out;
  for (std::string_view rest = text.substr(0, max_bytes); !rest.empty();) {
    const size_t valid = utf8_range::SpanStructurallyValid(rest);
    out.append(rest.substr(0, valid));
    if (valid == rest.size()) break;
    out.append("\uFFFD");
    rest.remove_prefix(valid + 1);
  }
  if (text.size() > max_bytes) out.append("...");
  return out;
}

std::string Printable(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    const auto next = static_cast<uint8_t>(i + 1 < text.size() ? text[i + 1] : 0);
    if (byte == '\n' || byte == '\r' || byte == '\t') {
      out.append(byte == '\n' ? "\\n" : byte == '\r' ? "\\r" : "\\t");
    } else if (byte < 0x20 || byte == 0x7F) {
      absl::StrAppendFormat(&out, "\\x%02x", byte);
    } else if (byte == 0xC2 && next >= 0x80 && next < 0xA0) {
      absl::StrAppendFormat(&out, "\\u%04x", next);
      ++i;
    } else {
      out.push_back(text[i]);
    }
  }
  return out;
}

std::string JsonString(std::string_view text) {
  std::string out;
  cql::AppendJson(*cql::NativeType(cql::Kind::kText), Clip(text, text.size()), out).IgnoreError();
  return out;
}

std::string HumanBytes(uint64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024; ++unit) size /= 1024;
  return absl::StrFormat("%.1f %s", size, kUnits[unit]);
}

std::string HumanCount(uint64_t count) {
  std::string digits = absl::StrCat(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string Counted(uint64_t count, std::string_view noun) {
  return absl::StrCat(HumanCount(count), " ", noun, count == 1 ? "" : "s");
}

std::string IsoTime(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", time, absl::UTCTimeZone());
}

}  // namespace saiplan::server
