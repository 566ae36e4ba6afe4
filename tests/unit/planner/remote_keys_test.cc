#include <gtest/gtest.h>

#include <atomic>
#include <random>

#include "planner/plan.h"
#include "tests/support/memory_snapshot.h"

namespace saiplan::planner {
namespace {

using cql::Must;
using Bytes = std::vector<std::tuple<size_t, uint64_t, uint64_t>>;

absl::StatusOr<Bytes> BytesOf(const storage::Snapshot& snapshot, const std::string& filter,
                              Strategy* strategy = nullptr) {
  storage::FakeCache cache;
  OpenTables tables(
      cache,
      {.thresholds = {.least_paged_bytes = 0, .page_bytes = 64, .largest_unpaged_bytes = 0}});
  const Request view(tables);
  ASSIGN_OR_RETURN(const auto table, Table::Open(view, snapshot));
  ASSIGN_OR_RETURN(const Plan plan,
                   Plan::Make(view, table, Must(cql::BindText(filter, table->schema())), {}));
  if (strategy != nullptr) *strategy = plan.report().strategy;
  Bytes bytes;
  RETURN_IF_ERROR(plan.ForEachSplit([&](const Split& split) {
    for (const SSTableRanges& ranges : split.sstables) {
      for (const ByteRange& range : ranges.byte_ranges)
        bytes.emplace_back(ranges.sstable, range.start, range.end);
    }
    return absl::OkStatus();
  }));
  return bytes;
}

TEST(RemoteKeys, AreFoundByPagesWhereAWholeIndexFindsThem) {
  std::mt19937 random(1);
  for (const char* fixture : {"people", "people_oa", "people_da"}) {
    const storage::Contents contents = storage::FixtureContents(fixture);
    const storage::Snapshot local = storage::SnapshotOf(contents);
    const storage::Snapshot remote = storage::SnapshotOf(contents, {.is_local = false});
    size_t found = 0;
    for (int round = 0; round < 30; ++round) {
      const std::string filter =
          absl::StrCat("id IN (", random() % 3000,
                       round % 2 == 0 ? "" : absl::StrCat(", ", random() % 3000, ", -1"), ")");
      Strategy strategy = Strategy::kNone;
      const Bytes bytes = Must(BytesOf(remote, filter, &strategy));
      ASSERT_EQ(strategy, Strategy::kSeeks) << fixture << ": " << filter;
      ASSERT_EQ(bytes, Must(BytesOf(local, filter))) << fixture << ": " << filter;
      found += bytes.size();
    }
    EXPECT_GT(found, 10);
  }
}

TEST(RemoteKeys, LargePartitionsAreFoundThroughTheirRowIndexes) {
  for (const char* fixture : {"wide_nb", "wide_da"}) {
    const storage::Contents contents = storage::FixtureContents(fixture);
    const storage::Snapshot remote = storage::SnapshotOf(contents, {.is_local = false});
    const auto data =
        std::ranges::find_if(contents, [](auto& file) { return file.first.ends_with("-Data.db"); });
    std::vector partitions = cql::TruePartitions(fixture, data->first);
    std::ranges::sort(partitions, std::greater(), [](auto& each) { return each.end - each.start; });
    for (const auto& partition : std::span(partitions).first(3)) {
      for (const cql::Token token : {partition.token, partition.token + 1}) {
        const std::string filter = absl::StrCat("token(site, day) = ", token);
        Strategy strategy = Strategy::kNone;
        const Bytes bytes = Must(BytesOf(remote, filter, &strategy));
        EXPECT_EQ(strategy, Strategy::kSeeks) << fixture << ": " << filter;
        EXPECT_EQ(bytes, Must(BytesOf(storage::SnapshotOf(contents), filter)));
        EXPECT_EQ(bytes.empty(), token != partition.token);
      }
    }
  }
}

TEST(RemoteKeys, AFailedReadIsNeverTakenForAMiss) {
  for (const char* fixture : {"people_oa", "people_da"}) {
    std::atomic<int> reads_left = -1;
    const auto before_read = [&] {
      return reads_left-- == 0 ? absl::UnavailableError("this read fails") : absl::OkStatus();
    };
    const storage::Snapshot remote =
        storage::SnapshotOf(storage::FixtureContents(fixture), {false, before_read});
    const Bytes expected = Must(BytesOf(remote, "id = 7"));
    ASSERT_FALSE(expected.empty());
    for (int failing = 0; reads_left < 0; ++failing) {
      reads_left = failing;
      ASSERT_EQ(BytesOf(remote, "id = 7").value_or(expected), expected) << failing;
    }
  }
}

}  // namespace
}  // namespace saiplan::planner
