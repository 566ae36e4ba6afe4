#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace saiplan::sai {

// What an index's options do to text. The outcome depends on the node's locale and Java release,
// which no file records, so each function gives every outcome, or nothing if it cannot tell.
struct Analyzer {
  bool lower_case = false;
  bool normalize = false;
  bool fold_to_ascii = false;

  // The usual outcome comes first.
  std::optional<std::vector<std::string>> Analyze(std::string_view text) const;

  struct Prefix {
    std::string text;
    bool then_non_ascii = false;  // Only where a character beyond ASCII comes next.
  };

  // Whatever starts with `prefix` is analyzed to something that starts with one of these.
  std::optional<std::vector<Prefix>> AnalyzePrefix(std::string_view prefix) const;
};

// Texts that stand for all whose lower case is some `lowered`: in any locale, each of those is
// analyzed like one of these.
struct CaseSpellings {
  std::vector<std::string> texts;
  bool are_cut = false;  // There were too many, so these stand only for the starts of those texts.
};
CaseSpellings SpellingsOfLowered(std::string_view lowered);

}  // namespace saiplan::sai
