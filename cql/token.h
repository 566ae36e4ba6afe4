#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

namespace saiplan::cql {

using Token = int64_t;
inline constexpr Token kMinToken = std::numeric_limits<Token>::min();  // No key hashes to it.
inline constexpr Token kMaxToken = std::numeric_limits<Token>::max();

// (start, end]. Never wraps; the default is the whole ring.
struct TokenRange {
  Token start = kMinToken;
  Token end = kMaxToken;

  bool empty() const { return start >= end; }
  uint64_t width() const { return static_cast<uint64_t>(end) - static_cast<uint64_t>(start); }
  bool Contains(Token token) const { return start < token && token <= end; }
  TokenRange Intersect(TokenRange other) const {
    return {start > other.start ? start : other.start, end < other.end ? end : other.end};
  }
  bool operator==(const TokenRange&) const = default;
};

// The Murmur3Partitioner's token of a serialized partition key.
Token TokenOf(std::string_view key);

}  // namespace saiplan::cql
