#include <gtest/gtest.h>

#include <map>

#include "absl/time/clock.h"
#include "planner/plan.h"
#include "tests/support/memory_snapshot.h"

namespace saiplan::planner {
namespace {

using cql::Must;

constexpr Thresholds kKept = {.small_table_bytes = 0, .one_read_bytes = 0, .shard_entries = 64};
constexpr Thresholds kSeeks = {.small_table_bytes = 0,
                               .least_sought_partitions = 0,
                               .entries_per_seek = 0,
                               .seeks_when_warm = true};
constexpr Thresholds kTransient = {
    .small_table_bytes = 0, .shard_entries = 64, .bytes_per_slot = uint64_t{1} << 40};

struct Outcome {
  Strategy strategy = Strategy::kNone;
  size_t splits = 0;
  uint64_t shards_matched = 0;
  uint64_t shards_made = 0;
  uint64_t partitions = 0;
  uint64_t needed_bytes = 0;
  std::map<size_t, std::vector<uint64_t>> edges;  // Of the byte ranges, joined, by SSTable.
};

Outcome PlanWith(const Thresholds& thresholds, const char* fixture, const char* filter,
                 PlanOptions options) {
  storage::FakeCache cache;
  OpenTables tables(cache, {.threads = 3, .thresholds = thresholds});
  const Request view(tables);
  const auto table =
      Must(Table::Open(view, storage::SnapshotOf(storage::FixtureContents(fixture))));
  options.reference_time = absl::Now();
  const Plan plan =
      Must(Plan::Make(view, table, Must(cql::BindText(filter, table->schema())), options));
  Outcome outcome = {plan.report().strategy, plan.split_count(), plan.transient_shards_made()};
  EXPECT_TRUE(plan.ForEachSplit([&](const Split& split) {
                    outcome.partitions += split.partitions;
                    outcome.needed_bytes += split.needed_bytes;
                    for (const SSTableRanges& ranges : split.sstables) {
                      std::vector<uint64_t>& edges = outcome.edges[ranges.sstable];
                      for (const ByteRange& range : ranges.byte_ranges) {
                        if (edges.empty() || edges.back() != range.start)
                          edges.insert(edges.end(), {range.start, 0});
                        edges.back() = range.end;
                      }
                    }
                    return absl::OkStatus();
                  })
                  .ok());
  outcome.shards_made = plan.transient_shards_made();
  return outcome;
}

TEST(Strategy, EachIsReachedAndAllPlanTheSameBytes) {
  for (const auto& [fixture, filter] : {std::pair{"people_oa", "age = 42"},
                                        {"people_da", "age > 60 AND gender = 'female'"},
                                        {"wide_nb", "a = 1 AND b = 2"},
                                        {"wide_da", "vt = 7"},
                                        {"people", ""}}) {
    const Outcome usual = PlanWith({}, fixture, filter, {.split_count = 1});
    ASSERT_EQ(usual.strategy, Strategy::kKeptShards);
    ASSERT_FALSE(usual.edges.empty());
    for (const auto& [thresholds, strategy] : {std::pair{kKept, Strategy::kKeptShards},
                                               {kSeeks, Strategy::kSeeks},
                                               {kTransient, Strategy::kTransientShards}}) {
      SCOPED_TRACE(absl::StrCat(fixture, ": ", filter, " by ", strategy));
      const Outcome outcome = PlanWith(thresholds, fixture, filter, {.split_count = 3});
      EXPECT_EQ(outcome.strategy, strategy);
      EXPECT_EQ(outcome.edges, usual.edges);
      EXPECT_EQ(outcome.needed_bytes, usual.needed_bytes);
    }
  }
}

TEST(Strategy, ATransientShardIsMadeAtMostTwice) {
  for (const auto& [fixture, filter] :
       {std::pair{"people", ""}, {"people", "age > 30"}, {"wide_da", "a = 1"}}) {
    // Planning alone makes each shard once.
    const uint64_t shards = PlanWith(kTransient, fixture, filter, {}).shards_matched;
    ASSERT_GT(shards, 1);
    for (const uint64_t splits : {1, 7, 400, 100'000}) {
      for (const uint64_t max_ranges : {0, 2}) {
        SCOPED_TRACE(absl::StrCat(fixture, ": ", filter, " in ", splits, " of ", max_ranges));
        const PlanOptions options = {.max_ranges = max_ranges, .split_count = splits};
        const Outcome outcome = PlanWith(kTransient, fixture, filter, options);
        const Outcome kept = PlanWith(kKept, fixture, filter, options);
        EXPECT_LE(outcome.shards_made, 2 * shards);
        EXPECT_EQ(outcome.splits, kept.splits);
        if (max_ranges == 0) {
          EXPECT_EQ(outcome.partitions, kept.partitions);
        }
      }
    }
  }
}

}  // namespace
}  // namespace saiplan::planner
