#include "cql/value.h"

#include <gmock/gmock.h>

#include <regex>

#include "absl/strings/ascii.h"
#include "cql/comparable.h"
#include "cql/format.h"
#include "tests/support/truth.h"

namespace saiplan::cql {
namespace {

int Sign(int order) { return (order > 0) - (order < 0); }

std::string Json(std::string_view type, std::string_view literal) {
  std::string json;
  EXPECT_EQ(AppendJson(*TypeNamed(type), Must(ParseValue(*TypeNamed(type), literal)), json),
            absl::OkStatus());
  return json;
}

class FixtureTest : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Cql, FixtureTest,
                         testing::Values("types_nb", "indexed", "wide_da", "ascending",
                                         "descending", "hazard_numbers", "hazard_decimal_keys",
                                         "counters"));

TEST_P(FixtureTest, TokensAreCassandras) {
  const Schema schema = FixtureSchema(GetParam());
  for (const TrueRow& row : TrueRows(GetParam())) {
    std::vector<std::string_view> parts;
    for (int i = 0; i < schema.partition_key_size; ++i) parts.emplace_back(row.values[i].value());
    const std::string key = JoinPartitionKey(parts);
    ASSERT_EQ(TokenOf(key), row.token);
    std::vector<std::string_view> split;
    ASSERT_TRUE(SplitPartitionKey(key, parts.size(), split));
    ASSERT_EQ(split, parts);
  }
}

TEST_P(FixtureTest, JsonIsCassandras) {
  const Schema schema = FixtureSchema(GetParam());
  const std::vector<TrueRow> rows = TrueRows(GetParam());
  const auto lines = ReadLines(FixturePath(absl::StrCat(GetParam(), ".truth/rows.jsonl")));
  ASSERT_EQ(rows.size(), lines.size());
  for (size_t r = 0; r < rows.size(); ++r) {
    std::string json = "{";
    for (size_t c = 0; c < schema.columns.size(); ++c) {
      const Column& column = schema.columns[c];
      const char* quote = absl::AsciiStrToLower(column.name) == column.name ? "" : "\\\"";
      absl::StrAppend(&json, c > 0 ? ", \"" : "\"", quote, column.name, quote, "\": ");
      if (const auto& value = rows[r].values[c]) {
        ASSERT_EQ(AppendJson(*column.type, *value, json), absl::OkStatus());
      } else {
        json += "null";
      }
    }
    // SELECT JSON prints these as null, and as a map's key "null".
    json = std::regex_replace(json, std::regex(R"re("(NaN|-?Infinity)":)re"), R"("null":)");
    json = std::regex_replace(json, std::regex(R"re(\\?"(NaN|-?Infinity)\\?")re"), "null");
    ASSERT_EQ(json + "}", lines[r]);
  }
}

TEST_P(FixtureTest, ClusteringsAreInCassandrasOrder) {
  const Schema schema = FixtureSchema(GetParam());
  std::optional<Token> last_token;
  std::string last;
  for (const TrueRow& row : TrueRows(GetParam())) {
    std::vector<MarshalType> types;
    std::vector<Value> values;
    for (int i = schema.partition_key_size; i < schema.partition_key_size + schema.clustering_size;
         ++i) {
      types.push_back({schema.columns[i].type, schema.columns[i].descending});
      values.emplace_back(row.values[i]);
    }
    std::string comparable;
    AppendComparableClustering(types, values, kExactClustering, comparable);
    ASSERT_TRUE(last_token != row.token || last < comparable) << row.token;
    last_token = row.token;
    last = comparable;
  }
}

TEST_P(FixtureTest, LiteralsReadBack) {
  const Schema schema = FixtureSchema(GetParam());
  for (const TrueRow& row : TrueRows(GetParam())) {
    for (size_t c = 0; c < schema.columns.size(); ++c) {
      const auto& value = row.values[c];
      if (!value) continue;
      const Type& type = *schema.columns[c].type;
      std::string literal;
      ASSERT_EQ(AppendLiteral(type, *value, literal), absl::OkStatus());
      ASSERT_EQ(CompareStored(type, Must(ParseValue(type, literal)), *value), 0) << literal;
    }
  }
}

class TypeTest : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Scalar, TypeTest, testing::ValuesIn(kScalarTypes));
INSTANTIATE_TEST_SUITE_P(Frozen, TypeTest, testing::ValuesIn(kFrozenTypes));

TEST_P(TypeTest, ComparableBytesHaveTheStoredOrder) {
  const TypePtr type = TypeNamed(GetParam());
  Samples samples(1);
  // Cassandra's own two orders disagree on a NaN with its sign bit set.
  const auto next = [&] {
    std::string value = samples.Of(*type);
    while (absl::StrContains(value, "\xFF\xC0") || absl::StrContains(value, "\xFF\xF8"))
      value = samples.Of(*type);
    return value;
  };
  for (int i = 0; i < 3000; ++i) {
    const std::string a = next();
    const std::string b = next();
    std::string left;
    std::string right;
    ASSERT_TRUE(AppendComparable(*type, a, left) && AppendComparable(*type, b, right));
    ASSERT_EQ(Sign((left + '\x38').compare(right + '\x38')), Sign(CompareStored(*type, a, b)))
        << absl::BytesToHexString(a) << " " << absl::BytesToHexString(b);
    ASSERT_EQ(Sign(CompareSql(*type, a, b)), -Sign(CompareSql(*type, b, a)));
    ASSERT_TRUE(CompareSql(*type, a, b) != 0 || !HasOneSpelling(*type, a) || a == b);
  }
}

TEST_P(TypeTest, LiteralsReadBack) {
  const TypePtr type = TypeNamed(GetParam());
  Samples samples(2);
  for (int i = 0; i < 1000; ++i) {
    const std::string value = samples.Of(*type);
    std::string literal;
    ASSERT_EQ(AppendLiteral(*type, value, literal), absl::OkStatus());
    ASSERT_EQ(CompareStored(*type, Must(ParseValue(*type, literal)), value), 0) << literal;
  }
}

TEST(Comparable, EscapingReadsBackAndKeepsOrder) {
  std::vector<std::string> all = {""};
  for (size_t i = 0; all[i].size() < 4; ++i) {
    for (const char byte : {'\0', '\1', '\xFE', '\xFF'}) all.push_back(all[i] + byte);
  }
  std::ranges::sort(all);
  std::string last;
  for (const std::string& bytes : all) {
    std::string escaped;
    std::string back;
    AppendEscaped(bytes, escaped);
    ASSERT_TRUE(UnescapeBytes(escaped, back));
    ASSERT_EQ(back, bytes);
    ASSERT_LT(last, escaped);
    last = escaped;
  }
  EXPECT_FALSE(UnescapeBytes("no terminator", last));
}

TEST(CompareSql, JoinsTheZerosAndPutsNaNLast) {
  const auto compare = [](std::string_view name, std::string_view a, std::string_view b) {
    const TypePtr type = TypeNamed(name);
    return Sign(CompareSql(*type, Must(ParseValue(*type, a)), Must(ParseValue(*type, b))));
  };
  EXPECT_EQ(compare("frozen<list<float>>", "[-0.0]", "[0.0]"), 0);
  EXPECT_EQ(compare("double", "NaN", "Infinity"), 1);
  EXPECT_EQ(compare("decimal", "1e2000000000", "10e1999999999"), 0);
  EXPECT_EQ(compare("inet", "'255.0.0.0'", "'2001::'"), -1);
  EXPECT_EQ(compare("inet", "'0.0.0.0'", "'::1'"), 1);
}

TEST(Json, PrintsNumbersAsJava17Does) {
  EXPECT_EQ(Json("float", "123456792"), "1.23456792E8");
  EXPECT_EQ(Json("float", "1.4e-45"), "1.4E-45");
  EXPECT_EQ(Json("double", "2e23"), "1.9999999999999998E23");
  EXPECT_EQ(Json("double", "5e-324"), "4.9E-324");
  EXPECT_EQ(Json("frozen<list<double>>", "[0.001, 0.0001, 9999999, 1e7, NaN]"),
            R"([0.001, 1.0E-4, 9999999.0, 1.0E7, "NaN"])");
  EXPECT_EQ(Json("frozen<list<decimal>>", "[0.000001, 0.0000001, 1e3, -12.50, 0e-9]"),
            "[0.000001, 1E-7, 1E+3, -12.50, 0E-9]");
}

TEST(Json, EscapesAByteWhereverItStands) {
  const auto json = [](const std::string& text) {
    std::string out;
    return AppendJson(*NativeType(Kind::kText), text, out).ok() ? out : "refused";
  };
  for (int byte = 0; byte < 256; ++byte) {
    const std::string alone = json(std::string(1, static_cast<char>(byte)));
    for (size_t before = 0; before < 18; ++before) {
      const std::string left(before, 'a');
      const std::string right(17 - before, 'z');
      ASSERT_EQ(
          json(left + static_cast<char>(byte) + right),
          byte >= 0x80 ? "refused" : '"' + left + alone.substr(1, alone.size() - 2) + right + '"');
    }
  }
}

TEST(Json, RefusesMalformedValues) {
  for (const auto& [type, hex] : {std::pair{"int", "0102"},
                                  {"text", "c0"},
                                  {"time", "7f00000000000000"},
                                  {"decimal", "00000001"},
                                  {"frozen<list<int>>", "7fffffff"},
                                  {"frozen<point>", "00000009"},
                                  {"duration", "02"}}) {
    std::string json;
    EXPECT_EQ(AppendJson(*TypeNamed(type), Unhex(hex), json).code(), absl::StatusCode::kDataLoss)
        << type;
  }
}

TEST(ToScaledInteger, NeverRounds) {
  const auto scaled = [](const std::string& literal, int scale) {
    const TypePtr type = NativeType(Kind::kDecimal);
    return ToScaledInteger(*type, Must(ParseValue(*type, literal)), scale);
  };
  EXPECT_EQ(Must(scaled("-12.5", 3)), -12500);
  EXPECT_EQ(Must(scaled("1.2500", 2)), 125);
  EXPECT_EQ(Must(scaled("0e1000", 2)), 0);
  EXPECT_EQ(absl::StrCat(Must(scaled(std::string(38, '9'), 0))), std::string(38, '9'));
  for (const char* literal : {"1.255", "1e36", "1e2000000000", "1e-2000000000"}) {
    EXPECT_EQ(scaled(literal, 2).status().code(), absl::StatusCode::kOutOfRange) << literal;
  }
}

TEST(MarshalType, ReadsHeaders) {
  const MarshalType reversed = Must(ParseMarshalType(
      "org.apache.cassandra.db.marshal.ReversedType(org.apache.cassandra.db.marshal.TimeType)"));
  EXPECT_TRUE(reversed.reversed);
  EXPECT_EQ(reversed.type->StoredSize(), -1);
  EXPECT_EQ(Must(ParseMarshalType("VectorType(FloatType , 3)")).type->StoredSize(), 12);
  EXPECT_EQ(Must(ParseMarshalType("MapType(UTF8Type,FrozenType(UserType(ks,70,78:Int32Type)))"))
                .type->ToString(),
            "map<text, frozen<p>>");
  for (const char* text :
       {"MapType(UTF8Type)", "ListType(", "UTF8Type)", "VectorType(FloatType,0)"}) {
    EXPECT_FALSE(ParseMarshalType(text).ok()) << text;
  }
  EXPECT_EQ(Must(ParseMarshalType("com.example.Own")).type->kind, Kind::kBlob);
}

}  // namespace
}  // namespace saiplan::cql
