#include "cql/lexer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/checkpoint.h"
#include "base/status.h"
#include "cql/text.h"

namespace saiplan::cql {
namespace {

using Class = Lexer::Class;
constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }
bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

template <typename Test>
size_t SkipWhile(std::string_view text, size_t position, Test test) {
  while (position < text.size() && test(text[position])) ++position;
  return position;
}

// The size of the space or closed comment that starts `text`.
size_t BlankSize(std::string_view text) {
  if (absl::ascii_isspace(text[0])) return 1;
  if (text.starts_with(kByteOrderMark)) return kByteOrderMark.size();
  if (text.starts_with(kNoBreakSpace)) return kNoBreakSpace.size();
  if (text.starts_with("--") || text.starts_with("//")) {
    return std::min(text.find_first_of("\r\n"), text.size());
  }
  if (!text.starts_with("/*")) return 0;
  const size_t close = text.find("*/", 2);
  if (close == kNone) return 0;
  // Cassandra prints the only definition of a compact table inside a comment.
  const std::string_view comment = absl::StripAsciiWhitespace(text.substr(2, close - 2));
  const bool defines_table = absl::StartsWithIgnoreCase(comment, "Warning: Table") &&
                             absl::StrContainsIgnoreCase(comment, "COMPACT STORAGE");
  return defines_table ? 2 : close + 2;
}

size_t NumberSize(std::string_view text) {
  size_t size = SkipWhile(text, 0, absl::ascii_isdigit);
  if (text.substr(size).starts_with('.')) size = SkipWhile(text, size + 1, absl::ascii_isdigit);
  if (size + 1 >= text.size() || absl::ascii_tolower(text[size]) != 'e') return size;
  const size_t digits = size + (text[size + 1] == '-' || text[size + 1] == '+' ? 2 : 1);
  const size_t end = SkipWhile(text, digits, absl::ascii_isdigit);
  return end > digits ? end : size;
}

std::pair<Class, size_t> Classify(std::string_view text) {
  const char first = text[0];
  if (first == '\'' || first == '"' || first == '`') {
    size_t close = text.find(first, 1);
    while (close != kNone && text.substr(close + 1).starts_with(first)) {
      close = text.find(first, close + 2);
    }
    if (close == kNone) return {Class::kUnclosed, text.size()};
    return {first == '\'' ? Class::kString : Class::kQuotedName, close + 1};
  }
  if (text.starts_with("$$")) {
    const size_t close = text.find("$$", 2);
    if (close == kNone) return {Class::kUnclosed, text.size()};
    return {Class::kString, close + 2};
  }
  if (text.starts_with("/*")) return {Class::kUnclosed, text.size()};
  if (IsUuid(text.substr(0, 36))) return {Class::kUuid, 36};
  if (absl::StartsWithIgnoreCase(text, "0x")) {
    return {Class::kBlob, SkipWhile(text, 0, IsWordCharacter)};
  }
  if (absl::ascii_isdigit(first) ||
      (first == '.' && text.size() > 1 && absl::ascii_isdigit(text[1]))) {
    const size_t size = NumberSize(text);
    size_t end = SkipWhile(text, size, IsWordCharacter);
    constexpr std::string_view kMicro = "µ";
    if (text.substr(end).starts_with(kMicro)) {
      end = SkipWhile(text, end + kMicro.size(), IsWordCharacter);
    }
    return {end == size ? Class::kNumber : Class::kDuration, end};
  }
  if (IsWordCharacter(first)) return {Class::kWord, SkipWhile(text, 0, IsWordCharacter)};
  for (const std::string_view pair : {"<=", ">=", "!=", "<>", "=="}) {
    if (text.starts_with(pair)) return {Class::kSymbol, 2};
  }
  return {Class::kSymbol, std::max<size_t>(CharacterSize(text), 1)};
}

}  // namespace

bool IsUuid(std::string_view text) {
  if (text.size() != 36) return false;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_dash = i == 8 || i == 13 || i == 18 || i == 23;
    if (is_dash ? text[i] != '-' : !absl::ascii_isxdigit(text[i])) return false;
  }
  return true;
}

void Lexer::Scan(size_t position) {
  for (start_ = std::min(position, text_.size()); start_ < text_.size();) {
    const size_t blank = BlankSize(rest());
    Checkpoint();
    if (blank == 0) {
      const auto [kind, size] = Classify(rest());
      kind_ = kind;
      end_ = start_ + size;
      return;
    }
    start_ += blank;
  }
  kind_ = Class::kEnd;
  end_ = start_;
}

Lexer Lexer::Following() const {
  Lexer next = *this;
  next.Advance();
  return next;
}

bool Lexer::At(std::string_view word_or_symbol) const {
  return std::ranges::equal(lexeme(), word_or_symbol, {}, absl::ascii_tolower, absl::ascii_tolower);
}

bool Lexer::Take(std::string_view word_or_symbol) {
  if (!At(word_or_symbol)) return false;
  Advance();
  return true;
}

absl::Status Lexer::Expect(std::string_view word_or_symbol) {
  if (Take(word_or_symbol)) return absl::OkStatus();
  return Expected(IsWordCharacter(word_or_symbol[0]) ? std::string(word_or_symbol)
                                                     : absl::StrCat("'", word_or_symbol, "'"));
}

std::string Lexer::TakeText() {
  const std::string_view raw = lexeme();
  std::string text;
  if (kind_ == Class::kWord) {
    text = absl::AsciiStrToLower(raw);
  } else if (kind_ != Class::kString && kind_ != Class::kQuotedName) {
    text = raw;
  } else if (raw[0] == '$') {
    text = raw.substr(2, raw.size() - 4);
  } else {
    for (size_t i = 1; i + 1 < raw.size(); i += raw[i] == raw[0] ? 2 : 1) text += raw[i];
  }
  Advance();
  return text;
}

absl::StatusOr<std::string> Lexer::TakeName(std::string_view what) {
  if (!AtName()) return Expected(what);
  if (!IsUtf8(lexeme())) return Error("this name is not UTF-8");
  return TakeText();
}

absl::Status Lexer::Error(std::string_view message) const {
  constexpr size_t kContext = 60;
  const size_t position = AtEnd() ? absl::StripTrailingAsciiWhitespace(text_).size() : start_;
  std::string_view before = text_.substr(0, position);
  const auto line = std::ranges::count(before, '\n') + 1;
  before.remove_prefix(before.rfind('\n') + 1);
  if (before.starts_with(kByteOrderMark)) before.remove_prefix(kByteOrderMark.size());
  const auto column = std::ranges::count_if(before, StartsCharacter) + 1;
  std::string shown;
  if (before.size() > kContext) {
    before.remove_prefix(SkipWhile(before, before.size() - kContext,
                                   [](char byte) { return !StartsCharacter(byte); }));
    shown = "...";
  }
  shown += Excerpt(before, kContext);
  const std::string indent(std::ranges::count_if(shown, StartsCharacter), ' ');
  const std::string_view after = text_.substr(position);
  return Invalid("syntax error at line ", line, ", column ", column, ": ", message, "\n  ", shown,
                 Excerpt(after.substr(0, after.find_first_of("\r\n")), kContext / 2), "\n  ",
                 indent, "^");
}

absl::Status Lexer::Expected(std::string_view what) const {
  if (kind_ == Class::kUnclosed) {
    return Error(lexeme()[0] == '/' ? "this comment is never closed"
                                    : "this quote is never closed");
  }
  if (AtAny("‘", "’", "“", "”")) return Error("this is a curly quote; type a straight one");
  return Error(
      absl::StrCat("expected ", what, ", found ", AtEnd() ? "the end" : Excerpt(lexeme(), 40)));
}

}  // namespace saiplan::cql
