#include "client/cli/sql/pushdown.h"

#include <duckdb/planner/expression/bound_between_expression.hpp>
#include <duckdb/planner/expression/bound_cast_expression.hpp>
#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/planner/expression/bound_comparison_expression.hpp>
#include <duckdb/planner/expression/bound_conjunction_expression.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>
#include <duckdb/planner/expression/bound_function_expression.hpp>
#include <duckdb/planner/expression/bound_operator_expression.hpp>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "cql/filter.h"

// NOLINTBEGIN(misc-no-recursion): DuckDB limits the depth of an expression.
namespace saiplan::cli {
namespace {

using cql::Kind;
using duckdb::ExpressionClass;
using duckdb::ExpressionType;
using duckdb::LogicalTypeId;
using Bound = duckdb::Expression;
using Form = cql::Literal::Form;
using Op = cql::Expression::Op;
using Test = std::optional<cql::Expression>;  // Nothing if any row may pass.

// DuckDB sends a join's keys as a range if no integer in it is missing.
constexpr uint64_t kMostKeysInRange = 50'000;

// How far DuckDB's comparisons of a value are ours.
enum class Likeness : uint8_t {
  kNone,
  kEqualOrMore,  // We find equal at least what it does.
  kEquality,
  kOrder,
};

Likeness LikenessOf(const cql::Type& ours, const duckdb::LogicalType& theirs) {
  const auto order_if = [](bool is_same) { return is_same ? Likeness::kOrder : Likeness::kNone; };
  if (ours.IsText())
    return order_if(theirs.id() == LogicalTypeId::VARCHAR &&
                    duckdb::StringType::GetCollation(theirs).empty());
  switch (ours.kind) {
    case Kind::kTinyint:
    case Kind::kSmallint:
    case Kind::kInt:
    case Kind::kBigint:
    case Kind::kCounter:
    case Kind::kBoolean:
    case Kind::kFloat:
    case Kind::kDouble:
    case Kind::kBlob:
    case Kind::kDate:
    case Kind::kTimestamp:
      return Likeness::kOrder;
    case Kind::kTime:
      return order_if(theirs.id() == LogicalTypeId::TIME_NS);
    case Kind::kVarint:
    case Kind::kDecimal:
      return order_if(theirs.id() == LogicalTypeId::DECIMAL);
    case Kind::kUuid:
    case Kind::kTimeuuid:
      return theirs.id() == LogicalTypeId::UUID ? Likeness::kEquality : Likeness::kEqualOrMore;
    case Kind::kInet:
      return Likeness::kEqualOrMore;
    default:
      return Likeness::kNone;
  }
}

std::optional<cql::Literal> LiteralOf(const Bound& bound) {
  if (bound.GetExpressionClass() != ExpressionClass::BOUND_CONSTANT) return std::nullopt;
  const duckdb::Value& value = bound.Cast<duckdb::BoundConstantExpression>().value;
  if (value.IsNull()) return cql::Literal();
  if (value.type().IsIntegral() || value.type().id() == LogicalTypeId::DECIMAL) {
    return cql::Literal{Form::kNumber, value.ToString()};
  }
  switch (value.type().id()) {
    case LogicalTypeId::BOOLEAN:
      return cql::Literal{Form::kBoolean, value.ToString()};
    case LogicalTypeId::FLOAT:
    case LogicalTypeId::DOUBLE: {
      const double number = value.type().id() == LogicalTypeId::FLOAT
                                ? duckdb::FloatValue::Get(value)
                                : duckdb::DoubleValue::Get(value);
      if (std::isfinite(number))
        return cql::Literal{Form::kNumber, absl::StrFormat("%.17g", number)};
      return cql::Literal{Form::kNumber, std::isnan(number) ? "NaN"
                                         : number > 0       ? "Infinity"
                                                            : "-Infinity"};
    }
    case LogicalTypeId::VARCHAR:
    case LogicalTypeId::UUID:
    case LogicalTypeId::TIME_NS:
      return cql::Literal{Form::kString, value.ToString()};
    case LogicalTypeId::BLOB:
      return cql::Literal{Form::kBlob, duckdb::StringValue::Get(value)};
    case LogicalTypeId::DATE:
      return cql::Literal{Form::kDateDays, absl::StrCat(duckdb::DateValue::Get(value).days)};
    case LogicalTypeId::TIMESTAMP_TZ:
      return cql::Literal{Form::kTimeMicros,
                          absl::StrCat(duckdb::TimestampTZValue::Get(value).value)};
    default:
      return std::nullopt;
  }
}

std::optional<Op> OpOf(ExpressionType comparison) {
  constexpr std::pair<ExpressionType, Op> kOps[] = {
      {ExpressionType::COMPARE_EQUAL, Op::kEqual},
      {ExpressionType::COMPARE_NOTEQUAL, Op::kNotEqual},
      {ExpressionType::COMPARE_LESSTHAN, Op::kLess},
      {ExpressionType::COMPARE_LESSTHANOREQUALTO, Op::kLessOrEqual},
      {ExpressionType::COMPARE_GREATERTHAN, Op::kGreater},
      {ExpressionType::COMPARE_GREATERTHANOREQUALTO, Op::kGreaterOrEqual}};
  for (const auto& [theirs, ours] : kOps) {
    if (theirs == comparison) return ours;
  }
  return std::nullopt;
}

Test Join(Op op, std::vector<Test> parts) {
  cql::Expression joined{op};
  for (Test& part : parts) {
    if (!part && op == Op::kOr) return std::nullopt;
    if (part) joined.children.push_back(*std::move(part));
  }
  return joined.children.empty() ? std::nullopt : Test(std::move(joined));
}

// Each method gives what covers a test or, if `negated`, what covers its negation.
class Translator {
 public:
  Translator(const cql::Schema& schema, std::span<const uint64_t> columns)
      : schema_(schema), columns_(columns) {}

  Test Cover(const Bound& test, bool negated) const {
    switch (test.GetExpressionClass()) {
      case ExpressionClass::BOUND_CONJUNCTION: {
        std::vector<Test> parts;
        for (const auto& child : test.Cast<duckdb::BoundConjunctionExpression>().children)
          parts.push_back(Cover(*child, negated));
        const bool is_and =
            (test.GetExpressionType() == ExpressionType::CONJUNCTION_AND) != negated;
        return Join(is_and ? Op::kAnd : Op::kOr, std::move(parts));
      }
      case ExpressionClass::BOUND_COMPARISON: {
        const auto& comparison = test.Cast<duckdb::BoundComparisonExpression>();
        const ExpressionType type = test.GetExpressionType();
        if (LiteralOf(*comparison.right))
          return Compare(*comparison.left, type, *comparison.right, negated);
        return Compare(*comparison.right, duckdb::FlipComparisonExpression(type), *comparison.left,
                       negated);
      }
      case ExpressionClass::BOUND_BETWEEN: {
        const auto& between = test.Cast<duckdb::BoundBetweenExpression>();
        return Join(
            negated ? Op::kOr : Op::kAnd,
            {Compare(*between.input, between.LowerComparisonType(), *between.lower, negated),
             Compare(*between.input, between.UpperComparisonType(), *between.upper, negated)});
      }
      case ExpressionClass::BOUND_OPERATOR:
        return CoverOperator(test.Cast<duckdb::BoundOperatorExpression>(), negated);
      case ExpressionClass::BOUND_FUNCTION:
        return CoverFunction(test.Cast<duckdb::BoundFunctionExpression>(), negated);
      default:
        return Leaf(SubjectOf(test), Op::kEqual, {{Form::kBoolean, "true"}}, negated);
    }
  }

 private:
  struct Subject {
    cql::Selector selector;
    cql::TypePtr type;
    Likeness likeness = Likeness::kNone;
  };

  std::optional<Subject> SubjectOf(const Bound& bound) const {
    if (bound.GetExpressionClass() == ExpressionClass::BOUND_COLUMN_REF) {
      const uint64_t reference =
          bound.Cast<duckdb::BoundColumnRefExpression>().binding.column_index;
      if (reference >= columns_.size() || columns_[reference] >= schema_.columns.size())
        return std::nullopt;
      const cql::Column& column = schema_.columns[columns_[reference]];
      return Subject{
          {.columns = {column.name}}, column.type, LikenessOf(*column.type, bound.return_type)};
    }
    if (bound.GetExpressionClass() == ExpressionClass::BOUND_CAST) {
      // Only a cast to a wider integer keeps every value.
      const Bound& inner = *bound.Cast<duckdb::BoundCastExpression>().child;
      const auto size_of = [](const Bound& of) {
        return duckdb::GetTypeIdSize(of.return_type.InternalType());
      };
      const bool widens = inner.return_type.IsIntegral() && bound.return_type.IsIntegral() &&
                          bound.return_type.IsSigned() && size_of(bound) >= size_of(inner);
      return widens ? SubjectOf(inner) : std::nullopt;
    }
    if (bound.GetExpressionClass() != ExpressionClass::BOUND_FUNCTION) return std::nullopt;
    const auto& call = bound.Cast<duckdb::BoundFunctionExpression>();
    if (call.function.name != "map_extract_value" || call.children.size() != 2) return std::nullopt;
    std::optional<Subject> map = SubjectOf(*call.children[0]);
    const std::optional<cql::Literal> key = LiteralOf(*call.children[1]);
    if (!map || !key || map->type->kind != Kind::kMap ||
        map->selector.function != cql::Selector::Function::kColumn ||
        LikenessOf(*map->type->elements[0], call.children[1]->return_type) < Likeness::kEquality) {
      return std::nullopt;
    }
    const cql::TypePtr& value = map->type->elements[1];
    return Subject{{cql::Selector::Function::kMapValue, map->selector.columns, *key},
                   value,
                   LikenessOf(*value, bound.return_type)};
  }

  Test Leaf(const std::optional<Subject>& subject, Op op, std::vector<cql::Literal> literals,
            bool negated) const {
    const bool is_membership =
        op == Op::kEqual || op == Op::kIn || op == Op::kContains || op == Op::kContainsKey;
    const Likeness needed = is_membership && !negated ? Likeness::kEqualOrMore
                            : is_membership || op == Op::kNotEqual || op == Op::kIsNull
                                ? Likeness::kEquality
                                : Likeness::kOrder;
    if (!subject || subject->likeness < needed) return std::nullopt;
    // A stored IPv6 address reads as such text, which in a filter spells the IPv4 one.
    const auto is_mapped = [](const cql::Literal& of) { return of.text.starts_with("::ffff:"); };
    if (subject->likeness == Likeness::kEqualOrMore && std::ranges::any_of(literals, is_mapped))
      return std::nullopt;
    cql::Expression leaf{op, {}, subject->selector, std::move(literals)};
    if (!cql::Bind(leaf, schema_).ok()) return std::nullopt;
    return negated ? cql::Expression{Op::kNot, {std::move(leaf)}} : leaf;
  }

  Test Compare(const Bound& left, ExpressionType comparison, const Bound& right,
               bool negated) const {
    const std::optional<Op> op = OpOf(comparison);
    const std::optional<cql::Literal> literal = LiteralOf(right);
    return op && literal ? Leaf(SubjectOf(left), *op, {*literal}, negated) : std::nullopt;
  }

  Test CoverOperator(const duckdb::BoundOperatorExpression& test, bool negated) const {
    const ExpressionType type = test.GetExpressionType();
    if (test.children.empty()) return std::nullopt;
    const Bound& first = *test.children.front();
    if (type == ExpressionType::OPERATOR_NOT) return Cover(first, !negated);
    if (type == ExpressionType::OPERATOR_IS_NULL || type == ExpressionType::OPERATOR_IS_NOT_NULL) {
      // We take a map's value of no bytes for neither null nor not.
      if (first.GetExpressionClass() != ExpressionClass::BOUND_COLUMN_REF) return std::nullopt;
      return Leaf(SubjectOf(first), Op::kIsNull, {},
                  negated != (type == ExpressionType::OPERATOR_IS_NOT_NULL));
    }
    if (type != ExpressionType::COMPARE_IN && type != ExpressionType::COMPARE_NOT_IN)
      return std::nullopt;
    std::vector<cql::Literal> literals;
    for (const auto& child : std::span(test.children.data(), test.children.size()).subspan(1)) {
      std::optional<cql::Literal> literal = LiteralOf(*child);
      if (!literal) return std::nullopt;
      literals.push_back(*std::move(literal));
    }
    return Leaf(SubjectOf(first), Op::kIn, std::move(literals),
                negated != (type == ExpressionType::COMPARE_NOT_IN));
  }

  Test CoverFunction(const duckdb::BoundFunctionExpression& call, bool negated) const {
    if (call.children.size() != 2) return std::nullopt;
    const std::string& name = call.function.name;
    std::optional<Subject> subject = SubjectOf(*call.children[0]);
    std::optional<cql::Literal> literal = LiteralOf(*call.children[1]);
    if (!subject || !literal || literal->form == Form::kNull) return std::nullopt;
    const cql::Type& type = *subject->type;

    if (type.IsText()) {
      // DuckDB's LIKE has no escape character.
      const std::string pattern = absl::StrReplaceAll(literal->text, {{"\\", "\\\\"}});
      const std::string plain = absl::StrReplaceAll(pattern, {{"%", "\\%"}, {"_", "\\_"}});
      const std::pair<std::string_view, std::string> patterns[] = {
          {"~~", pattern},         {"!~~", pattern},
          {"prefix", plain + "%"}, {"starts_with", plain + "%"},
          {"suffix", "%" + plain}, {"contains", "%" + plain + "%"}};
      for (const auto& [function, like] : patterns) {
        if (name == function)
          return Leaf(subject, Op::kLike, {{Form::kString, like}}, negated != (name == "!~~"));
      }
      return std::nullopt;
    }
    const bool is_map = type.kind == Kind::kMap;
    const bool tests_membership = is_map ? name == "map_contains" || name == "contains"
                                         : (type.kind == Kind::kList || type.kind == Kind::kSet) &&
                                               (name == "contains" || name == "list_contains" ||
                                                name == "array_contains" || name == "list_has");
    // To us, a null element leaves it unknown whether a value is absent.
    if (!tests_membership || negated) return std::nullopt;
    subject->likeness = LikenessOf(*type.elements[0], call.children[1]->return_type);
    return Leaf(subject, is_map ? Op::kContainsKey : Op::kContains, {*literal}, false);
  }

  const cql::Schema& schema_;
  const std::span<const uint64_t> columns_;
};

// Only the values of a key prune, so this lists those of a short range that `filter` requires.
void ListKeys(const cql::Filter& filter, const cql::Schema& schema, std::string& text) {
  for (int column = 0; column < schema.partition_key_size && filter.op == cql::Filter::Op::kAnd;
       ++column) {
    int64_t least = INT64_MIN;
    int64_t most = INT64_MAX;
    for (const cql::Filter& child : filter.children) {
      const cql::Predicate& test = child.predicate;
      if (child.op != cql::Filter::Op::kLeaf || test.test != cql::Predicate::Test::kIn ||
          test.operand.column != column || test.operand.source != cql::Operand::Source::kColumn ||
          test.integer_size == 0) {
        continue;
      }
      if (test.integer_ranges.size() != 1) return;
      least = std::max(least, test.integer_ranges[0].first);
      most = std::min(most, test.integer_ranges[0].second);
    }
    const uint64_t span = static_cast<uint64_t>(most) - static_cast<uint64_t>(least);
    if (least >= most || span >= kMostKeysInRange) continue;
    cql::Expression keys{Op::kIn, {}, {.columns = {schema.columns[column].name}}};
    for (uint64_t step = 0; step <= span; ++step)
      keys.literals.push_back({Form::kNumber, absl::StrCat(least + static_cast<int64_t>(step))});
    absl::StrAppend(&text, " AND ", cql::ToString(keys));
  }
}

}  // namespace

std::string FilterCovering(const duckdb::Expression& test, const cql::Schema& schema,
                           std::span<const uint64_t> columns) {
  const Test cover = Translator(schema, columns).Cover(test, false);
  if (!cover) return "";
  const absl::StatusOr<cql::Filter> filter = cql::Bind(*cover, schema);
  if (!filter.ok()) return "";  // It is past a limit.
  std::string text = cql::ToString(*cover);
  if (filter->op == cql::Filter::Op::kAnd) {
    text = absl::StrCat("(", text, ")");
    ListKeys(*filter, schema, text);
  }
  return text;
}

}  // namespace saiplan::cli
// NOLINTEND(misc-no-recursion)
