#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cql/filter.h"
#include "cql/schema.h"
#include "sai_reader/analyzer.h"

namespace saiplan::sai {

// The terms t with low <= t < high in byte order. No `high` means no end.
struct TermRange {
  std::string low;
  std::optional<std::string> high;
};
using TermRanges = std::vector<TermRange>;  // Sorted and disjoint.

TermRanges Intersect(const TermRanges& a, const TermRanges& b);
TermRanges Unite(TermRanges ranges);  // Takes any ranges, in any order.

// What to look up for one predicate.
struct Probe {
  TermRanges ranges;
  // A matching value may be one that Cassandra leaves out of the index.
  bool may_match_oversized = false;        // Longer than kAlwaysIndexedSize.
  bool may_match_unindexed_empty = false;  // Or another, however short, that has no such term.
  // The files may be those of an earlier index, whose terms lie elsewhere.
  bool is_doubted = false;

  std::string Fingerprint() const;  // Of all the above.
};

// Cassandra drops longer terms past a limit that operators set: 8 KiB by default, and in practice
// no lower than this, its default warning level.
inline constexpr size_t kAlwaysIndexedSize = 1024;

// How one index turns values into terms.
class TermCodec {
 public:
  // UNIMPLEMENTED, with the reason, for an index whose terms we cannot predict.
  static absl::StatusOr<TermCodec> For(const cql::Schema& schema, const cql::Index& index);

  // The size of every term of a balanced tree; 0 for a trie.
  size_t tree_width() const;
  // Whether the files may be those of an earlier index of the same name.
  bool is_doubted() const { return doubt_ != Doubt::kNone; }

  bool is_analyzed() const { return analyzer_.has_value(); }
  bool ignores_case() const { return analyzer_ && analyzer_->lower_case; }

  // Ranges that hold a term of every row that can satisfy `predicate`, which is on this index's
  // column. UNIMPLEMENTED, with the reason, if the index cannot bound it.
  absl::StatusOr<Probe> ProbeFor(const cql::Predicate& predicate) const;

  // Replaces `terms` with each term that some release or locale may have written for a cell or key
  // component, the usual one first. `path` is the cell's path in a collection. Leaves it empty for
  // a void value. False if the term cannot be predicted.
  bool TermsOf(std::string_view path, std::string_view value,
               std::vector<std::string>& terms) const;

  // The value behind a term. Nothing unless the term tells it exactly.
  std::optional<std::string> ValueOf(std::string_view term) const;

 private:
  TermCodec() = default;
  absl::StatusOr<Probe> ProbeAsDefined(const cql::Predicate& predicate) const;
  absl::StatusOr<Probe> ProbeValues(std::span<const cql::Interval> intervals) const;
  absl::StatusOr<Probe> ProbeWholeCollections(std::span<const cql::Interval> intervals) const;
  absl::StatusOr<Probe> ProbeAnalyzed(std::span<const cql::Interval> intervals) const;
  absl::StatusOr<Probe> ProbeLowered(std::span<const cql::Interval> intervals) const;
  Probe ProbeEntries(std::span<const cql::Interval> keys,
                     std::span<const cql::Interval> values) const;
  bool is_entries() const { return target_ == cql::IndexTarget::kEntries; }

  cql::TypePtr column_type_;
  cql::TypePtr type_;  // Of what is indexed; for entries, the map.
  cql::IndexTarget target_ = cql::IndexTarget::kValue;
  bool descending_ = false;
  std::optional<Analyzer> analyzer_;
  // What an earlier index of the same name may have done otherwise.
  enum class Doubt : uint8_t { kNone, kAnalyzer, kAnything } doubt_ = Doubt::kNone;
};

}  // namespace saiplan::sai
