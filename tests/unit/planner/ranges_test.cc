#include <gtest/gtest.h>

#include <bit>
#include <map>
#include <random>

#include "absl/strings/str_join.h"
#include "planner/plan.h"
#include "table/open_tables.h"
#include "tests/support/memory_snapshot.h"

namespace saiplan::planner {
namespace {

using cql::Must;
using BytesByToken = std::map<cql::Token, uint64_t>;

uint64_t BytesIn(const BytesByToken& bytes, cql::TokenRange range) {
  uint64_t sum = 0;
  for (auto at = bytes.upper_bound(range.start); at != bytes.upper_bound(range.end); ++at) {
    sum += at->second;
  }
  return sum;
}

// The fewest bytes that hold `tokens`, by the most ranges allowed, from every way to join them.
std::vector<uint64_t> BestByBruteForce(const BytesByToken& bytes,
                                       const std::vector<cql::Token>& tokens) {
  std::map<std::pair<size_t, size_t>, uint64_t> spans;
  for (size_t first = 0; first < tokens.size(); ++first) {
    for (size_t last = first; last < tokens.size(); ++last) {
      spans[{first, last}] = BytesIn(bytes, {tokens[first] - 1, tokens[last]});
    }
  }
  std::vector<uint64_t> best(tokens.size() + 1, ~uint64_t{0});
  const uint32_t final_cut = 1U << (tokens.size() - 1);
  for (uint32_t cuts = final_cut; cuts < 2 * final_cut; ++cuts) {
    uint64_t sum = 0;
    for (size_t first = 0, last = 0; last < tokens.size(); ++last) {
      if ((cuts >> last & 1) != 0) sum += spans[{std::exchange(first, last + 1), last}];
    }
    for (size_t cap = std::popcount(cuts); cap < best.size(); ++cap) {
      best[cap] = std::min(best[cap], sum);
    }
  }
  return best;
}

TEST(Ranges, ACapReadsTheFewestBytesThatSoManyRangesCan) {
  storage::FakeCache cache;
  OpenTables tables(cache, {});
  const Request view(tables);
  std::mt19937 random(1);
  for (const char* fixture : {"people_oa", "people_da", "types_nb"}) {
    const auto table =
        Must(Table::Open(view, storage::SnapshotOf(storage::FixtureContents(fixture))));
    BytesByToken bytes;
    std::map<cql::Token, int32_t> keys;
    for (size_t index = 0; index < table->sstable_count(); ++index) {
      for (const auto& each : cql::TruePartitions(fixture, table->sstable(index).data().name())) {
        bytes[each.token] += each.end - each.start;
        keys[each.token] = ByteReader(each.key).Big<int32_t>();
      }
    }
    for (int round = 0; round < 20; ++round) {
      // Near ones, whose gaps may be empty or equal, and far ones.
      std::vector<cql::Token> tokens;
      std::vector<int32_t> wanted;
      for (auto at = keys.begin(); at != keys.end() && tokens.size() < 9; ++at) {
        if (!tokens.empty() && random() % (round % 2 == 0 ? 3 : keys.size() / 8) != 0) continue;
        tokens.push_back(at->first);
        wanted.push_back(at->second);
      }
      const std::string text =
          absl::StrCat(table->schema().columns[0].name, " IN (", absl::StrJoin(wanted, ","), ")");
      const cql::Filter filter = Must(cql::BindText(text, table->schema()));
      const std::vector<uint64_t> best = BestByBruteForce(bytes, tokens);
      for (size_t cap = 1; cap < best.size(); ++cap) {
        SCOPED_TRACE(absl::StrCat(fixture, ": ", text, " in ", cap));
        const Plan plan =
            Must(Plan::Make(view, table, filter, {.max_ranges = cap, .split_count = 1}));
        const Split split = Must(plan.Resolve(0));
        ASSERT_LE(split.token_ranges.size(), cap);
        uint64_t covered = 0;
        size_t held = 0;
        for (const cql::TokenRange& range : split.token_ranges) {
          covered += BytesIn(bytes, range);
          for (const cql::Token token : tokens) held += range.Contains(token) ? 1 : 0;
        }
        ASSERT_EQ(held, tokens.size());
        ASSERT_EQ(covered, best[cap]);
        ASSERT_EQ(split.data_bytes, best[cap]);
        const auto is_covered = [&](const auto& entry) {
          return std::ranges::any_of(split.token_ranges,
                                     [&](auto range) { return range.Contains(entry.first); });
        };
        ASSERT_EQ(split.partitions, std::ranges::count_if(bytes, is_covered));
      }
    }
  }
}

}  // namespace
}  // namespace saiplan::planner
