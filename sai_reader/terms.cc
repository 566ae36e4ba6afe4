#include "sai_reader/terms.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "base/checkpoint.h"
#include "base/digest.h"
#include "base/status.h"
#include "cql/comparable.h"
#include "cql/intervals.h"
#include "cql/scalar.h"
#include "cql/text.h"
#include "sai_reader/terms_ranges.h"

namespace saiplan::sai {
namespace {

using cql::Bound;
using cql::IndexTarget;
using cql::Interval;
using cql::Kind;
using cql::Type;
using Test = cql::Predicate::Test;

template <typename... Parts>
absl::Status Decline(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

constexpr std::string_view kOnlyLookups = "an analyzed index answers only equality and prefixes";

// Whether it holds just the texts that start with its low bound.
bool IsPrefix(const Interval& interval) {
  const auto& [low, high] = interval;
  return low && high && !high->inclusive && high->value == cql::AfterPrefix(low->value);
}

bool IsIndexable(const Type& type) {
  return type.kind != Kind::kBlob && type.kind != Kind::kDuration && type.kind != Kind::kCounter &&
         type.kind != Kind::kEmpty && type.kind != Kind::kVector && !type.multi_cell;
}

absl::StatusOr<std::optional<Analyzer>> ReadAnalyzer(const cql::Index& index) {
  Analyzer analyzer;
  for (const auto& [option, text] : index.options) {
    if (option == "class_name" || option == "target") continue;
    const bool is_on = absl::EqualsIgnoreCase(text, "true");
    const bool is_boolean = is_on || absl::EqualsIgnoreCase(text, "false");
    if (is_boolean && option == "case_sensitive") {
      analyzer.lower_case = !is_on;
    } else if (is_boolean && option == "normalize") {
      analyzer.normalize = is_on;
    } else if (is_boolean && option == "ascii") {
      analyzer.fold_to_ascii = is_on;
    } else {
      return Decline("the index has the unknown option ", cql::Excerpt(option + " = " + text));
    }
  }
  if (!analyzer.lower_case && !analyzer.normalize && !analyzer.fold_to_ascii) return std::nullopt;
  return analyzer;
}

// An entry's term is kBeforeKey, the key, kAfterPart, kBeforePart, the value, kAfterPart and kEnd.
constexpr std::string_view kBeforeKey = "\x40";
constexpr char kBeforePart = 0x40;
constexpr char kVoidPart = 0x3E;
constexpr std::string_view kAfterPart = "\x40\x80";
constexpr char kEnd = 0x38;

std::string EntryPart(const Type& type, std::string_view value) {
  std::string part(1, kBeforePart);
  if (!cql::AppendComparable(type, value, part)) part[0] = kVoidPart;
  return part.append(kAfterPart);
}

// Whether every value that equals `value` has the same part.
bool HasOnePart(const Type& type, std::string_view value) {
  return cql::HasOneSpelling(type, value) || !type.Holds({Kind::kFloat, Kind::kDouble});
}

// Adds the entries that start with `before` and go on with a part in `interval`.
void AddEntryParts(const Type& type, const Interval& interval, const std::string& before,
                   TermRanges& out) {
  Checkpoint();
  if (type.IsFloating()) {
    // A tree's terms are these same bytes, with the zeros and NaNs seen to.
    const std::string start = before + kBeforePart;
    for (const TermRange& range : ProbeIntervals(type, false, {&interval, 1}).ranges) {
      const auto edge = [&](const std::string& term) {
        return std::cmp_less_equal(term.size(), type.ScalarSize())
                   ? start + term
                   : cql::AfterPrefix(start + term.substr(0, term.size() - 1));
      };
      out.push_back({edge(range.low), range.high ? edge(*range.high) : cql::AfterPrefix(start)});
    }
    return;
  }
  TermRange range = PrefixRange(before + kBeforePart);
  const cql::Value point = cql::PointOf(type, interval);
  // A nested value's form drops the difference between null and void, and so keeps no order.
  const bool is_ordered = !type.IsNested() && type.kind != Kind::kInet;
  if (point && HasOnePart(type, *point)) {
    range = PrefixRange(before + EntryPart(type, *point));
  } else if (is_ordered) {
    const auto edge = [&](const Bound& bound, bool after) {
      const std::string term = before + EntryPart(type, bound.value);
      return after ? cql::AfterPrefix(term) : term;
    };
    if (interval.low) range.low = edge(*interval.low, !interval.low->inclusive);
    if (interval.high) range.high = edge(*interval.high, interval.high->inclusive);
  }
  out.push_back(std::move(range));
}

// The most bytes that a value in the intervals can have, or more than any term.
size_t MostBytes(const Type& type, std::span<const Interval> intervals) {
  if (type.ScalarSize() > 0 || type.kind == Kind::kInet) return 16;
  size_t most = 0;
  for (const Interval& interval : intervals) {
    const cql::Value point = cql::PointOf(type, interval);
    if (!point || !cql::HasOneSpelling(type, *point)) return kAlwaysIndexedSize + 1;
    most = std::max(most, point->size());
  }
  return most;
}

}  // namespace

std::string Probe::Fingerprint() const {
  Digest digest;
  for (const bool flag : {may_match_oversized, may_match_unindexed_empty, is_doubted})
    digest.Add(flag ? 1 : 0);
  for (const TermRange& range : ranges) {
    Checkpoint(StepsFor(range.low.size()));
    digest.Add(range.low).Add(range.high ? 1 : 0).Add(range.high.value_or(""));
  }
  return digest.Hex();
}

TermRanges Unite(TermRanges ranges) {
  std::erase_if(ranges, [](const TermRange& r) { return r.high && *r.high <= r.low; });
  if (!std::ranges::is_sorted(ranges, {}, &TermRange::low)) {
    std::ranges::sort(ranges, Checkpointed(std::less()), &TermRange::low);
  }
  TermRanges united;
  united.reserve(ranges.size());
  for (TermRange& range : ranges) {
    Checkpoint();
    if (!united.empty() && !united.back().high) break;
    if (united.empty() || united.back().high < range.low) {
      united.push_back(std::move(range));
    } else if (!range.high || united.back().high < range.high) {
      united.back().high = std::move(range.high);
    }
  }
  return united;
}

TermRanges Intersect(const TermRanges& a, const TermRanges& b) {
  TermRanges common;
  for (size_t i = 0, j = 0; i < a.size() && j < b.size();) {
    Checkpoint();
    const bool a_ends_first = a[i].high && (!b[j].high || a[i].high < b[j].high);
    TermRange range{std::max(a[i].low, b[j].low), a_ends_first ? a[i].high : b[j].high};
    if (!range.high || range.low < *range.high) common.push_back(std::move(range));
    ++(a_ends_first ? i : j);
  }
  return common;
}

absl::StatusOr<TermCodec> TermCodec::For(const cql::Schema& schema, const cql::Index& index) {
  if (index.kind == cql::IndexKind::kSaiVector) return Decline("it is a vector index");
  if (index.kind != cql::IndexKind::kSai) return Decline("it is not an SAI index");
  const cql::Column& column = schema.columns[index.column];
  const Type& type = *column.type;
  const auto keys =
      std::span(schema.columns).subspan(schema.partition_key_size, schema.clustering_size);
  if (type.HoldsLegacy() || std::ranges::any_of(keys, &Type::HoldsLegacy, &cql::Column::type)) {
    return Decline("the column or the clustering is of a legacy or custom type");
  }
  if (schema.is_static_compact) return Decline("the table has COMPACT STORAGE and no clustering");
  TermCodec codec;
  codec.column_type_ = codec.type_ = column.type;
  codec.target_ = index.target;
  codec.descending_ = column.descending;
  if (index.target != IndexTarget::kValue) {
    if (!type.multi_cell || type.kind == Kind::kUdt ||
        (index.target != IndexTarget::kValues && type.kind != Kind::kMap)) {
      return Decline("Cassandra 5 cannot index such parts of a ", type.ToString());
    }
    if (index.target == IndexTarget::kKeys) codec.type_ = type.elements.front();
    if (index.target == IndexTarget::kValues) codec.type_ = type.elements.back();
  }
  if (codec.is_entries() ? !IsIndexable(*type.elements[0]) || !IsIndexable(*type.elements[1])
                         : !IsIndexable(*codec.type_)) {
    return Decline("an index on ", type.ToString(), " has no terms to look up");
  }
  ASSIGN_OR_RETURN(codec.analyzer_, ReadAnalyzer(index));
  if (codec.analyzer_ && (!codec.type_->IsText() || column.role < cql::ColumnRole::kStatic)) {
    return Decline("Cassandra 5 cannot analyze this column");
  }
  if (index.is_confirmed) return codec;
  // Cassandra names an index after its column, whatever its options and the part of a map.
  const bool names_column = absl::StrContainsIgnoreCase(absl::StrCat("_", index.name, "_"),
                                                        absl::StrCat("_", column.name, "_"));
  if (!names_column || (type.multi_cell && type.kind == Kind::kMap)) {
    codec.doubt_ = Doubt::kAnything;
  } else if (codec.type_->IsText() && column.role >= cql::ColumnRole::kStatic) {
    codec.doubt_ = Doubt::kAnalyzer;
  }
  return codec;
}

size_t TermCodec::tree_width() const { return TreeWidth(*type_); }

absl::StatusOr<Probe> TermCodec::ProbeFor(const cql::Predicate& predicate) const {
  ASSIGN_OR_RETURN(Probe probe, ProbeAsDefined(predicate));
  if (doubt_ == Doubt::kNone) return probe;
  // Equality is looked up as each analyzer would have it. All else waits for a check of Data.db.
  const auto is_range = [&](const Interval& interval) { return !cql::PointOf(*type_, interval); };
  bool is_covered = doubt_ == Doubt::kAnalyzer && !predicate.negated &&
                    std::ranges::none_of(predicate.intervals, is_range);
  Probe widened = probe;
  TermCodec earlier = *this;
  for (int options = 0; options < 8 && is_covered; ++options) {
    earlier.analyzer_ = Analyzer{(options & 1) != 0, (options & 2) != 0, (options & 4) != 0};
    if (options == 0) earlier.analyzer_.reset();
    const absl::StatusOr<Probe> other = earlier.ProbeAsDefined(predicate);
    is_covered = other.ok() && !other->may_match_unindexed_empty;
    if (!is_covered) break;
    widened.ranges.insert(widened.ranges.end(), other->ranges.begin(), other->ranges.end());
    widened.may_match_oversized |= other->may_match_oversized;
  }
  probe.is_doubted = true;
  widened.ranges = Unite(std::move(widened.ranges));
  return is_covered ? widened : probe;
}

absl::StatusOr<Probe> TermCodec::ProbeAsDefined(const cql::Predicate& predicate) const {
  const Test test = predicate.test;
  if (predicate.operand.source == cql::Operand::Source::kLower)
    return ProbeLowered(predicate.intervals);
  if (predicate.operand.source != cql::Operand::Source::kColumn) {
    return Decline("an index holds only values");
  }
  if (test == Test::kIsNull) return Decline("an index holds no nulls");
  if (test == Test::kIn || test == Test::kLike) {
    return column_type_->multi_cell ? ProbeWholeCollections(predicate.intervals)
                                    : ProbeValues(predicate.intervals);
  }
  if (!column_type_->multi_cell) return Decline("the index holds whole frozen values");
  if (test == Test::kMapValueIn) {
    const Interval key = cql::PointAt(predicate.map_key);
    if (is_entries()) return ProbeEntries({&key, 1}, predicate.intervals);
    return target_ == IndexTarget::kKeys ? ProbeValues({&key, 1})
                                         : ProbeValues(predicate.intervals);
  }
  if ((test == Test::kContains) != (target_ == IndexTarget::kValues)) {
    return Decline("the index is not on the map's ", test == Test::kContains ? "values" : "keys");
  }
  // A collection that lacks an element has another, or it would be null.
  const std::vector<Interval> wanted =
      predicate.negated ? cql::Complement(predicate.intervals) : predicate.intervals;
  return is_entries() ? ProbeEntries(wanted, {}) : ProbeValues(wanted);
}

absl::StatusOr<Probe> TermCodec::ProbeValues(std::span<const Interval> intervals) const {
  if (analyzer_) return ProbeAnalyzed(intervals);
  return ProbeIntervals(*type_, descending_, intervals);
}

// An equal collection has the same first element, and any other has some element.
absl::StatusOr<Probe> TermCodec::ProbeWholeCollections(std::span<const Interval> intervals) const {
  const bool wants_map_value = column_type_->kind == Kind::kMap && target_ == IndexTarget::kValues;
  const Type& element_type = *column_type_->elements[wants_map_value ? 1 : 0];
  std::vector<Interval> elements;
  bool may_be_void = false;
  std::vector<cql::Value> parts;
  for (const Interval& interval : intervals) {
    const cql::Value point = cql::PointOf(*column_type_, interval);
    if (point && cql::SplitValue(*column_type_, *point, parts) && parts.empty()) continue;
    const std::string_view element =
        point && !parts.empty() ? parts[wants_map_value ? 1 : 0].value_or("") : "";
    const bool is_known = point && !cql::IsVoid(element_type, element);
    elements.push_back(is_known ? cql::PointAt(element) : Interval());
    may_be_void |= !is_known && !element_type.IsText();
  }
  elements = cql::Unite(element_type, elements);
  if (is_entries()) {
    Probe probe = ProbeEntries(elements, {});
    if (may_be_void) probe.ranges = {TermRange()};
    return probe;
  }
  ASSIGN_OR_RETURN(Probe probe, ProbeValues(elements));
  probe.may_match_unindexed_empty |= may_be_void;
  return probe;
}

absl::StatusOr<Probe> TermCodec::ProbeAnalyzed(std::span<const Interval> intervals) const {
  constexpr std::string_view kUnpredictable = "its analyzer's result for this text varies by node";
  std::vector<Interval> analyzed;
  bool is_long = false;
  bool may_be_skipped = false;
  for (const Interval& interval : intervals) {
    if (const cql::Value point = cql::PointOf(*type_, interval)) {
      const auto outcomes = analyzer_->Analyze(*point);
      if (!outcomes) return Decline(kUnpredictable);
      for (const std::string& outcome : *outcomes) analyzed.push_back(cql::PointAt(outcome));
      is_long |= point->size() > kAlwaysIndexedSize;
      may_be_skipped |= absl::StrContains(*point, 'I');
    } else if (IsPrefix(interval)) {
      const auto prefixes = analyzer_->AnalyzePrefix(interval.low->value);
      if (!prefixes) return Decline(kUnpredictable);
      for (const auto& [text, then_non_ascii] : *prefixes) {
        analyzed.push_back({Bound{then_non_ascii ? text + '\x80' : text}, Bound{text + '\xFF'}});
      }
      may_be_skipped = true;
    } else {
      return Decline(kOnlyLookups);
    }
  }
  Probe probe = ProbeIntervals(*type_, false, cql::Unite(*type_, analyzed));
  probe.may_match_oversized |= is_long;
  // In a Turkish locale an I becomes a letter that ascii cannot hold, and the value is skipped.
  probe.may_match_unindexed_empty |= may_be_skipped && type_->kind == Kind::kAscii &&
                                     analyzer_->lower_case && !analyzer_->fold_to_ascii;
  return probe;
}

absl::StatusOr<Probe> TermCodec::ProbeLowered(std::span<const Interval> intervals) const {
  if (!ignores_case()) return Decline("it does not ignore case");
  std::vector<Interval> spelled;
  bool is_long = false;
  for (const Interval& interval : intervals) {
    const bool is_point = cql::PointOf(*type_, interval).has_value();
    if (!is_point && !IsPrefix(interval)) return Decline(kOnlyLookups);
    const std::string& lowered = interval.low->value;
    Checkpoint(StepsFor(lowered.size()));
    // The Kelvin sign has three bytes, and its lower case one.
    is_long |= 3 * lowered.size() > kAlwaysIndexedSize;
    const CaseSpellings spellings = SpellingsOfLowered(lowered);
    for (const std::string& text : spellings.texts) {
      spelled.push_back(is_point && !spellings.are_cut
                            ? cql::PointAt(text)
                            : Interval{Bound{text}, Bound{cql::AfterPrefix(text), false}});
    }
    if (spelled.size() > cql::kMaxFilterTerms) return Decline("the values have too many spellings");
  }
  ASSIGN_OR_RETURN(Probe probe, ProbeAnalyzed(spelled));
  probe.may_match_oversized |= is_long;
  return probe;
}

// No `values` means any value, also a void one.
Probe TermCodec::ProbeEntries(std::span<const Interval> keys,
                              std::span<const Interval> values) const {
  const Type& key_type = *type_->elements[0];
  const Type& value_type = *type_->elements[1];
  const std::string start(kBeforeKey);
  Probe probe;
  for (const Interval& key : keys) {
    const cql::Value point = cql::PointOf(key_type, key);
    if (values.empty() || !point || !HasOnePart(key_type, *point)) {
      AddEntryParts(key_type, key, start, probe.ranges);
      continue;
    }
    const std::string before = start + EntryPart(key_type, *point);
    for (const Interval& value : values) AddEntryParts(value_type, value, before, probe.ranges);
  }
  probe.ranges = Unite(std::move(probe.ranges));
  constexpr size_t kFraming = 6;
  const Interval any;
  probe.may_match_oversized =
      kFraming + MostBytes(key_type, keys) +
          MostBytes(value_type, values.empty() ? std::span(&any, 1) : values) >
      kAlwaysIndexedSize;
  return probe;
}

bool TermCodec::TermsOf(std::string_view path, std::string_view value,
                        std::vector<std::string>& terms) const {
  terms.clear();
  if (is_entries()) {
    terms.push_back(absl::StrCat(kBeforeKey, EntryPart(*type_->elements[0], path),
                                 EntryPart(*type_->elements[1], value)) +
                    kEnd);
    return true;
  }
  if (target_ == IndexTarget::kKeys ||
      (column_type_->multi_cell && column_type_->kind == Kind::kSet)) {
    value = path;
  }
  if (cql::IsVoid(*type_, value)) return true;
  if (!cql::IsWellSized(*type_, value)) return false;
  if (value.empty()) terms.emplace_back();
  if (!analyzer_) {
    terms.push_back(TermOf(*type_, descending_, value));
    return true;
  }
  const auto outcomes = analyzer_->Analyze(value);
  if (!outcomes) return false;
  for (const std::string& outcome : *outcomes) terms.push_back(TermOf(*type_, false, outcome));
  return true;
}

std::optional<std::string> TermCodec::ValueOf(std::string_view term) const {
  if (analyzer_ || is_entries()) return std::nullopt;
  return ValueOfTerm(*type_, descending_, term);
}

}  // namespace saiplan::sai
