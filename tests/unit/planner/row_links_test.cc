#include <gtest/gtest.h>

#include <random>

#include "absl/time/clock.h"
#include "planner/match/candidates.h"
#include "table/open_tables.h"
#include "tests/support/memory_snapshot.h"

namespace saiplan::planner {
namespace {

using cql::Must;

std::unique_ptr<const Candidates> Select(const View& view,
                                         const std::shared_ptr<const Table>& table,
                                         const std::string& text) {
  const cql::Filter filter = Must(cql::BindText(text, table->schema()));
  return Must(Candidates::Make(view, table, filter, {.reference_time = absl::Now()}));
}

std::vector<uint32_t> SlotsOf(const Candidates& candidates) {
  std::vector<uint32_t> all;
  for (const IdSet& slots : candidates.slots) {
    slots.ForEach(0, slots.universe(), [&](uint32_t slot) { all.push_back(slot); });
  }
  return all;
}

TEST(RowLinks, GiveTheCandidatesThatSearchingClusteringsDoes) {
  std::mt19937 random(1);
  for (const char* fixture : {"wide_nb", "wide_da"}) {
    storage::FakeCache cache;
    OpenTables command(cache, {});
    OpenTables server(cache, {.has_background = true});
    const Request searched(command);
    const Request linked(server);
    const storage::Snapshot snapshot = storage::SnapshotOf(storage::FixtureContents(fixture));
    const auto table = Must(Table::Open(searched, snapshot));
    const std::string first = "a = 1 AND b = 2";
    ASSERT_TRUE(Select(linked, table, first)->lacked_links);
    Select(linked, table, first)->WarmLater(linked);
    const absl::Time limit = absl::Now() + absl::Minutes(1);
    while (Select(linked, table, first)->lacked_links) ASSERT_LT(absl::Now(), limit);
    const auto any = Select(linked, table, first);
    for (const Layout::Part& part : any->layout->parts) {
      ASSERT_TRUE(Must(RowLinks::Make(part, any->row_keys)).is_whole());
    }

    size_t candidates = 0;
    for (int round = 0; round < 300; ++round) {
      const auto test = [&](const char* column) {
        constexpr std::array kOperators = {" = ", " = ", " < ", " > "};
        return absl::StrCat(column, kOperators[random() % kOperators.size()], random() % 60);
      };
      std::string text = test("a");
      absl::StrAppend(&text, " AND ", test("b"));
      if (round % 3 == 1) absl::StrAppend(&text, " AND ", test("vt"));
      if (round % 3 == 2) absl::StrAppend(&text, " OR ", test("b"), " AND tt = 3");
      const std::vector<uint32_t> expected = SlotsOf(*Select(searched, table, text));
      ASSERT_EQ(SlotsOf(*Select(linked, table, text)), expected) << fixture << ": " << text;
      candidates += expected.size();
    }
    EXPECT_GT(candidates, 300);
  }
}

}  // namespace
}  // namespace saiplan::planner
