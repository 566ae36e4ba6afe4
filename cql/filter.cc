#include "cql/filter.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "base/checkpoint.h"
#include "base/status.h"
#include "cql/intervals.h"
#include "cql/literal.h"
#include "cql/text.h"

namespace saiplan::cql {
namespace {

using Fit = Placement::Fit;
using Op = Expression::Op;
using Test = Predicate::Test;

constexpr size_t kTextSize = 200;
constexpr size_t kMaxPatternSize = 4096;  // Of a pattern with wildcards, which may backtrack.

Filter Constant(bool value) { return {value ? Filter::Op::kTrue : Filter::Op::kFalse}; }
Filter LeafOf(Predicate predicate) { return {Filter::Op::kLeaf, {}, std::move(predicate)}; }
bool IsNull(const Literal& literal) { return literal.form == Literal::Form::kNull; }

// Walks without recursion, since nothing has bounded a program's tree yet.
absl::Status CheckLimits(const Expression& root) {
  std::vector<std::pair<const Expression*, int>> nodes = {{&root, 0}};
  std::vector<std::pair<const Literal*, int>> literals;
  size_t terms = 0;
  size_t bytes = 0;
  while (!nodes.empty() || !literals.empty()) {
    Checkpoint();
    if (!literals.empty()) {
      const auto [literal, depth] = literals.back();
      literals.pop_back();
      if (depth > kMaxTypeDepth)
        return Invalid("a value is nested deeper than the limit of ", kMaxTypeDepth, " levels");
      bytes += literal->text.size();
      for (const Literal& element : literal->elements) literals.emplace_back(&element, depth + 1);
    } else {
      const auto [node, depth] = nodes.back();
      nodes.pop_back();
      if (depth > kMaxFilterDepth) {
        return Invalid("the filter is nested deeper than the limit of ", kMaxFilterDepth,
                       " levels");
      }
      for (const Expression& child : node->children) nodes.emplace_back(&child, depth + 1);
      for (const Literal& literal : node->literals) literals.emplace_back(&literal, 0);
      if (!IsNull(node->selector.map_key)) literals.emplace_back(&node->selector.map_key, 0);
    }
    if (++terms > kMaxFilterTerms) {
      return Invalid("the filter has more than the limit of ", kMaxFilterTerms,
                     " operators and values");
    }
  }
  if (bytes <= kMaxFilterBytes) return absl::OkStatus();
  return Invalid("the filter is longer than the limit of ", kMaxFilterBytes >> 20, " MiB");
}

// Narrows one end of `interval` to a literal. False if that leaves nothing.
bool Narrow(Placement placement, bool is_high, bool inclusive, Interval& interval) {
  if (placement.fit == Fit::kAboveAll) return is_high;
  if (placement.fit == Fit::kBelowAll) return !is_high;
  (is_high ? interval.high : interval.low) =
      Bound{std::move(placement.value), placement.fit == Fit::kExact ? inclusive : is_high};
  return true;
}

// Binds one comparison, or its negation.
class LeafBinder {
 public:
  LeafBinder(const Expression& leaf, bool negated, Operand operand)
      : leaf_(leaf), negated_(negated) {
    predicate_.value_type = operand.type;
    predicate_.operand = std::move(operand);
    predicate_.text = Excerpt(ToString(leaf, negated), kTextSize);
  }

  absl::StatusOr<Filter> Bind() && {
    const size_t wanted = leaf_.op == Op::kIsNull ? 0 : leaf_.op == Op::kBetween ? 2 : 1;
    if (leaf_.op != Op::kIn && leaf_.literals.size() != wanted) {
      return Invalid("this operator takes ", wanted, " values, not ", leaf_.literals.size());
    }
    const Type& column_type = *predicate_.operand.type;
    if (leaf_.selector.function == Selector::Function::kMapValue) {
      if (column_type.kind != Kind::kMap)
        return Invalid("[key] needs a map, not ", column_type.ToString());
      ASSIGN_OR_RETURN(predicate_.map_key,
                       ExactValue(leaf_.selector.map_key, *column_type.elements[0]));
      predicate_.test = Test::kMapValueIn;
      predicate_.value_type = column_type.elements[1];
    }
    switch (leaf_.op) {
      case Op::kIsNull:
        return negated_ ? Finish({Interval()}, false) : NullTest();
      case Op::kLike:
      case Op::kILike:
        return Like();
      case Op::kContains:
      case Op::kContainsKey:
        return Membership();
      case Op::kEqual:
      case Op::kIn:
        return Points(negated_);
      case Op::kNotEqual:
        return Points(!negated_);
      default:
        return Range();
    }
  }

 private:
  absl::StatusOr<Placement> PlaceValue(const Literal& literal) const {
    if (predicate_.operand.source == Operand::Source::kWritetime) return PlaceWritetime(literal);
    return Place(literal, *predicate_.value_type);
  }

  absl::StatusOr<std::vector<Interval>> ReadPoints() const {
    std::vector<Interval> points;
    points.reserve(leaf_.literals.size());
    for (const Literal& literal : leaf_.literals) {
      if (IsNull(literal)) continue;
      ASSIGN_OR_RETURN(const Placement placement, PlaceValue(literal));
      if (placement.fit == Fit::kExact) points.push_back(PointAt(placement.value));
    }
    return points;
  }

  bool HasNull() const { return std::ranges::any_of(leaf_.literals, IsNull); }

  Filter Finish(const std::vector<Interval>& intervals, bool complement) {
    predicate_.intervals = Unite(*predicate_.value_type, intervals);
    if (complement) predicate_.intervals = Complement(predicate_.intervals);
    if (predicate_.intervals.empty() && !predicate_.negated) return Constant(false);
    predicate_.Prepare();
    return LeafOf(std::move(predicate_));
  }

  Filter NullTest() {
    Predicate is_null{predicate_.operand, Test::kIsNull, false, predicate_.operand.type};
    is_null.text = predicate_.text;
    if (predicate_.test != Test::kMapValueIn) return LeafOf(std::move(is_null));
    predicate_.test = Test::kContainsKey;
    predicate_.negated = true;
    predicate_.value_type = predicate_.operand.type->elements[0];
    Filter lacks_key = Finish({PointAt(predicate_.map_key)}, false);
    return {Filter::Op::kOr, {LeafOf(std::move(is_null)), std::move(lacks_key)}};
  }

  absl::StatusOr<Filter> Points(bool complement) {
    if (leaf_.literals.empty()) return Constant(complement);
    ASSIGN_OR_RETURN(const std::vector<Interval> points, ReadPoints());
    return complement && HasNull() ? Constant(false) : Finish(points, complement);
  }

  absl::StatusOr<Filter> Range() {
    if (predicate_.value_type->kind == Kind::kDuration) return Invalid("a duration has no order");
    const Op op = leaf_.op;
    Interval interval;
    bool holds_any = true;
    for (size_t i = 0; i < leaf_.literals.size(); ++i) {
      if (IsNull(leaf_.literals[i])) continue;  // Only the other bound can make it false.
      ASSIGN_OR_RETURN(Placement placement, PlaceValue(leaf_.literals[i]));
      holds_any &= Narrow(std::move(placement), i == 1 || op == Op::kLess || op == Op::kLessOrEqual,
                          op != Op::kLess && op != Op::kGreater, interval);
    }
    if (HasNull() && !negated_) return Constant(false);
    return Finish(std::vector<Interval>(holds_any ? 1 : 0, interval), negated_);
  }

  absl::StatusOr<Filter> Like() {
    const Type& type = *predicate_.value_type;
    if (!type.IsText()) return Invalid("LIKE needs text, not ", type.ToString());
    if (HasNull()) return Constant(false);
    ASSIGN_OR_RETURN(Placement pattern, PlaceValue(leaf_.literals[0]));
    if (leaf_.op == Op::kILike) LowerCase(std::string(pattern.value), pattern.value);
    const LikeShape shape = ShapeOf(pattern.value);
    if (!shape.is_valid) return Invalid("the pattern ends in a lone \\; write \\\\ to match one");
    if (shape.is_exact) return Finish({PointAt(shape.prefix)}, negated_);
    Interval prefixed;
    if (!shape.prefix.empty())
      prefixed = {Bound{shape.prefix}, Bound{AfterPrefix(shape.prefix), false}};
    if (predicate_.test == Test::kMapValueIn) {
      if (shape.is_prefix) return Finish({prefixed}, negated_);
      return Invalid("on a map's value, LIKE takes only a prefix, as in 'abc%'");
    }
    if (!shape.is_prefix && pattern.value.size() > kMaxPatternSize) {
      return Invalid("the pattern is longer than the limit of ", kMaxPatternSize, " bytes");
    }
    predicate_.test = Test::kLike;
    predicate_.negated = negated_;
    predicate_.pattern = std::move(pattern.value);
    if (negated_ && !shape.is_prefix) return Finish({Interval()}, false);
    return Finish({prefixed}, negated_);
  }

  absl::StatusOr<Filter> Membership() {
    const Type& type = *predicate_.value_type;
    const bool wants_key = leaf_.op == Op::kContainsKey;
    if (predicate_.test == Test::kMapValueIn) return Invalid("CONTAINS needs a whole column");
    if (type.kind != Kind::kMap &&
        (wants_key || (type.kind != Kind::kList && type.kind != Kind::kSet))) {
      return Invalid(wants_key ? "CONTAINS KEY needs a map" : "CONTAINS needs a list, set or map",
                     ", not ", type.ToString());
    }
    if (HasNull()) return Constant(false);
    predicate_.test = wants_key ? Test::kContainsKey : Test::kContains;
    predicate_.negated = negated_;
    predicate_.value_type = wants_key ? type.elements.front() : type.elements.back();
    ASSIGN_OR_RETURN(const std::vector<Interval> points, ReadPoints());
    return Finish(points, false);
  }

  const Expression& leaf_;
  const bool negated_;
  Predicate predicate_;
};

[[gnu::noinline]] absl::StatusOr<Filter> BindLeaf(const Expression& leaf, bool negated,
                                                  const Schema& schema) {
  using Function = Selector::Function;
  const Function function = leaf.selector.function;
  if (leaf.op == Op::kILike && function != Function::kColumn && function != Function::kLower) {
    return Invalid("ILIKE needs a text column, not ", Excerpt(ToString(leaf.selector)));
  }
  ASSIGN_OR_RETURN(Operand operand,
                   leaf.op == Op::kILike
                       ? BindSelector({Function::kLower, leaf.selector.columns}, schema)
                       : BindSelector(leaf.selector, schema));
  absl::StatusOr<Filter> bound = LeafBinder(leaf, negated, std::move(operand)).Bind();
  if (bound.ok()) return bound;
  return About(Excerpt(ToString(leaf.selector)), bound.status());
}

size_t CountPredicates(const Filter& filter) {
  size_t count = filter.op == Filter::Op::kLeaf ? 1 : 0;
  for (const Filter& child : filter.children) count += CountPredicates(child);
  return count;
}

absl::Status CheckPredicates(size_t count) {
  if (count <= kMaxPredicates) return absl::OkStatus();
  return Invalid("the filter has more than the limit of ", kMaxPredicates,
                 " comparisons; IN counts as one");
}

bool MayBeJoined(const Filter& filter) {
  return filter.op == Filter::Op::kLeaf && filter.predicate.test == Test::kIn;
}

// Programs spell a long IN as a chain of ORs. Makes each such chain one search, as IN is.
[[gnu::noinline]] void JoinLongChains(Filter& chain) {
  constexpr size_t kLong = 16;
  if (chain.children.size() < kLong) return;
  const bool is_and = chain.op == Filter::Op::kAnd;
  std::map<std::pair<Operand::Source, std::string>, std::vector<Filter*>> groups;
  for (Filter& child : chain.children) {
    if (!MayBeJoined(child)) continue;
    groups[{child.predicate.operand.source, child.predicate.operand.name}].push_back(&child);
  }
  const Filter::Op neutral = is_and ? Filter::Op::kTrue : Filter::Op::kFalse;
  for (const auto& [operand, leaves] : groups) {
    if (leaves.size() < kLong) continue;
    Predicate& joined = leaves[0]->predicate;
    std::vector<Interval> intervals;
    for (Filter* leaf : leaves) {
      Checkpoint();
      std::vector<Interval>& own = leaf->predicate.intervals;
      if (is_and) own = Complement(own);
      std::ranges::move(own, std::back_inserter(intervals));
      if (leaf != leaves[0]) leaf->op = neutral;
    }
    joined.intervals = Unite(*joined.value_type, intervals);
    if (is_and) joined.intervals = Complement(joined.intervals);
    joined.Prepare();
    absl::StrAppend(&joined.text, is_and ? " AND " : " OR ", leaves.size() - 1, " more");
  }
  std::erase_if(chain.children, [&](const Filter& child) { return child.op == neutral; });
}

absl::StatusOr<Filter> BindNode(const Expression& node, bool negated, const Schema& schema) {
  Checkpoint();
  if (node.op == Op::kTrue || node.op == Op::kFalse)
    return Constant((node.op == Op::kTrue) != negated);
  if (node.op == Op::kNot) {
    if (node.children.size() != 1) return Invalid("NOT takes one filter");
    return BindNode(node.children[0], !negated, schema);
  }
  if (node.op != Op::kAnd && node.op != Op::kOr) return BindLeaf(node, negated, schema);
  const bool is_and = (node.op == Op::kAnd) != negated;
  Filter chain{is_and ? Filter::Op::kAnd : Filter::Op::kOr};
  bool is_decided = false;  // The rest is still bound, so that its errors show.
  size_t lasting = 0;       // Comparisons that no joining can remove.
  chain.children.reserve(node.children.size());
  for (const Expression& operand : node.children) {
    ASSIGN_OR_RETURN(Filter child, BindNode(operand, negated, schema));
    if (child.op == Filter::Op::kTrue || child.op == Filter::Op::kFalse) {
      is_decided |= (child.op == Filter::Op::kTrue) != is_and;
    } else if (child.op == chain.op) {
      std::ranges::move(child.children, std::back_inserter(chain.children));
    } else {
      if (!MayBeJoined(child)) lasting += CountPredicates(child);
      RETURN_IF_ERROR(CheckPredicates(lasting));
      chain.children.push_back(std::move(child));
    }
  }
  if (is_decided || chain.children.empty()) return Constant(is_decided != is_and);
  JoinLongChains(chain);
  if (chain.children.size() == 1) return std::move(chain.children[0]);
  return chain;
}

}  // namespace

absl::StatusOr<Filter> Bind(const Expression& expression, const Schema& schema) {
  RETURN_IF_ERROR(CheckLimits(expression));
  ASSIGN_OR_RETURN(Filter filter, BindNode(expression, false, schema));
  RETURN_IF_ERROR(CheckPredicates(CountPredicates(filter)));
  return filter;
}

absl::StatusOr<std::string> ParseValue(const Type& type, std::string_view literal) {
  ASSIGN_OR_RETURN(const Literal parsed, ParseLiteral(literal));
  return ExactValue(parsed, type);
}

}  // namespace saiplan::cql
