#pragma once

#include <span>
#include <string>
#include <string_view>

namespace saiplan::cql {

// The size of the well-formed UTF-8 character that starts `text`, else 0.
size_t CharacterSize(std::string_view text);
bool IsUtf8(std::string_view text);

// Sets `out` to `text` in lower case, by Unicode's rules for no language in particular.
void LowerCase(std::string_view text, std::string& out);

// At most about `size` bytes of `text`, fit for one line of a message.
std::string Excerpt(std::string_view text, size_t size = 80);

// Counts a swap of two neighbours as one edit, and ignores case and double quotes.
size_t EditDistance(std::string_view first, std::string_view second);

// "; did you mean X?" for the nearest of `known`, or nothing if there are none.
std::string DidYouMean(std::string_view name, std::span<const std::string_view> known);

// `text` between two `quote` characters, with those inside doubled.
void AppendQuoted(std::string_view text, char quote, std::string& out);

// The least string above all that start with `prefix`; empty if there is none.
std::string AfterPrefix(std::string_view prefix);

// LIKE patterns: % is any text, _ is one character, and \ makes the next character plain.
struct LikeShape {
  std::string prefix;      // What every match starts with.
  bool is_exact = false;   // Only `prefix` matches.
  bool is_prefix = false;  // Whatever starts with `prefix` matches.
  bool is_valid = true;    // No lone \ ends the pattern.
};

LikeShape ShapeOf(std::string_view pattern);
bool MatchesLike(std::string_view pattern, std::string_view text);

}  // namespace saiplan::cql
