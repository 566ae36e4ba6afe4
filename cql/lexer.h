#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace saiplan::cql {

// A cursor over CQL's lexemes, which skips spaces, comments and byte-order marks. Copy it to look
// ahead or to come back later.
class Lexer {
 public:
  enum class Class : uint8_t {
    kEnd,
    kWord,
    kQuotedName,
    kString,
    kNumber,  // Unsigned.
    kUuid,
    kBlob,
    kDuration,  // Anything else that starts with a digit.
    kSymbol,
    kUnclosed,  // A string, name or comment that runs to the end.
  };

  explicit Lexer(std::string_view text) : text_(text) { Scan(0); }

  Class kind() const { return kind_; }
  std::string_view lexeme() const { return text_.substr(start_, end_ - start_); }
  std::string_view rest() const { return text_.substr(start_); }  // From this lexeme on.
  bool AtEnd() const { return kind_ == Class::kEnd; }
  bool AtName() const { return kind_ == Class::kWord || kind_ == Class::kQuotedName; }
  bool At(std::string_view word_or_symbol) const;  // In any case.
  template <typename... Words>
  bool AtAny(Words... words) const {
    return (At(words) || ...);
  }

  void Advance() { Scan(end_); }
  void SkipBytes(size_t count) { Scan(start_ + count); }  // Of rest().
  Lexer Following() const;

  bool Take(std::string_view word_or_symbol);
  absl::Status Expect(std::string_view word_or_symbol);
  // The contents of a string or quoted name, a word in lower case, or else the lexeme.
  std::string TakeText();
  absl::StatusOr<std::string> TakeName(std::string_view what);

  // INVALID_ARGUMENT with the position, the line and a caret.
  absl::Status Error(std::string_view message) const;
  absl::Status Expected(std::string_view what) const;

 private:
  void Scan(size_t position);

  std::string_view text_;
  Class kind_ = Class::kEnd;
  size_t start_ = 0;
  size_t end_ = 0;
};

// Whether `text` is 8-4-4-4-12 hexadecimal digits.
bool IsUuid(std::string_view text);

}  // namespace saiplan::cql
