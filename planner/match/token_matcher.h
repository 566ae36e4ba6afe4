#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/id_set.h"
#include "planner/index/lookup_results.h"
#include "planner/layout/layout.h"
#include "planner/query/query.h"

namespace saiplan::planner {

// Folds away the leaves that found nothing or everything, and puts each AND's cheapest child first.
Condition Simplify(const Condition& node, const LookupResults& results);

// Leaves, one of which every candidate must hit, and whose matches can be listed as tokens.
struct Seeds {
  std::vector<size_t> leaves;
  uint64_t weight = 0;
};
std::optional<Seeds> LightestSeeds(const Condition& node, const Query& query,
                                   const LookupResults& results);

// Evaluates a query by token within one shard. Each leaf is first united over all SSTables and
// replicas, since one row's columns may lie in several of them.
class TokenMatcher {
 public:
  TokenMatcher(const Query& query, const LookupResults& results, const Layout::Part& part)
      : query_(query), results_(results), part_(part), shard_(*part.shard) {}

  // The heads that `node` allows; with `within`, only those in it.
  IdSet Match(const Condition& node, const IdSet* within) const;
  IdSet MatchAny(std::span<const size_t> leaves) const;

  // Whether the token at `head` hits a leaf; with `whole_only`, only by a hit that is not by row.
  bool Hits(size_t leaf, uint32_t head, bool whole_only = false) const;

 private:
  uint64_t Estimate(size_t leaf) const;
  void AddLeaf(size_t leaf, IdSet::Builder& heads) const;

  const Query& query_;
  const LookupResults& results_;
  const Layout::Part& part_;
  const Shard& shard_;
};

}  // namespace saiplan::planner
