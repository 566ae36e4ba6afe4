#include "cql/like.h"

#include <algorithm>

#include "base/checkpoint.h"
#include "cql/text.h"

namespace saiplan::cql {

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
