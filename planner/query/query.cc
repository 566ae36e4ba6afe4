#include "planner/query/query.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "cql/format.h"
#include "planner/query/key_tokens.h"

namespace saiplan::planner {
namespace {

using Source = cql::Operand::Source;
using Test = cql::Predicate::Test;

constexpr size_t kMaxTextSize = 400;
// For a whole filter: lists on the columns of a composite key multiply.
constexpr size_t kMaxHashedKeys = 2'000'000;

void AppendText(std::string_view joint, std::string_view more, std::string& text) {
  if (text.size() > kMaxTextSize) {
    if (!text.ends_with(" ...")) text += " ...";
  } else {
    absl::StrAppend(&text, text.empty() ? "" : joint, more);
  }
}

bool IsOnPartitionKey(const cql::Filter& filter, const cql::Schema& schema) {
  return filter.op == cql::Filter::Op::kLeaf &&
         filter.predicate.operand.source == Source::kColumn &&
         filter.predicate.operand.column < schema.partition_key_size;
}

class Rewriter {
 public:
  Rewriter(const cql::Schema& schema, Query& query) : schema_(schema), query_(query) {}

  // Recursion is safe: the binder limits a filter's depth.
  Condition Rewrite(const cql::Filter& filter, bool is_required) {
    using Op = cql::Filter::Op;
    if (filter.op == Op::kTrue) return {Condition::Op::kAll};
    if (filter.op == Op::kFalse) return {Condition::Op::kNone};
    const bool is_or = filter.op == Op::kOr;
    const auto terms = filter.op == Op::kLeaf ? std::span(&filter, 1) : std::span(filter.children);
    const auto tokens = is_or ? std::nullopt : TokensOfKeys(filter, schema_, keys_left_);
    Leaf keys = {.method = Leaf::Method::kTokens};
    std::vector<Condition> children;
    for (const cql::Filter& term : terms) {
      if (tokens && IsOnPartitionKey(term, schema_) && IsPointList(term.predicate)) {
        AppendText(" AND ", term.predicate.text, keys.text);
        continue;
      }
      // Under OR, a test of the partition key may name tokens by itself.
      children.push_back(term.op == Op::kLeaf && !is_or ? RewriteLeaf(term.predicate, is_required)
                                                        : Rewrite(term, is_required && !is_or));
    }
    if (tokens) {
      for (const cql::Token token : *tokens) keys.tokens.push_back({token - 1, token});
      if (keys.text.empty()) keys.text = "the partition key";
      children.push_back(Add(std::move(keys)));
    }
    return Merge(
        Condition::Join(is_or ? Condition::Op::kOr : Condition::Op::kAnd, std::move(children)));
  }

  // Moves the leaves that `node` uses into the query.
  void Keep(Condition& node) {
    for (Condition& child : node.children) Keep(child);
    if (node.op != Condition::Op::kLeaf) return;
    query_.leaves.push_back(std::move(leaves_[node.leaf]));
    node.leaf = query_.leaves.size() - 1;
  }

 private:
  static bool AreAllPoints(const std::vector<cql::Interval>& intervals) {
    return std::ranges::all_of(intervals, [](const cql::Interval& interval) {
      return interval.low && interval.high && interval.low->value == interval.high->value;
    });
  }

  static bool IsPointList(const cql::Predicate& predicate) {
    return predicate.test == Test::kIn && AreAllPoints(predicate.intervals);
  }

  Condition Add(Leaf leaf) {
    leaves_.push_back(std::move(leaf));
    return {Condition::Op::kLeaf, {}, leaves_.size() - 1};
  }

  Condition Everything(const cql::Predicate& predicate, std::string kind, std::string reason) {
    query_.other_leaves.push_back({predicate.text, "everything"});
    query_.fallbacks.push_back({predicate.text, std::nullopt, std::move(kind), std::move(reason)});
    return {Condition::Op::kAll};
  }

  Condition RewriteLeaf(const cql::Predicate& predicate, bool is_required) {
    const cql::Operand& operand = predicate.operand;
    if (predicate.test == Test::kIsNull) {
      if (operand.source == Source::kToken) return {Condition::Op::kNone};
      return Everything(predicate, "unsupported_test", "no index holds nulls");
    }
    if (operand.source == Source::kToken) return RewriteToken(predicate, is_required);
    if (operand.source == Source::kTtl || operand.source == Source::kTtls) {
      return Everything(predicate, "unsupported_test", "no index holds TTLs");
    }
    if (operand.source == Source::kWritetimes || operand.source == Source::kPart) {
      return Everything(predicate, "unsupported_test",
                        "no index holds parts of a value or their times");
    }
    const cql::Column& column = schema_.columns[operand.column];
    const bool is_first_clustering = column.role == cql::ColumnRole::kClustering &&
                                     column.position == 0 && !predicate.negated &&
                                     operand.source == Source::kColumn &&
                                     (predicate.test == Test::kIn || predicate.test == Test::kLike);
    std::vector<cql::Predicate> bounds;
    if (is_first_clustering || operand.source == Source::kWritetime) bounds.push_back(predicate);

    std::vector<Condition> probes;
    std::string reason;
    for (const cql::Index& index : schema_.indexes) {
      if (index.column != operand.column || operand.source == Source::kWritetime) continue;
      absl::StatusOr<Leaf> leaf = ProbeOf(index, predicate);
      if (!leaf.ok()) {
        AppendText("; ", absl::StrCat("index ", index.name, ": ", leaf.status().message()), reason);
        continue;
      }
      leaf->bounds = bounds;
      probes.push_back(Add(*std::move(leaf)));
    }
    if (!probes.empty()) return Condition::Join(Condition::Op::kAnd, std::move(probes));
    if (!bounds.empty()) {
      return Add({.method = Leaf::Method::kStatistics, .text = predicate.text, .bounds = bounds});
    }
    if (!reason.empty()) return Everything(predicate, "unsupported_test", reason);
    return Everything(predicate, "no_index", absl::StrCat("column ", column.name, " has no index"));
  }

  Condition RewriteToken(const cql::Predicate& predicate, bool is_required) {
    Leaf leaf = {.method = Leaf::Method::kTokens, .text = predicate.text};
    for (const auto& [least, greatest] : predicate.integer_ranges) {
      const cql::TokenRange range = {std::max(least, cql::kMinToken + 1) - 1, greatest};
      if (!range.empty()) leaf.tokens.push_back(range);
    }
    if (!is_required || leaf.tokens.size() != 1) return Add(std::move(leaf));
    query_.slice = query_.slice.Intersect(leaf.tokens.front());
    query_.other_leaves.push_back({predicate.text, "token"});
    return {Condition::Op::kAll};
  }

  // Cassandra compares through the index, and so finds more than an exact comparison does.
  void WarnOfAnalyzer(const cql::Index& index, const sai::TermCodec& codec,
                      const cql::Predicate& predicate) {
    if (!codec.is_analyzed() || predicate.operand.source != Source::kColumn || predicate.negated ||
        predicate.test == Test::kLike || !AreAllPoints(predicate.intervals) ||
        !warned_.insert(&index).second) {
      return;
    }
    const std::string column = cql::QuoteIdentifier(predicate.operand.name);
    query_.warnings.push_back(
        {"exact_comparison",
         absl::StrCat("the filter compares ", column,
                      " exactly, but Cassandra would find more rows, since the index ", index.name,
                      codec.ignores_case() ? " ignores case" : " ignores accents or their spelling",
                      codec.ignores_case() && predicate.operand.type->IsText()
                          ? absl::StrCat(". To ignore case, use ", column, " ILIKE '...' or lower(",
                                         column, ") = '...'")
                          : "")});
  }

  absl::StatusOr<Leaf> ProbeOf(const cql::Index& index, const cql::Predicate& predicate) {
    const cql::Column& column = schema_.columns[index.column];
    Leaf leaf = {.text = predicate.text, .index = &index};
    ASSIGN_OR_RETURN(leaf.codec, sai::TermCodec::For(schema_, index));
    WarnOfAnalyzer(index, *leaf.codec, predicate);
    ASSIGN_OR_RETURN(leaf.probe, leaf.codec->ProbeFor(predicate));
    leaf.is_by_row = schema_.clustering_size > 0 && (column.role == cql::ColumnRole::kRegular ||
                                                     column.role == cql::ColumnRole::kClustering);
    leaf.is_mergeable = !column.type->multi_cell;
    return leaf;
  }

  // Makes one probe of those on the same index. Under AND that needs both to test the same value:
  // two elements of a collection can each pass one test.
  Condition Merge(Condition node) {
    if (node.children.empty()) return node;
    const bool is_and = node.op == Condition::Op::kAnd;
    absl::flat_hash_map<const cql::Index*, size_t> first_of;
    std::vector<Condition> kept;
    for (Condition& child : node.children) {
      Leaf* leaf = child.op == Condition::Op::kLeaf ? &leaves_[child.leaf] : nullptr;
      if (leaf == nullptr || leaf->index == nullptr || (is_and && !leaf->is_mergeable) ||
          first_of.try_emplace(leaf->index, child.leaf).second) {
        kept.push_back(std::move(child));
        continue;
      }
      Leaf& first = leaves_[first_of[leaf->index]];
      sai::Probe& probe = first.probe;
      AppendText(is_and ? " AND " : " OR ", leaf->text, first.text);
      probe.is_doubted |= leaf->probe.is_doubted;
      if (is_and) {
        probe.ranges = sai::Intersect(probe.ranges, leaf->probe.ranges);
        probe.may_match_oversized &= leaf->probe.may_match_oversized;
        probe.may_match_unindexed_empty &= leaf->probe.may_match_unindexed_empty;
        first.bounds.insert(first.bounds.end(), leaf->bounds.begin(), leaf->bounds.end());
      } else {
        probe.ranges.insert(probe.ranges.end(), leaf->probe.ranges.begin(),
                            leaf->probe.ranges.end());
        probe.may_match_oversized |= leaf->probe.may_match_oversized;
        probe.may_match_unindexed_empty |= leaf->probe.may_match_unindexed_empty;
        first.bounds.clear();
      }
    }
    for (const auto& [index, leaf] : first_of) {
      if (!is_and) leaves_[leaf].probe.ranges = sai::Unite(std::move(leaves_[leaf].probe.ranges));
    }
    return Condition::Join(node.op, std::move(kept));
  }

  const cql::Schema& schema_;
  Query& query_;
  std::vector<Leaf> leaves_;
  absl::flat_hash_set<const cql::Index*> warned_;
  size_t keys_left_ = kMaxHashedKeys;
};

// Programs spell a list of tuples as (a = 1 AND b = 2) OR (a = 1 AND b = 3) OR ...
void NumberLookups(Query& query) {
  absl::flat_hash_map<std::pair<const cql::Index*, std::string_view>, size_t> known;
  for (size_t number = 0; Leaf& leaf : query.leaves) {
    leaf.lookup = query.lookups.size();
    if (leaf.index != nullptr) leaf.probe_fingerprint = leaf.probe.Fingerprint();
    if (leaf.index != nullptr && leaf.bounds.empty()) {
      leaf.lookup =
          known.try_emplace({leaf.index, leaf.probe_fingerprint}, leaf.lookup).first->second;
    }
    if (leaf.lookup == query.lookups.size()) query.lookups.push_back(number);
    ++number;
  }
}

// Statistics bound a column in its stored order, which for these types is not that of filters.
bool HasOtherSqlOrder(const cql::Type& type) {
  return type.kind == cql::Kind::kInet || type.IsNested() || type.HoldsLegacy();
}

bool MayHold(const cql::Predicate& predicate, const cql::Schema& schema,
             const sstable::Statistics& statistics) {
  if (predicate.operand.source == Source::kWritetime) {
    return std::ranges::any_of(predicate.integer_ranges, [&](const auto& range) {
      return range.first <= statistics.max_timestamp && range.second >= statistics.min_timestamp;
    });
  }
  const cql::Column& column = schema.columns[predicate.operand.column];
  if (HasOtherSqlOrder(*column.type)) return true;
  const auto& least = column.descending ? statistics.last_clustering : statistics.first_clustering;
  const auto& most = column.descending ? statistics.first_clustering : statistics.last_clustering;
  // Whether `bound` lies on the `side` of `value` that excludes it. An empty value bounds nothing.
  const auto excludes = [&](const std::optional<cql::Bound>& bound,
                            const std::optional<std::string>& value, int side) {
    if (!bound || !value || value->empty()) return false;
    const int order = cql::CompareSql(*column.type, bound->value, *value);
    return order == 0 ? !bound->inclusive : (order > 0) == (side > 0);
  };
  return std::ranges::any_of(predicate.intervals, [&](const cql::Interval& interval) {
    return !excludes(interval.low, most, 1) && !excludes(interval.high, least, -1);
  });
}

}  // namespace

bool Leaf::MayMatch(const cql::Schema& schema, const sstable::Statistics& statistics) const {
  return std::ranges::all_of(
      bounds, [&](const cql::Predicate& bound) { return MayHold(bound, schema, statistics); });
}

Condition Condition::Join(Op op, std::vector<Condition> children) {
  const Op neutral = op == Op::kAnd ? Op::kAll : Op::kNone;
  Condition joined = {op};
  for (Condition& child : children) {
    if (child.op == neutral) continue;
    if (child.op == Op::kAll || child.op == Op::kNone) return std::move(child);
    if (child.op == op) {
      std::ranges::move(child.children, std::back_inserter(joined.children));
    } else {
      joined.children.push_back(std::move(child));
    }
  }
  if (joined.children.empty()) return {neutral};
  return joined.children.size() == 1 ? std::move(joined.children.front()) : std::move(joined);
}

Query MakeQuery(const cql::Filter& filter, const cql::Schema& schema) {
  Query query;
  Rewriter rewriter(schema, query);
  query.root = rewriter.Rewrite(filter, true);
  rewriter.Keep(query.root);
  NumberLookups(query);
  return query;
}

}  // namespace saiplan::planner
