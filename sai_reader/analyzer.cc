#include "sai_reader/analyzer.h"

#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/uniset.h>
#include <unicode/unistr.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "cql/text.h"

namespace saiplan::sai {
namespace {

constexpr char16_t kCapitalSigma = u'Σ';
constexpr size_t kMaxSpellings = 256;

// ICU's data is linked in, so these cannot fail.
const icu::Normalizer2& Nfc() {
  UErrorCode error = U_ZERO_ERROR;
  return *icu::Normalizer2::getNFCInstance(error);
}

const icu::UnicodeSet& SetOf(const char16_t* pattern) {
  UErrorCode error = U_ZERO_ERROR;
  auto* set = new icu::UnicodeSet(pattern, error);
  set->freeze();
  return *set;
}

// Java 11 knows Unicode 10, and leaves later characters as they are.
bool IsSameInEveryJava(const icu::UnicodeString& text) {
  for (int i = 0; i < text.length(); i = text.moveIndex32(i, 1)) {
    const UChar32 c = text.char32At(i);
    UVersionInfo age;
    u_charAge(c, age);
    if (age[0] > 10 && (u_tolower(c) != c || !Nfc().isInert(c))) return false;
  }
  return true;
}

// Java picks a sigma's final form by its own idea of words, so both forms are tried everywhere.
bool LowerCase(std::vector<icu::UnicodeString>& spellings) {
  for (size_t i = 0; i < spellings.size(); ++i) {
    for (int at = 0; (at = spellings[i].indexOf(kCapitalSigma, at)) >= 0;) {
      if (spellings.size() == kMaxSpellings) return false;
      const bool is_last = !u_isalpha(spellings[i].char32At(at + 1));
      spellings.push_back(icu::UnicodeString(spellings[i]).setCharAt(at, is_last ? u'σ' : u'ς'));
      spellings[i].setCharAt(at, is_last ? u'ς' : u'σ');
    }
  }
  std::vector<icu::UnicodeString> lowered;
  // Azerbaijani has the rules of Turkish, and no other language has rules of its own.
  for (const char* language : {"en", "tr", "lt"}) {
    for (icu::UnicodeString text : spellings)
      lowered.push_back(text.toLower(icu::Locale(language)));
  }
  spellings = std::move(lowered);
  return true;
}

// Lucene 9.7 folds by a table of its own. Outside kUnknown it agrees with kSpelledOut, or within
// kDecomposed with Unicode's decomposition less the marks, or else changes nothing.
bool FoldToAscii(icu::UnicodeString& text) {
  static const icu::UnicodeSet& kDecomposed = SetOf(
      uR"([\u00B2\u00B3\u00B9\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u0233\u1E00-\u1EF9\uFB00-\uFB04\uFB06
           \uFF01-\uFF3F\uFF41-\uFF5B\uFF5D\uFF5E])");
  static const icu::UnicodeSet& kUnknown = SetOf(
      uR"([\u0138\u013F\u0140\u0149-\u014B\u0166\u0167\u0180-\u019F\u01A2-\u01AE\u01B1-\u01C3\u01DD
           \u01E2-\u01E5\u01E7\u01EE\u01EF\u01F6\u01F7\u01FC-\u01FF\u021C\u021D\u0220-\u0225
           \u0234-\u02AF\u1D00-\u1D99\u1E9A-\u1E9F\u1EFA-\u1EFF\u2010-\u201E\u2032-\u2094\u2184
           \u2460-\u24FF\u275B-\u275E\u2768-\u2793\u2C60-\u2C7F\u2E28\u2E29\uA728-\uA7FF])");
  static const icu::UnicodeSet& kMarks = SetOf(u"[\\u0300-\\u036F]");
  static constexpr std::pair<char16_t, const char*> kSpelledOut[] = {
      {u'Æ', "AE"}, {u'æ', "ae"}, {u'Œ', "OE"}, {u'œ', "oe"}, {u'Þ', "TH"}, {u'þ', "th"},
      {u'ẞ', "SS"}, {u'ß', "ss"}, {u'Ð', "D"},  {u'ð', "d"},  {u'Đ', "D"},  {u'đ', "d"},
      {u'Ħ', "H"},  {u'ħ', "h"},  {u'Ł', "L"},  {u'ł', "l"},  {u'Ø', "O"},  {u'ø', "o"},
      {u'ı', "i"},  {u'‘', "'"},  {u'’', "'"},  {u'“', "\""}, {u'”', "\""}, {u'«', "\""},
      {u'»', "\""}, {u'–', "-"},  {u'—', "-"}};
  UErrorCode error = U_ZERO_ERROR;
  const icu::Normalizer2& nfkd = *icu::Normalizer2::getNFKDInstance(error);
  icu::UnicodeString folded;
  for (int i = 0; i < text.length(); ++i) {
    const char16_t unit = text[i];
    const auto* spelled =
        std::ranges::find(kSpelledOut, unit, [](auto& pair) { return pair.first; });
    if (spelled != std::end(kSpelledOut)) {
      folded += icu::UnicodeString::fromUTF8(spelled->second);
    } else if (kUnknown.contains(unit)) {
      return false;
    } else if (kDecomposed.contains(unit)) {
      const icu::UnicodeString parts = nfkd.normalize(icu::UnicodeString(unit), error);
      folded.append(parts, 0, kMarks.span(parts, 0, USET_SPAN_NOT_CONTAINED));
    } else {
      folded += unit;
    }
  }
  text = folded;
  return true;
}

}  // namespace

std::optional<std::vector<std::string>> Analyzer::Analyze(std::string_view text) const {
  if (std::ranges::all_of(text, absl::ascii_isascii)) {
    std::vector<std::string> outcomes = {lower_case ? absl::AsciiStrToLower(text)
                                                    : std::string(text)};
    if (lower_case && !fold_to_ascii && absl::StrContains(text, 'I')) {
      outcomes.push_back(absl::AsciiStrToLower(absl::StrReplaceAll(text, {{"I", "ı"}})));
    }
    return outcomes;
  }
  std::vector<icu::UnicodeString> spellings = {icu::UnicodeString::fromUTF8(text)};
  if (!cql::IsUtf8(text) || !IsSameInEveryJava(spellings[0])) return std::nullopt;
  if (lower_case && !LowerCase(spellings)) return std::nullopt;
  std::vector<std::string> outcomes;
  for (icu::UnicodeString& spelling : spellings) {
    UErrorCode error = U_ZERO_ERROR;
    if (normalize) spelling = Nfc().normalize(spelling, error);
    if (U_FAILURE(error) || (fold_to_ascii && !FoldToAscii(spelling))) return std::nullopt;
    auto outcome = spelling.toUTF8String<std::string>();
    if (std::ranges::count(outcomes, outcome) == 0) outcomes.push_back(std::move(outcome));
  }
  return outcomes;
}

std::optional<std::vector<Analyzer::Prefix>> Analyzer::AnalyzePrefix(
    std::string_view prefix) const {
  if (prefix.empty() || !cql::IsUtf8(prefix)) return std::nullopt;
  // Marks that follow the prefix may change its last letter, but nothing before that.
  const icu::UnicodeString text = icu::UnicodeString::fromUTF8(prefix);
  int last = text.moveIndex32(text.length(), -1);
  while (last > 0 && !Nfc().hasBoundaryBefore(text.char32At(last)))
    last = text.moveIndex32(last, -1);
  const char16_t letter = text[last];
  const bool may_change =
      normalize || (lower_case && (letter == u'I' || letter == u'J' || letter == u'Į'));
  const bool is_one_ascii = letter < 0x80 && last + 1 == text.length();

  std::vector<Prefix> prefixes;
  const auto add = [&](int length, bool then_non_ascii) {
    const auto outcomes = Analyze(text.tempSubString(0, length).toUTF8String<std::string>());
    if (!outcomes) return false;
    for (const std::string& outcome : *outcomes) prefixes.push_back({outcome, then_non_ascii});
    return true;
  };
  // An ASCII letter stays, or with its marks becomes one beyond ASCII, which may fold back to it.
  if ((!may_change || is_one_ascii) && !add(text.length(), false)) return std::nullopt;
  if (may_change && !add(last, is_one_ascii)) return std::nullopt;
  return prefixes;
}

// Only some capitals are lowered differently by some locale, or not at all by an older Java.
CaseSpellings SpellingsOfLowered(std::string_view lowered) {
  constexpr size_t kMostSpellings = 64;
  static const icu::UnicodeSet& kVaries = SetOf(u"[IÌÍĨĮΣ]");
  const icu::UnicodeString text = icu::UnicodeString::fromUTF8(lowered);
  CaseSpellings spellings{{""}};
  for (int i = 0; i < text.length(); i = text.moveIndex32(i, 1)) {
    const icu::UnicodeString letter(text.char32At(i));
    const icu::UnicodeString capital(u_toupper(text.char32At(i)));
    const bool has_mark = u_getCombiningClass(text.char32At(text.moveIndex32(i, 1))) != 0;
    const bool varies =
        capital != letter &&
        (kVaries.contains(capital) || (capital == u"J" && has_mark) || !IsSameInEveryJava(capital));
    const size_t count = spellings.texts.size();
    if (varies && count == kMostSpellings) return {std::move(spellings.texts), true};
    for (size_t n = 0; n < count; ++n) {
      if (varies)
        spellings.texts.push_back(spellings.texts[n] + capital.toUTF8String<std::string>());
      letter.toUTF8String(spellings.texts[n]);
    }
  }
  return spellings;
}

}  // namespace saiplan::sai
