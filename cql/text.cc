#include "cql/text.h"

#include <simdutf.h>
#include <unicode/bytestream.h>
#include <unicode/casemap.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/checkpoint.h"

namespace saiplan::cql {

size_t EditDistance(std::string_view first, std::string_view second) {
  constexpr size_t kEnough = 64;
  std::string a = absl::AsciiStrToLower(first.substr(0, kEnough));
  std::string b = absl::AsciiStrToLower(second.substr(0, kEnough));
  std::erase(a, '"');
  std::erase(b, '"');
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

size_t CharacterSize(std::string_view text) {
  if (text.empty()) return 0;
  size_t size = 0;
  UChar32 character = 0;
  U8_NEXT(text.data(), size, text.size(), character);
  return character < 0 ? 0 : size;
}

bool IsUtf8(std::string_view text) { return simdutf::validate_utf8(text.data(), text.size()); }

void LowerCase(std::string_view text, std::string& out) {
  out.assign(text);
  if (simdutf::validate_ascii(text.data(), text.size())) return absl::AsciiStrToLower(&out);
  out.clear();
  icu::StringByteSink<std::string> sink(&out);
  UErrorCode error = U_ZERO_ERROR;  // Bytes that are not UTF-8 are copied.
  icu::CaseMap::utf8ToLower("", 0, text, sink, nullptr, error);
}

std::string Excerpt(std::string_view text, size_t size) {
  std::string out;
  while (!text.empty() && out.size() < size) {
    const size_t length = CharacterSize(text);
    if (length == 0) {
      out += '?';
    } else if (absl::ascii_iscntrl(text[0])) {
      out += ' ';
    } else {
      out += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return text.empty() ? out : out + "...";
}

std::string DidYouMean(std::string_view name, std::span<const std::string_view> known) {
  const auto nearest = std::ranges::min_element(
      known, {}, [&](std::string_view other) { return EditDistance(name, other); });
  return nearest == known.end() ? "" : absl::StrCat("; did you mean ", *nearest, "?");
}

void AppendQuoted(std::string_view text, char quote, std::string& out) {
  out += quote;
  for (const char c : text) out.append(c == quote ? 2 : 1, c);
  out += quote;
}

std::string AfterPrefix(std::string_view prefix) {
  std::string after(prefix.substr(0, prefix.find_last_not_of('\xFF') + 1));
  if (!after.empty()) after.back() = static_cast<char>(after.back() + 1);
  return after;
}

LikeShape ShapeOf(std::string_view pattern) {
  LikeShape shape;
  size_t i = 0;
  for (; i < pattern.size() && pattern[i] != '%' && pattern[i] != '_'; ++i) {
    if (pattern[i] == '\\' && i + 1 < pattern.size()) ++i;
    shape.prefix += pattern[i];
  }
  shape.is_exact = i == pattern.size();
  shape.is_prefix = !shape.is_exact && pattern.find_first_not_of('%', i) == std::string_view::npos;
  shape.is_valid = (pattern.size() - (pattern.find_last_not_of('\\') + 1)) % 2 == 0;
  return shape;
}

// Only the latest % is ever retried: an earlier one could gain nothing by taking more.
bool MatchesLike(std::string_view pattern, std::string_view text) {
  const auto step = [&](size_t at) {
    return at + std::max<size_t>(CharacterSize(text.substr(at)), 1);
  };
  size_t p = 0;
  size_t t = 0;
  size_t retry_p = 0;  // After the latest %, if there was one.
  size_t retry_t = 0;
  while (t < text.size()) {
    if (p < pattern.size()) {
      if (pattern[p] == '%') {
        retry_p = ++p;
        retry_t = t;
        if (p == pattern.size()) return true;
        continue;
      }
      const size_t plain = pattern[p] == '\\' && p + 1 < pattern.size() ? p + 1 : p;
      if (pattern[p] == '_' || pattern[plain] == text[t]) {
        t = pattern[p] == '_' ? step(t) : t + 1;
        p = plain + 1;
        continue;
      }
    }
    if (retry_p == 0) return false;
    if (p > retry_p) Checkpoint(StepsFor(p - retry_p));
    p = retry_p;
    t = retry_t = step(retry_t);
  }
  return pattern.find_first_not_of('%', p) == std::string_view::npos;
}

}  // namespace saiplan::cql
