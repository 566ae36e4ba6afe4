#include "scanner/tally.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "tests/support/truth.h"

namespace saiplan::scanner {
namespace {

TEST(Tally, MergesRunsFromMemoryAndScratchFiles) {
  MemoryBudget budget{.limit = 64 << 10,
                      .drop_kept = [] { return false; },
                      .kept_bytes = [] { return uint64_t{0}; },
                      .scratch_folder = testing::TempDir};
  const Context context{.budget = &budget};
  const cql::Schema schema = cql::Must(cql::ParseSchema("CREATE TABLE t (k text PRIMARY KEY)"));
  std::mt19937 random(1);
  std::map<std::string, uint64_t> expected;
  Tally total(context, *schema.columns[0].type);
  for (int part = 0; part < 3; ++part) {
    Tally tally(context, *schema.columns[0].type);
    for (int row = 0; row < 6000; ++row) {
      const std::string value = std::to_string(random() % 5000) + std::string(30, 'x');
      expected[value] += 2;
      tally.Add(value, 2);
    }
    ASSERT_TRUE(tally.Flush().ok());
    ASSERT_TRUE(total.Absorb(std::move(tally)).ok());
  }
  std::vector<std::pair<const std::string, uint64_t>> found;
  const auto add = [&](std::string_view value, uint64_t rows) {
    found.emplace_back(value, rows);
    return absl::OkStatus();
  };
  ASSERT_TRUE(total.ForEach(add).ok());
  EXPECT_TRUE(std::ranges::equal(found, expected));
}

}  // namespace
}  // namespace saiplan::scanner
