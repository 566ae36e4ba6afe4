#include "planner/match/token_matcher.h"

#include <algorithm>
#include <utility>

#include "base/checkpoint.h"

namespace saiplan::planner {
namespace {

// Testing one token against a leaf costs about as much as mapping this many rows to their tokens.
constexpr uint64_t kRowsPerTest = 16;
// The same where whole words of rows are mapped at once.
constexpr uint64_t kSlotsPerTest = 256;
constexpr size_t kPrefetchDistance = 12;

uint64_t WeightOf(const Condition& node, const LookupResults& results) {
  if (node.op == Condition::Op::kLeaf) return results.Weight(node.leaf);
  if (node.op == Condition::Op::kAnd) return WeightOf(node.children.front(), results);
  uint64_t weight = 0;
  for (const Condition& child : node.children) weight += WeightOf(child, results);
  return weight;
}

std::span<const cql::TokenRange> Overlapping(std::span<const cql::TokenRange> ranges,
                                             cql::TokenRange span) {
  return {std::ranges::upper_bound(ranges, span.start, {}, &cql::TokenRange::end),
          std::ranges::lower_bound(ranges, span.end, {}, &cql::TokenRange::start)};
}

}  // namespace

Condition Simplify(const Condition& node, const LookupResults& results) {
  if (node.op == Condition::Op::kLeaf) {
    if (results.IsEverything(node.leaf)) return {Condition::Op::kAll};
    return results.Weight(node.leaf) == 0 ? Condition{Condition::Op::kNone} : node;
  }
  if (node.children.empty()) return node;
  std::vector<Condition> children;
  for (const Condition& child : node.children) children.push_back(Simplify(child, results));
  Condition joined = Condition::Join(node.op, std::move(children));
  if (joined.op == Condition::Op::kAnd) {
    std::ranges::stable_sort(joined.children, {},
                             [&](const Condition& n) { return WeightOf(n, results); });
  }
  return joined;
}

std::optional<Seeds> LightestSeeds(const Condition& node, const Query& query,
                                   const LookupResults& results) {
  if (node.op == Condition::Op::kLeaf) {
    const auto is_point = [](cql::TokenRange range) { return range.start + 1 == range.end; };
    if (results.HasWholeSSTables(node.leaf) ||
        !std::ranges::all_of(query.leaves[node.leaf].tokens, is_point)) {
      return std::nullopt;
    }
    return Seeds{{node.leaf}, results.Weight(node.leaf)};
  }
  std::optional<Seeds> seeds;
  for (const Condition& child : node.children) {
    std::optional<Seeds> own = LightestSeeds(child, query, results);
    if (node.op == Condition::Op::kOr && !own) return std::nullopt;
    if (!own) continue;
    if (node.op == Condition::Op::kOr && seeds) {
      seeds->leaves.insert(seeds->leaves.end(), own->leaves.begin(), own->leaves.end());
      seeds->weight += own->weight;
    } else if (!seeds || own->weight < seeds->weight) {
      seeds = std::move(own);
    }
  }
  return seeds;
}

uint64_t TokenMatcher::Estimate(size_t leaf) const {
  uint64_t count = 0;
  for (const cql::TokenRange& range : Overlapping(query_.leaves[leaf].tokens, shard_.range())) {
    count += range.start + 1 == range.end ? 1 : shard_.size();
  }
  for (const Shard::Member& member : shard_.members()) {
    const LookupResult& found = results_.At(leaf, part_.SSTableOf(member));
    const uint64_t entries = member.end - member.begin;
    if (found.is_all) count += entries;
    if (found.rows == nullptr || found.rows->empty()) continue;
    const uint64_t rows = member.end_row - member.begin_row;
    count += std::min(entries, found.rows->size() * rows / found.rows->universe() + 1);
  }
  return count;
}

void TokenMatcher::AddLeaf(size_t leaf, IdSet::Builder& heads) const {
  Checkpoint(StepsFor(shard_.size()));
  for (const cql::TokenRange& range : Overlapping(query_.leaves[leaf].tokens, shard_.range())) {
    for (uint32_t head = shard_.UpperBound(range.start);
         head < shard_.size() && shard_.TokenAt(head) <= range.end; head = shard_.NextHead(head)) {
      heads.Add(head);
    }
  }
  std::vector<bool> is_whole;
  std::vector<const IdSet*> rows(shard_.members().size());
  for (size_t index = 0; const Shard::Member& member : shard_.members()) {
    const LookupResult& found = results_.At(leaf, part_.SSTableOf(member));
    if (found.is_all) {
      is_whole.resize(shard_.members().size());
      is_whole[index] = true;
    }
    rows[index++] = found.rows.get();
  }
  shard_.AddRows(rows, heads);
  if (!is_whole.empty()) shard_.AddMembers(is_whole, heads);
}

IdSet TokenMatcher::MatchAny(std::span<const size_t> leaves) const {
  uint64_t expected = 0;
  for (const size_t leaf : leaves) expected += Estimate(leaf);
  IdSet::Builder heads(shard_.size(), expected);
  for (const size_t leaf : leaves) AddLeaf(leaf, heads);
  return std::move(heads).Build();
}

bool TokenMatcher::Hits(size_t leaf, uint32_t head, bool whole_only) const {
  Checkpoint();
  const Leaf& test = query_.leaves[leaf];
  if (test.method == Leaf::Method::kTokens) {
    const cql::Token token = shard_.TokenAt(head);
    return !Overlapping(test.tokens, {token - 1, token}).empty();
  }
  for (uint32_t slot = head, end = shard_.NextHead(head); slot < end; ++slot) {
    const LookupResult& found =
        results_.At(leaf, part_.SSTableOf(shard_.members()[shard_.MemberAt(slot)]));
    if (found.is_all) return true;
    if (found.rows == nullptr || found.rows->empty() || (whole_only && test.is_by_row)) continue;
    const auto [first_row, end_row] = shard_.RowsAt(slot);
    if (found.rows->First(first_row, end_row) < end_row) return true;
  }
  return false;
}

IdSet TokenMatcher::Match(const Condition& node, const IdSet* within) const {
  if (within != nullptr && within->empty()) return *within;
  if (node.op == Condition::Op::kLeaf) {
    if (within != nullptr && within->size() * kRowsPerTest < Estimate(node.leaf) &&
        (shard_.members().front().row_slots.empty() ||
         within->size() * kSlotsPerTest < shard_.size())) {
      IdSet::Builder kept(shard_.size(), within->size() / 4);
      within->ForEachBatch(0, shard_.size(), [&](std::span<const uint32_t> heads) {
        for (size_t i = 0; i < heads.size() + kPrefetchDistance; ++i) {
          if (i < heads.size()) shard_.PrefetchRows(heads[i]);
          if (i < kPrefetchDistance || !Hits(node.leaf, heads[i - kPrefetchDistance])) continue;
          kept.Add(heads[i - kPrefetchDistance]);
        }
      });
      return std::move(kept).Build();
    }
    IdSet heads = MatchAny({&node.leaf, 1});
    return within != nullptr ? heads.Intersect(*within) : std::move(heads);
  }
  if (node.op == Condition::Op::kAnd) {
    IdSet survivors = Match(node.children.front(), within);
    for (const Condition& child : std::span(node.children).subspan(1))
      survivors = Match(child, &survivors);
    return survivors;
  }
  // An OR's size is not known before its children are, and a bitmap of one shard is small.
  IdSet::Builder heads(shard_.size(), node.op == Condition::Op::kNone ? 0 : shard_.size());
  for (const Condition& child : node.children) heads.Add(Match(child, within));
  for (uint32_t head = 0; node.op == Condition::Op::kAll && head < shard_.size();
       head = shard_.NextHead(head)) {
    heads.Add(head);
  }
  return std::move(heads).Build();
}

}  // namespace saiplan::planner
