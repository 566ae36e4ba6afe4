#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cql/filter.h"
#include "cql/schema.h"
#include "cql/token.h"
#include "planner/model/report.h"
#include "sai_reader/terms.h"
#include "sstable_index/statistics.h"

// A filter, rewritten without I/O as lookups under AND and OR. What nothing can answer is gone from
// it, so it holds for every row that the filter does.
namespace saiplan::planner {

struct Leaf {
  enum class Method : uint8_t { kIndex, kTokens, kStatistics };
  Method method = Method::kIndex;
  std::string text;

  size_t lookup = 0;  // Leaves that ask an index the same share a number.

  // kIndex.
  const cql::Index* index = nullptr;
  std::optional<sai::TermCodec> codec;
  sai::Probe probe;
  std::string probe_fingerprint;
  bool is_by_row = false;     // Else a hit stands for its whole partition.
  bool is_mergeable = false;  // One value decides it, so bounds on it can be intersected.

  // kTokens. Sorted and disjoint.
  std::vector<cql::TokenRange> tokens;

  // Tests that an SSTable's statistics can rule out, all of which a row must pass. They serve
  // kStatistics, and kIndex where the index is of no use.
  std::vector<cql::Predicate> bounds;

  bool MayMatch(const cql::Schema& schema, const sstable::Statistics& statistics) const;
};

struct Condition {
  enum class Op : uint8_t { kAll, kNone, kAnd, kOr, kLeaf };
  Op op = Op::kAll;
  std::vector<Condition> children;
  size_t leaf = 0;

  // Flattens, and folds kAll and kNone away.
  static Condition Join(Op op, std::vector<Condition> children);
};

struct Query {
  Condition root;
  std::vector<Leaf> leaves;     // Those that root uses.
  std::vector<size_t> lookups;  // The first leaf of each.
  cql::TokenRange slice;        // No match lies outside it.
  // Tests that were folded into the slice or dropped, and why.
  std::vector<LeafReport> other_leaves;
  std::vector<Fallback> fallbacks;
  std::vector<Warning> warnings;
};

Query MakeQuery(const cql::Filter& filter, const cql::Schema& schema);

}  // namespace saiplan::planner
