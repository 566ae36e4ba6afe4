#include "cql/filter.h"

#include <gmock/gmock.h>

#include <map>

#include "absl/strings/str_join.h"
#include "cql/format.h"
#include "cql/temporal.h"
#include "cql/text.h"
#include "tests/support/samples.h"

namespace saiplan::cql {
namespace {

using testing::HasSubstr;
using Row = std::map<std::string, std::string>;  // Column names to literals.

const Schema& Table() {
  static const Schema kSchema = Must(ParseSchema(absl::StrCat(kPointType, R"(
      CREATE TABLE t (k int PRIMARY KEY, age int, n smallint, big varint, price decimal, f float,
          name text, ok boolean, date date, at timestamp, clock time, id timeuuid, span duration,
          tags set<text>, m map<text, int>, p frozen<point>, "Mixed" int))")));
  return kSchema;
}

bool Passes(const Filter& filter, const Row& row) {
  const auto passes = [&](const Filter& child) { return Passes(child, row); };
  if (filter.op == Filter::Op::kAnd) return std::ranges::all_of(filter.children, passes);
  if (filter.op == Filter::Op::kOr) return std::ranges::any_of(filter.children, passes);
  if (filter.op != Filter::Op::kLeaf) return filter.op == Filter::Op::kTrue;
  const Operand& operand = filter.predicate.operand;
  const auto cell = row.find(operand.name);
  if (cell == row.end()) return filter.predicate.Matches(std::nullopt);
  return filter.predicate.Matches(Must(ParseValue(*operand.type, cell->second)));
}

// SQL's truth value, seen through the filter and its negation; also as ToString prints them.
std::string Truth(const std::string& text, const Row& row) {
  const Expression parsed = Must(ParseExpression(text));
  const bool is_true = Passes(Must(Bind(parsed, Table())), row);
  const bool is_false = Passes(Must(Bind({Expression::Op::kNot, {parsed}}, Table())), row);
  EXPECT_EQ(Passes(Must(BindText(ToString(parsed), Table())), row), is_true) << text;
  EXPECT_EQ(Passes(Must(BindText(ToString(parsed, true), Table())), row), is_false) << text;
  EXPECT_FALSE(is_true && is_false) << text;
  return is_true ? "true" : is_false ? "false" : "unknown";
}

void ExpectAll(const std::string& truth, const Row& row,
               std::initializer_list<const char*> filters) {
  for (const char* filter : filters) EXPECT_EQ(Truth(filter, row), truth) << filter;
}

std::string ErrorOf(std::string_view text) {
  const absl::Status status = BindText(text, Table()).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << text.substr(0, 80);
  return std::string(status.message());
}

TEST(Filter, FollowsThreeValuedLogic) {
  const Row row = {{"age", "5"}, {"ok", "true"}, {"Mixed", "1"}};
  ExpectAll("true", row,
            {"", "WHERE 1=1 and AGE == 5;", "4 < age", "age <> 4", "age IN (NULL, 5)", "ok",
             "ok ALLOW FILTERING", "ok IS TRUE", "n IS NULL", "age is not null", "n = 1 OR age = 5",
             "age NOT BETWEEN NULL AND 4", "age = 5 OR age = 6 AND age = 7",
             "\"Mixed\" = 1 -- note", "n NOT IN ()"});
  ExpectAll("false", row,
            {"n = 1 AND age = 4", "NOT ok", "age BETWEEN 6 AND 4", "age NOT IN (5, NULL)",
             "age IN ()", "(age = 5 OR age = 6) AND age = 7", "FALSE", "ok IS NOT TRUE"});
  ExpectAll("unknown", row,
            {"n = 1", "n != 1", "age = NULL", "age > NULL", "age NOT IN (4, NULL)", "n < 100000",
             "age BETWEEN 4 AND NULL", "n = 1 OR age = 4", "name LIKE '%'", "tags CONTAINS 'a'",
             "n = 6.5"});
}

TEST(Filter, ComparesNumbersAsWritten) {
  const Row row = {{"n", "-7"}, {"f", "0.1"}, {"price", "1.50"}, {"big", "18446744073709551616"}};
  ExpectAll(
      "true", row,
      {"n < -6.5", "n > -7.5", "n = -7.0", "n = -.7e1", "n < 100000", "n > -1e999999999999",
       "n < NaN", "n != -6.5", "n < 1e-999999999", "f = 0.1", "f < 'Infinity'", "f > -Infinity",
       "price = 1.5", "price < Infinity", "big > 18446744073709551615.5", "big < 1e20"});
  ExpectAll("false", row,
            {"n >= -6.5", "n <= -7.5", "n = 65529", "f > 0.1", "price IN (1.51, NaN)"});
  ExpectAll("true", {{"f", "NaN"}}, {"f = NaN", "f > Infinity"});
  ExpectAll("true", {{"f", "-0.0"}}, {"f = 0", "f >= 0"});
}

TEST(Filter, ReadsDatesAsPeopleTypeThem) {
  const Row row = {{"at", "1706708700000"}, {"date", "'2024-01-31'"}, {"clock", "49500000000000"}};
  for (const char* spelling :
       {"2024-01-31 13:45", "2024-1-31T13:45:00.000Z", "2024-01-31 14:45:00+0100",
        "2024-01-31t08:15-05:30", "2024/01/31 13:45:00 UTC", "2024-01-31 15:45 GMT+2",
        "20240131T134500Z", "31.01.2024 13:45", "01/31/2024 1:45 PM", "Jan 31, 2024, 1:45pm",
        "31-JAN-2024 13:45:00,0", " 1706708700000 ", "2024-01-31 13:45:00.000000+0000"}) {
    EXPECT_EQ(Truth(absl::StrCat("at = TIMESTAMP '", spelling, "'"), row), "true") << spelling;
  }
  ExpectAll("true", row,
            {"date = DATE '2024-01-31'", "DATE '2024-02-01' > date", "date < '2024-01-31 00:00:01'",
             "date = 2147503401", "at > '2024-01-31'", "at < '2024-01-31 13:45:00.0001'",
             "at > '2024-01-31 13:44:59.9999'", "at != '2024-01-31 13:45:00.0001'",
             "clock = '13:45'", "clock = TIME '1:45:00 pm'"});
  EXPECT_EQ(Must(ParseTimestamp("1969-12-31T23:59:59.5Z")), absl::FromUnixMillis(-500));
  for (const char* filter : {"date = '01/02/2024'", "date = '24-01-31'", "date = 20240131",
                             "at > '20240131'", "at > '2024'", "at > '2024-01-31 13:45 CST'"}) {
    EXPECT_THAT(ErrorOf(filter), HasSubstr("ambiguous")) << filter;
  }
  EXPECT_THAT(ErrorOf("date = '2023-02-29'"), HasSubstr("no such day"));
  EXPECT_THAT(ErrorOf("date = 2024-01-31"), HasSubstr("single quotes"));
  EXPECT_THAT(ErrorOf("clock = '24:00'"), HasSubstr("no such time"));
}

TEST(Filter, TypesAProgramsLiterals) {
  using Form = Literal::Form;
  const auto text = [](const char* column, Literal literal) {
    return ToString(
        Expression{Expression::Op::kEqual, {}, {.columns = {column}}, {std::move(literal)}});
  };
  EXPECT_EQ(text("date", {Form::kDateDays, "-719162"}), "date = DATE '0001-01-01'");
  EXPECT_EQ(text("at", {Form::kTimeMicros, "-1"}), "at = TIMESTAMP '1969-12-31 23:59:59.999999Z'");
  EXPECT_EQ(text("clock", {Form::kTimeNanos, "1"}), "clock = TIME '00:00:00.000000001'");
  EXPECT_EQ(text("a\"b", {Form::kNumber, "1 OR 'x'"}), R"("a""b" = '1 OR ''x''')");
  EXPECT_FALSE(Bind({Expression::Op::kBetween, {}, {.columns = {"age"}}}, Table()).ok());
  EXPECT_FALSE(Bind({Expression::Op::kNot}, Table()).ok());
}

TEST(Filter, LooksIntoTextAndCollections) {
  const Row row = {{"name", "'né 50%'"},
                   {"tags", "{'b', 'a'}"},
                   {"m", "{'x': 1}"},
                   {"p", "{x: 1}"},
                   {"span", "90m"}};
  ExpectAll("true", row,
            {"name LIKE 'n_ %'", "name LIKE '%0\\%'", "name NOT LIKE 'N%'", "name > 'nz'",
             "tags CONTAINS 'a'", "tags NOT CONTAINS 'c'", "tags = {'a', 'b', 'a'}",
             "m CONTAINS KEY 'x'", "m CONTAINS 1", "m['x'] < 1.5", "m['y'] IS NULL",
             "m['x'] IS NOT NULL", "p = {label: NULL, x: 1}", "span = 1h30m", "span = PT1H30M",
             "span = 'P0000-00-00T01:30:00'"});
  ExpectAll("false", row,
            {"name LIKE 'né'", "name LIKE 'n__ %'", "m CONTAINS 1.5", "m['x'] != 1", "p = {x: 2}"});
  ExpectAll("unknown", row, {"m['y'] = 1", "tags CONTAINS NULL"});
}

bool SlowLike(std::string_view pattern, std::string_view text) {
  if (pattern.empty()) return text.empty();
  if (pattern[0] == '%' && SlowLike(pattern.substr(1), text)) return true;
  if (text.empty() || (pattern[0] != '%' && pattern[0] != '_' && pattern[0] != text[0]))
    return false;
  return SlowLike(pattern.substr(pattern[0] == '%' ? 0 : 1), text.substr(1));
}

TEST(Like, AgreesWithItsDefinition) {
  Samples samples(3);
  for (int i = 0; i < 20'000; ++i) {
    std::string pattern;
    std::string text;
    for (size_t n = samples.Below(7); n > 0; --n) pattern += samples.OneOf({'a', 'b', '%', '_'});
    for (size_t n = samples.Below(7); n > 0; --n) text += samples.OneOf({'a', 'b', '%'});
    ASSERT_EQ(MatchesLike(pattern, text), SlowLike(pattern, text)) << pattern << " " << text;
  }
}

TEST(Filter, ComparisonsAgreeWithTheOrder) {
  Samples samples(4);
  for (const char* name : kScalarTypes) {
    const Schema schema =
        Must(ParseSchema(absl::StrCat("CREATE TABLE t (v ", name, " PRIMARY KEY)")));
    const Type& type = *schema.columns[0].type;
    for (int i = 0; i < 300; ++i) {
      const std::string bound = samples.Of(type);
      const std::string value = samples.Of(type);
      std::string literal;
      ASSERT_EQ(AppendLiteral(type, bound, literal), absl::OkStatus());
      const int order = CompareSql(type, value, bound);
      for (const auto& [op, expected] : {std::pair{"<", order < 0},
                                         {"<=", order <= 0},
                                         {"=", order == 0},
                                         {"!=", order != 0},
                                         {">=", order >= 0},
                                         {">", order > 0}}) {
        const Filter filter = Must(BindText(absl::StrCat("v ", op, " ", literal), schema));
        ASSERT_EQ(filter.predicate.Matches(value), expected) << name << op << literal;
      }
    }
  }
}

TEST(Filter, NamesWhatIsWrong) {
  EXPECT_EQ(ErrorOf("name = 'é' AND\n age >> 3"),
            "syntax error at line 2, column 7: expected a value, found >\n   age >> 3\n        ^");
  EXPECT_EQ(ErrorOf("aeg > 3"), "unknown column aeg; did you mean age?");
  EXPECT_EQ(ErrorOf("Mixed = 3"), "unknown column mixed; did you mean \"Mixed\"?");
  EXPECT_EQ(ErrorOf("FALSE AND n = 'old'"), "n: 'old' is not a valid smallint");
  EXPECT_THAT(ErrorOf("name = \"Ann\""), HasSubstr("text takes single quotes"));
  EXPECT_THAT(ErrorOf("age > n"), HasSubstr("not a column"));
  EXPECT_THAT(ErrorOf("token(k) > token(3)"), HasSubstr("the only functions that are values"));
  EXPECT_THAT(ErrorOf("age > TIMESTAMP WITH TIME ZONE '2025-01-01'"), HasSubstr("the zone"));
  EXPECT_THAT(ErrorOf("p.y = 1"), HasSubstr("no field y"));
  EXPECT_THAT(ErrorOf("(k, age) > (1, 2)"), HasSubstr("takes one column"));
  EXPECT_THAT(ErrorOf("name = ‘Ann’"), HasSubstr("curly quote"));
  EXPECT_THAT(ErrorOf("name = 'Ann"), HasSubstr("never closed"));
  EXPECT_THAT(ErrorOf("(age = 1"), HasSubstr("')'"));
  EXPECT_THAT(ErrorOf("age LIKE '1%'"), HasSubstr("needs text, not int"));
  EXPECT_THAT(ErrorOf("tags CONTAINS KEY 'a'"), HasSubstr("needs a map"));
  EXPECT_THAT(ErrorOf("p = {y: 1}"), HasSubstr("no field y"));
  EXPECT_THAT(ErrorOf("token(age) > 0"), HasSubstr("token(k)"));
  EXPECT_THAT(ErrorOf("writetime(k) > 0"), HasSubstr("primary key"));
  EXPECT_THAT(ErrorOf("id = 00000000-0000-4000-8000-000000000000"), HasSubstr("version"));
}

TEST(Filter, TakesLongListsAndChainsAsOneSearch) {
  std::vector<int> values(100'000);
  for (int i = 0; i < 100'000; ++i) values[i] = 2 * (i * 7919 % 100'000);
  for (const std::string& text : {"age IN (" + absl::StrJoin(values, ",") + ")",
                                  "age = " + absl::StrJoin(values, " OR age = "),
                                  "NOT (age != " + absl::StrJoin(values, " AND age != ") + ")"}) {
    const Filter filter = Must(BindText(text, Table()));
    EXPECT_EQ(filter.predicate.intervals.size(), values.size());
    EXPECT_LT(filter.predicate.text.size(), 300);
    EXPECT_TRUE(Passes(filter, {{"age", "199998"}}));
    EXPECT_FALSE(Passes(filter, {{"age", "199997"}}));
  }
  values.resize(20);
  const Filter others = Must(BindText("age != " + absl::StrJoin(values, " AND age != "), Table()));
  EXPECT_TRUE(Passes(others, {{"age", "1"}}));
  EXPECT_FALSE(Passes(others, {{"age", "15838"}}));
}

TEST(Filter, StatesItsLimits) {
  EXPECT_TRUE(BindText(std::string(500, '(') + "ok" + std::string(500, ')'), Table()).ok());
  EXPECT_THAT(ErrorOf(std::string(1'000'000, '(')), HasSubstr("limit of 500"));
  EXPECT_THAT(ErrorOf("tags = " + std::string(1'000'000, '[')), HasSubstr("nested too deeply"));
  EXPECT_THAT(ErrorOf(std::string(kMaxFilterBytes + 1, ' ')), HasSubstr("32 MiB"));
  EXPECT_THAT(ErrorOf("big > 1e999999999"), HasSubstr("limit of the exponent"));
  std::string many = "TRUE";
  for (size_t i = 0; i <= kMaxPredicates; ++i) many += " AND tags CONTAINS 'a'";
  EXPECT_THAT(ErrorOf(many), HasSubstr("limit of 10000"));
  Expression deep;
  for (int i = 0; i < 600; ++i) deep = {Expression::Op::kNot, {std::move(deep)}};
  EXPECT_THAT(Bind(deep, Table()).status().message(), HasSubstr("limit of 500"));
}

TEST(Operand, TakesExactNamesFirst) {
  EXPECT_EQ(Must(ParseOperand("Mixed", Table())).name, "Mixed");
  EXPECT_EQ(Must(ParseOperand(" AGE ", Table())).name, "age");
  EXPECT_EQ(Must(ParseOperand("WRITETIME(\"Mixed\")", Table())).name, "writetime(Mixed)");
  EXPECT_EQ(Must(ParseOperand("token()", Table())).name, "token(k)");
  EXPECT_THAT(ParseOperand("na me", Table()).status().message(), HasSubstr("did you mean name?"));
}

}  // namespace
}  // namespace saiplan::cql
