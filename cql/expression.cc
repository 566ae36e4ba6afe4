#include "cql/expression.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "cql/lexer.h"
#include "cql/literal.h"
#include "cql/temporal.h"
#include "cql/type.h"

namespace saiplan::cql {
namespace {

using Class = Lexer::Class;
using Form = Literal::Form;
using Op = Expression::Op;

struct Comparison {
  std::string_view symbol;
  Op op;
  Op mirrored;
};

constexpr Comparison kComparisons[] = {
    {"=", Op::kEqual, Op::kEqual},        {"==", Op::kEqual, Op::kEqual},
    {"!=", Op::kNotEqual, Op::kNotEqual}, {"<>", Op::kNotEqual, Op::kNotEqual},
    {"<", Op::kLess, Op::kGreater},       {"<=", Op::kLessOrEqual, Op::kGreaterOrEqual},
    {">", Op::kGreater, Op::kLess},       {">=", Op::kGreaterOrEqual, Op::kLessOrEqual},
};

Expression Negate(Expression inner) {
  Expression outer{Op::kNot};
  outer.children.push_back(std::move(inner));
  return outer;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text) {}

  absl::StatusOr<Expression> WholeFilter() {
    in_.Take("WHERE");
    if (in_.AtEnd()) return Expression();
    ASSIGN_OR_RETURN(Expression expression, Chain(Op::kOr, 0));
    if (in_.Take("ALLOW")) RETURN_IF_ERROR(in_.Expect("FILTERING"));
    in_.Take(";");
    if (!in_.AtEnd()) return in_.Expected("AND, OR or the end");
    return expression;
  }

  template <typename T>
  absl::StatusOr<T> Whole(absl::StatusOr<T> part) {
    if (part.ok() && !in_.AtEnd()) return in_.Expected("the end");
    return part;
  }

  absl::StatusOr<Selector> ReadSelector() {
    using Function = Selector::Function;
    Selector selector;
    if (in_.kind() == Class::kWord && in_.Following().At("(")) {
      for (const auto& [name, function] : kFunctions) {
        if (in_.At(name)) selector.function = function;
      }
      if (selector.function == Function::kColumn) {
        return in_.Error(
            "unknown function; there are lower(), token(), writetime(), maxwritetime() and ttl()");
      }
      in_ = in_.Following().Following();
      if (selector.function == Function::kToken && in_.Take(")")) return selector;
      do {
        RETURN_IF_ERROR(Count());
        ASSIGN_OR_RETURN(selector.columns.emplace_back(), in_.TakeName("a column"));
      } while (selector.function == Function::kToken && in_.Take(","));
      RETURN_IF_ERROR(in_.Expect(")"));
      return selector;
    }
    if (in_.AtAny("AND", "OR", "IN", "IS")) return in_.Expected("a column");
    ASSIGN_OR_RETURN(selector.columns.emplace_back(), in_.TakeName("a column"));
    while (in_.AtAny(".", "[")) {
      if (std::ssize(selector.path) == kMaxTypeDepth)
        return in_.Error("this part is nested too deeply");
      selector.function = Function::kPart;
      ASSIGN_OR_RETURN(selector.path.emplace_back(), ReadStep());
    }
    if (selector.path.size() == 1 && selector.path[0].field.empty()) {
      return Selector{Function::kMapValue, selector.columns, selector.path[0].key};
    }
    return selector;
  }

  absl::StatusOr<Literal> ReadLiteral(int depth) {
    RETURN_IF_ERROR(Count());
    if (depth > kMaxTypeDepth) return in_.Error("this value is nested too deeply");
    if (in_.Take("[")) return ReadElements(Form::kList, "]", depth + 1);
    if (in_.Take("(")) return ReadElements(Form::kTuple, ")", depth + 1);
    if (in_.Take("{")) return ReadBraces(depth + 1);
    if (in_.Take("NULL")) return Literal();
    if (in_.AtAny("TRUE", "FALSE")) return Literal{Form::kBoolean, in_.TakeText()};
    if (AtTypedString()) in_.Advance();
    if (in_.kind() == Class::kString) return Literal{Form::kString, in_.TakeText()};
    if (in_.kind() == Class::kUuid) return Literal{Form::kUuid, in_.TakeText()};
    if (in_.kind() == Class::kBlob) {
      Literal blob{Form::kBlob};
      if (!absl::HexStringToBytes(in_.lexeme().substr(2), &blob.text)) {
        return in_.Error("a blob takes pairs of hexadecimal digits");
      }
      in_.Advance();
      return blob;
    }
    const std::string sign = in_.Take("-") ? "-" : "";
    if (sign.empty()) in_.Take("+");
    if (in_.Take("NaN")) return Literal{Form::kNumber, "NaN"};
    if (in_.Take("Infinity") || in_.Take("Inf")) return Literal{Form::kNumber, sign + "Infinity"};
    if (in_.kind() == Class::kNumber) {
      if (in_.rest().substr(in_.lexeme().size()).starts_with('-') && in_.Following().At("-")) {
        return in_.Error("a date takes single quotes");
      }
      return Literal{Form::kNumber, sign + in_.TakeText()};
    }
    if (in_.kind() == Class::kDuration || (in_.AtName() && ParseDuration(in_.lexeme()).ok())) {
      return Literal{Form::kDuration, sign + in_.TakeText()};
    }
    if (!in_.AtName()) return in_.Expected("a value");
    if (in_.Following().At("(")) return ReadTimeuuidBound(depth);
    if (in_.Following().At("WITH")) return in_.Error("write the zone inside the quotes alone");
    return in_.Expected("a value, not a column (text takes single quotes)");
  }

 private:
  absl::Status Count() {
    if (++terms_ <= kMaxFilterTerms) return absl::OkStatus();
    return Invalid("the filter has more than the limit of ", kMaxFilterTerms,
                   " operators and values");
  }

  absl::StatusOr<Selector::Step> ReadStep() {
    Selector::Step step;
    if (in_.Take(".")) {
      ASSIGN_OR_RETURN(step.field, in_.TakeName("a field"));
      return step;
    }
    in_.Advance();
    ASSIGN_OR_RETURN(step.key, ReadLiteral(0));
    RETURN_IF_ERROR(in_.Expect("]"));
    return step;
  }

  absl::StatusOr<Literal> ReadTimeuuidBound(int depth) {
    if (!AtTimeuuidBound()) {
      return in_.Error("the only functions that are values are minTimeuuid() and maxTimeuuid()");
    }
    const bool is_max = in_.TakeText().starts_with("max");
    in_.Advance();
    ASSIGN_OR_RETURN(const Literal time, ReadLiteral(depth + 1));
    RETURN_IF_ERROR(in_.Expect(")"));
    return TimeuuidBound(time, is_max);
  }

  bool AtTimeuuidBound() const {
    return in_.AtAny("minTimeuuid", "maxTimeuuid", "min_timeuuid", "max_timeuuid") &&
           in_.Following().At("(");
  }

  absl::StatusOr<Expression> Chain(Op op, int depth) {
    Expression chain{op};
    do {
      ASSIGN_OR_RETURN(chain.children.emplace_back(),
                       op == Op::kOr ? Chain(Op::kAnd, depth) : Factor(depth));
    } while (in_.Take(op == Op::kOr ? "OR" : "AND"));
    if (chain.children.size() == 1) return std::move(chain.children[0]);
    return chain;
  }

  absl::StatusOr<Expression> Factor(int depth) {
    if (depth > kMaxFilterDepth) {
      return in_.Error(
          absl::StrCat("nested deeper than the limit of ", kMaxFilterDepth, " levels"));
    }
    RETURN_IF_ERROR(Count());
    if (in_.Take("NOT")) {
      ASSIGN_OR_RETURN(Expression inner, Factor(depth + 1));
      return Negate(std::move(inner));
    }
    if (!in_.Take("(")) return AtLiteral() ? MirroredLeaf() : Leaf();
    ASSIGN_OR_RETURN(Expression inner, Chain(Op::kOr, depth + 1));
    if (!in_.Take(")")) return in_.Expected("AND, OR or ')'");
    return inner;
  }

  bool AtTypedString() const {
    return in_.AtAny("DATE", "TIME", "TIMESTAMP", "UUID") &&
           in_.Following().kind() == Class::kString;
  }

  bool AtLiteral() const {
    if (in_.kind() == Class::kSymbol) return in_.AtAny("-", "+", "[", "{");
    if (!in_.AtName()) return !in_.AtEnd();
    return in_.AtAny("NULL", "TRUE", "FALSE", "NaN", "Infinity") || AtTypedString() ||
           AtTimeuuidBound();
  }

  const Comparison* TakeComparison() {
    for (const Comparison& comparison : kComparisons) {
      if (in_.Take(comparison.symbol)) return &comparison;
    }
    return nullptr;
  }

  // A leaf that starts with a literal: 5 < n, TRUE, or the 1 = 1 of generated SQL.
  [[gnu::noinline]] absl::StatusOr<Expression> MirroredLeaf() {
    ASSIGN_OR_RETURN(Literal literal, ReadLiteral(0));
    const Comparison* const comparison = TakeComparison();
    if (comparison == nullptr) {
      if (literal.form != Form::kBoolean) return in_.Expected("a comparison");
      return Expression{literal.text == "true" ? Op::kTrue : Op::kFalse};
    }
    if (comparison->op == Op::kEqual && literal.form == Form::kNumber &&
        (literal.text == "0" || literal.text == "1") && in_.AtAny("0", "1")) {
      return Expression{in_.TakeText() == literal.text ? Op::kTrue : Op::kFalse};
    }
    if (AtLiteral()) return in_.Expected("a column");
    Expression leaf{comparison->mirrored};
    ASSIGN_OR_RETURN(leaf.selector, ReadSelector());
    leaf.literals.push_back(std::move(literal));
    return leaf;
  }

  [[gnu::noinline]] absl::StatusOr<Expression> Leaf() {
    Expression leaf;
    ASSIGN_OR_RETURN(leaf.selector, ReadSelector());
    if (in_.Take("IS")) return IsTest(std::move(leaf));
    if (in_.AtEnd() || in_.AtAny("AND", "OR", ")", ";", "ALLOW")) {
      leaf.op = Op::kEqual;
      leaf.literals.push_back({Form::kBoolean, "true"});
      return leaf;
    }
    const bool negated = in_.Take("NOT");
    if (in_.Take("IN")) {
      leaf.op = Op::kIn;
      RETURN_IF_ERROR(in_.Expect("("));
      ASSIGN_OR_RETURN(Literal list, ReadElements(Form::kTuple, ")", 0));
      leaf.literals = std::move(list.elements);
    } else {
      ASSIGN_OR_RETURN(leaf.op, Operator(negated));
      ASSIGN_OR_RETURN(leaf.literals.emplace_back(), ReadLiteral(0));
    }
    if (leaf.op == Op::kBetween) {
      RETURN_IF_ERROR(in_.Expect("AND"));
      ASSIGN_OR_RETURN(leaf.literals.emplace_back(), ReadLiteral(0));
    }
    return negated ? Negate(std::move(leaf)) : std::move(leaf);
  }

  absl::StatusOr<Op> Operator(bool after_not) {
    if (in_.Take("BETWEEN")) return Op::kBetween;
    if (in_.Take("LIKE")) return Op::kLike;
    if (in_.Take("ILIKE")) return Op::kILike;
    if (in_.Take("CONTAINS")) return in_.Take("KEY") ? Op::kContainsKey : Op::kContains;
    if (after_not) return in_.Expected("IN, BETWEEN, LIKE, ILIKE or CONTAINS");
    if (const Comparison* comparison = TakeComparison()) return comparison->op;
    if (in_.At(",")) return in_.Error("a comparison takes one column; join several with AND or OR");
    return in_.Expected("an operator such as =, <, IN or IS");
  }

  absl::StatusOr<Expression> IsTest(Expression leaf) {
    const bool negated = in_.Take("NOT");
    leaf.op = Op::kIsNull;
    if (in_.AtAny("TRUE", "FALSE")) {
      Expression equal{Op::kEqual, {}, leaf.selector, {{Form::kBoolean, in_.TakeText()}}};
      if (!negated) return Expression{Op::kAnd, {std::move(equal), Negate(std::move(leaf))}};
      return Expression{Op::kOr, {Negate(std::move(equal)), std::move(leaf)}};
    }
    RETURN_IF_ERROR(in_.Expect("NULL"));
    return negated ? Negate(std::move(leaf)) : std::move(leaf);
  }

  absl::StatusOr<Literal> ReadElements(Form form, std::string_view close, int depth) {
    Literal list{form};
    if (in_.Take(close)) return list;
    do {
      ASSIGN_OR_RETURN(list.elements.emplace_back(), ReadLiteral(depth));
    } while (in_.Take(","));
    if (!in_.Take(close)) return in_.Expected(absl::StrCat("',' or '", close, "'"));
    return list;
  }

  absl::StatusOr<Literal> ReadBraces(int depth) {
    Literal braces{Form::kSet};
    if (in_.Take("}")) return braces;
    if (in_.AtName() && !AtLiteral() && in_.Following().At(":")) braces.form = Form::kUdt;
    do {
      if (braces.form == Form::kUdt) {
        ASSIGN_OR_RETURN(std::string field, in_.TakeName("a field"));
        braces.elements.push_back({Form::kString, std::move(field)});
      } else {
        ASSIGN_OR_RETURN(braces.elements.emplace_back(), ReadLiteral(depth));
        if (braces.elements.size() == 1 && in_.At(":")) braces.form = Form::kMap;
      }
      if (braces.form == Form::kSet) continue;
      RETURN_IF_ERROR(in_.Expect(":"));
      ASSIGN_OR_RETURN(braces.elements.emplace_back(), ReadLiteral(depth));
    } while (in_.Take(","));
    if (!in_.Take("}")) return in_.Expected("',' or '}'");
    return braces;
  }

  Lexer in_;
  size_t terms_ = 0;
};

}  // namespace

absl::StatusOr<Expression> ParseExpression(std::string_view text) {
  if (text.size() > kMaxFilterBytes) {
    return Invalid("the filter is longer than the limit of ", kMaxFilterBytes >> 20, " MiB");
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return Invalid("the filter is in UTF-16; save it as UTF-8");
  }
  return Parser(text).WholeFilter();
}

absl::StatusOr<Selector> ParseSelector(std::string_view text) {
  Parser parser(text);
  return parser.Whole(parser.ReadSelector());
}

absl::StatusOr<Literal> ParseLiteral(std::string_view text) {
  Parser parser(text);
  return parser.Whole(parser.ReadLiteral(0));
}

}  // namespace saiplan::cql
