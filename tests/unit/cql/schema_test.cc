#include "cql/schema.h"

#include <gmock/gmock.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "tests/support/truth.h"

namespace saiplan::cql {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

std::string Outline(const Schema& schema) {
  std::string text = absl::StrCat(schema.keyspace, ".", schema.table, ":");
  for (const Column& column : schema.columns) {
    constexpr const char* kRoles[] = {" key", " clustering", " static", ""};
    absl::StrAppend(&text, " ", column.name, " ", column.type->ToString(),
                    kRoles[static_cast<int>(column.role)], column.descending ? " desc" : "", ",");
  }
  for (const Index& index : schema.indexes) {
    constexpr const char* kKinds[] = {"sai", "vector", "other"};
    constexpr const char* kTargets[] = {"", "keys ", "values ", "entries "};
    absl::StrAppend(&text, " ", kKinds[static_cast<int>(index.kind)], " ", index.name, "(",
                    kTargets[static_cast<int>(index.target)], schema.columns[index.column].name,
                    ")");
    for (const auto& [option, value] : index.options) {
      absl::StrAppend(&text, " ", option, "=", absl::AsciiStrToLower(value));
    }
  }
  return text;
}

std::string ErrorOf(std::string_view text, std::string_view table = "") {
  return std::string(ParseSchema(text, "", table).status().message());
}

TEST(Schema, ReadsDropsFromASnapshot) {
  const Schema schema = FixtureSchema("dropped");
  EXPECT_EQ(Outline(schema),
            "ks.dropped: k int key, a int, added text, back int, tags set<int>, "
            "sai dropped_a(a) sai dropped_back(back)");
  EXPECT_TRUE(schema.has_drop_times);
  EXPECT_THAT(schema.drop_times,
              ElementsAre(Pair("back", testing::Gt(0)), Pair("gone", testing::Gt(0)),
                          Pair("tags", testing::Gt(0))));
}

TEST(Schema, IgnoresHowTheFileWasSaved) {
  const std::string text = ReadWhole(FixturePath("indexed/schema.cql"));
  const std::string outline = Outline(Must(ParseSchema(text)));
  for (const std::string& variant : {
           "\xEF\xBB\xBF" + text,
           absl::AsciiStrToUpper(text),
           absl::AsciiStrToLower(text),
           absl::StrReplaceAll(text, {{"\n", "\r\n\r\n"}}),
           absl::StrReplaceAll(text, {{"\n", " -- it's a note\r"}}),
           absl::StrReplaceAll(text, {{"\n", " /* ; */ "}}),
           absl::StrReplaceAll(text, {{";", ""}}),
           text + text,
           "Warning: don't pass a password\nConnected to Test Cluster at 127.0.0.1:9042\n"
           "[cqlsh 6.2.0 | Cassandra 5.0.9]\nUse HELP for help.\ncqlsh:ks> DESCRIBE TABLE "
           "indexed;\n" +
               text + "\ncqlsh:ks> exit\n",
       }) {
    EXPECT_EQ(Outline(Must(ParseSchema(variant))), outline);
  }
}

constexpr std::string_view kExport = R"(
CREATE KEYSPACE one WITH replication = {'class': 'NetworkTopologyStrategy', 'east': 3} AND durable_writes = true;
CREATE TYPE one.address (street text, "Zip" frozen<list<int>>);
CREATE TYPE two.address (unknown mystery);
CREATE OR REPLACE FUNCTION one.f(a int) CALLED ON NULL INPUT RETURNS int LANGUAGE java
    AS $$ return a; /* CREATE TABLE one.t ' */ $$;
CREATE AGGREGATE one.total(int) SFUNC f STYPE int INITCOND 0;
CREATE TABLE "one"."t" (
    z int, "Y" text, c timeuuid, d date, s int STATIC MASKED WITH system.mask_default(),
    m map<text, int>, home one.address MASKED WITH mask_replace({street: 'a,b'}), v vector<float, 2>,
    keys varchar,
    PRIMARY KEY ((z, "Y"), d, c)
) WITH CLUSTERING ORDER BY (d DESC, c ASC) AND comment = 'id; COMPACT STORAGE' AND caching = {'keys': 'ALL'};
CREATE INDEX ON one.t (KEYS(m)) USING 'SAI';
CREATE CUSTOM INDEX "Two" ON one.t (m) USING 'org.apache.cassandra.index.sai.StorageAttachedIndex';
CREATE CUSTOM INDEX three ON one.t (keys) USING 'storageattachedindex' WITH OPTIONS = {'ascii': true};
CREATE CUSTOM INDEX four ON one.t (v) USING 'sai';
CREATE CUSTOM INDEX five ON one.t (keys) USING 'org.apache.cassandra.index.sasi.SASIIndex';
CREATE CUSTOM INDEX six ON one.t () USING 'com.example.Search';
CREATE TRIGGER audit ON one.t USING 'com.example.Audit';
CREATE MATERIALIZED VIEW one.by_c AS SELECT * FROM one.t WHERE c IS NOT NULL PRIMARY KEY (c, z);
USE two;
CREATE TABLE t (k 'com.example.Own' PRIMARY KEY, a address);
CREATE INDEX other ON t (a) USING 'sai';
)";

TEST(Schema, PicksOneTableFromAnExport) {
  const Schema schema = Must(ParseSchema(kExport, "one", "t"));
  EXPECT_EQ(
      Outline(schema),
      "one.t: z int key, Y text key, d date clustering desc, c timeuuid clustering, s int static, "
      "home address, keys text, m map<text, int>, v vector<float, 2>, sai t_m_idx(keys m) "
      "sai Two(values m) sai three(keys) ascii=true vector four(v) other five(keys)");
  EXPECT_FALSE(schema.has_drop_times);
  EXPECT_FALSE(schema.compact_storage);
  EXPECT_THAT(schema.columns[5].type->field_names, ElementsAre("street", "Zip"));
  EXPECT_THAT(schema.replication,
              ElementsAre(Pair("class", "NetworkTopologyStrategy"), Pair("east", "3")));
}

TEST(Schema, ReadsACompactTableFromItsComment) {
  EXPECT_TRUE(Must(ParseSchema("/*\nWarning: Table ks.t omitted because it has constructs\n\n"
                               "CREATE TABLE ks.t (k int PRIMARY KEY) WITH COMPACT STORAGE;\n*/"))
                  .compact_storage);
}

TEST(Schema, TrustsNoIndexWithTwoMeanings) {
  EXPECT_EQ(Outline(Must(ParseSchema("CREATE TABLE t (k int PRIMARY KEY, a int, b int);"
                                     "CREATE INDEX i ON t (a) USING 'sai';"
                                     "CREATE INDEX i ON t (b) USING 'sai';"))),
            ".t: k int key, a int, b int, other i(a)");
}

TEST(Schema, TakesTheShortIdOfCassandra6ForNone) {
  const Schema schema =
      Must(ParseSchema("CREATE TABLE t (k int, c int, PRIMARY KEY (k, c)) WITH COMPACT STORAGE "
                       "AND ID = tid:1f2 AND CLUSTERING ORDER BY (c DESC);"));
  EXPECT_EQ(schema.id, "");
  EXPECT_TRUE(schema.columns[1].descending);
}

TEST(Schema, NamesWhatIsWrong) {
  EXPECT_THAT(ErrorOf(kExport, "t"), HasSubstr("several tables"));
  EXPECT_THAT(ErrorOf(kExport, "absent"), HasSubstr("no table absent"));
  EXPECT_THAT(ErrorOf(""), HasSubstr("no CREATE TABLE"));
  EXPECT_THAT(ErrorOf("\xFF\xFE"), HasSubstr("UTF-16"));
  EXPECT_THAT(ErrorOf("CREATE TABLE t (k int)"), HasSubstr("no PRIMARY KEY"));
  EXPECT_THAT(ErrorOf("CREATE TABLE t (k int PRIMARY KEY, k int)"),
              HasSubstr("two columns named k"));
  EXPECT_THAT(ErrorOf("CREATE TABLE t (k int PRIMARY KEY, a addr)"),
              HasSubstr("column a: unknown type addr"));
  EXPECT_THAT(ErrorOf("CREATE TABLE t (k int PRIMARY KEY,\n a int\n b int)"),
              HasSubstr("line 3, column 2"));
  EXPECT_THAT(ErrorOf("CREATE TABLE t (k int PRIMARY KEY\n b int)"), HasSubstr("line 2, column 2"));
  EXPECT_THAT(ErrorOf("CREATE TABLE t (k int PRIMARY KEY) WITH comment = 'cut"),
              HasSubstr("never closed"));
}

TEST(Schema, RefusesVastTypes) {
  std::string nested;
  for (int i = 0; i < 100'000; ++i) nested += "frozen<";
  EXPECT_THAT(ErrorOf("CREATE TABLE t (k int PRIMARY KEY, a " + nested + "int" +
                      std::string(100'000, '>') + ")"),
              HasSubstr("nested deeper"));
  EXPECT_THAT(ErrorOf("CREATE TYPE a (x a); CREATE TABLE t (k a PRIMARY KEY)"),
              HasSubstr("nested deeper"));
  std::string doubling = "CREATE TABLE t (k frozen<t50> PRIMARY KEY); CREATE TYPE t0 (a int);";
  for (int i = 1; i <= 50; ++i) {
    absl::StrAppend(&doubling, "CREATE TYPE t", i, " (a t", i - 1, ", b t", i - 1, ");");
  }
  EXPECT_THAT(ErrorOf(doubling), HasSubstr("parts"));
}

}  // namespace
}  // namespace saiplan::cql
