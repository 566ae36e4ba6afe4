#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <random>
#include <ranges>

#include "planner/plan.h"
#include "scanner/rows.h"
#include "storage/file/mapping.h"
#include "table/open_tables.h"
#include "tests/support/memory_snapshot.h"

namespace saiplan::scanner {
namespace {

using cql::Must;
using Values = std::vector<std::optional<std::string>>;

struct Query {
  const char* fixture;
  const char* filter;
  bool is_local;
};

absl::Time TimeOf(std::string_view fixture) {
  const std::string json =
      cql::ReadWhole(cql::FixturePath(absl::StrCat(fixture, ".truth/table.json")));
  return absl::FromUnixSeconds(std::stoll(json.substr(json.find("\"now\":") + 6)));
}

std::vector<Values> TrueAnswer(const Query& query) {
  const cql::Filter filter = Must(cql::BindText(query.filter, cql::FixtureSchema(query.fixture)));
  std::vector<Values> answer;
  for (const cql::TrueRow& truth : cql::TrueRows(query.fixture)) {
    Row row;
    for (const auto& value : truth.values) {
      row.slots.push_back(value ? Slot{.value = *value, .is_live = true} : Slot());
    }
    if (row.Matches(filter)) answer.push_back(truth.values);
  }
  return answer;
}

absl::StatusOr<std::vector<Values>> PlanAndScan(OpenTables& tables, storage::Snapshot snapshot,
                                                const Query& query, absl::Time now,
                                                std::function<bool()> on_check = nullptr) {
  const Request request(tables, std::move(on_check));
  ASSIGN_OR_RETURN(const auto table, Table::Open(request, std::move(snapshot)));
  ASSIGN_OR_RETURN(const cql::Filter filter, cql::BindText(query.filter, table->schema()));
  ASSIGN_OR_RETURN(
      const planner::Plan plan,
      planner::Plan::Make(request, table, filter, {.reference_time = now, .split_count = 2}));
  std::vector<Values> answer;
  RETURN_IF_ERROR(plan.ForEachSplit([&](const planner::Split& split) {
    Rows rows(request.context, *table, split, now,
              std::vector(table->schema().columns.size(), true));
    while (rows.Next()) {
      if (!rows.row().Matches(filter)) continue;
      Values& values = answer.emplace_back();
      for (const Slot& slot : rows.row().slots) {
        values.push_back(slot.is_live ? std::optional<std::string>(slot.value) : std::nullopt);
      }
    }
    return rows.status();
  }));
  return answer;
}

// Maps every file and kept value, as is done with large ones, and can cut them short afterwards.
class MappingCache final : public storage::Cache {
 public:
  absl::StatusOr<storage::Blob> Load(const Context& context, const storage::File& file) override {
    ASSIGN_OR_RETURN(const storage::Blob blob, values_.Load(context, file));
    return Map(file.name().substr(file.name().find_last_of("+-") + 1), blob.bytes);
  }
  std::optional<storage::Blob> Get(const Context& context, std::string_view key) override {
    const std::optional<storage::Blob> blob = values_.Get(context, key);
    return blob ? std::optional(Must(Map("kept value", blob->bytes))) : std::nullopt;
  }
  void Put(std::string_view key, std::span<const std::string_view> parts) override {
    values_.Put(key, parts);
  }
  storage::CacheStats Stats() override { return {}; }
  absl::Status Clear() override { return values_.Clear(); }

  std::vector<std::string> Components() const {
    const auto names = std::views::keys(mapped_);
    return {names.begin(), names.end()};
  }

  void Cut(const std::string& component, double kept_share) {
    for (const Descriptor& file : mapped_[component]) {
      const auto size = static_cast<double>(lseek(file.number(), 0, SEEK_END));
      EXPECT_EQ(ftruncate(file.number(), static_cast<off_t>(size * kept_share)), 0);
    }
  }

 private:
  absl::StatusOr<storage::Blob> Map(const std::string& component, std::string_view bytes) {
    const Descriptor& copy = mapped_[component].emplace_back(memfd_create("copy", 0));
    EXPECT_TRUE(copy.Write(0, bytes));
    return storage::Mapping::Make(copy, bytes.size(), component);
  }

  storage::FakeCache values_;
  std::map<std::string, std::vector<Descriptor>> mapped_;
};

// A mapping that is cut reads as zeros, long after its bytes were checked.
TEST(FailedReads, AFileCutUnderItsMappingGivesAnErrorOrTheRightAnswer) {
  constexpr int kMoments = 6;
  for (const Query& query : {Query{"people_oa", "age > 60 AND gender = 'female'", true},
                             Query{"wide_da", "a = 1 AND b = 2", true}}) {
    const std::vector<Values> expected = TrueAnswer(query);
    const absl::Time now = TimeOf(query.fixture);
    const storage::Snapshot snapshot = storage::SnapshotOf(storage::FixtureContents(query.fixture));
    int checks = 0;
    const auto ask = [&](MappingCache& cache, absl::FunctionRef<void()> on_check) {
      OpenTables tables(cache, {.threads = 1});
      checks = 0;
      return PlanAndScan(tables, snapshot, query, now, [&] { return ++checks, on_check(), false; });
    };
    MappingCache whole;
    ASSERT_TRUE(Must(ask(whole, [] {})) == expected);
    const int all_checks = checks;
    std::mt19937 random(1);  // NOLINT(cert-msc51-cpp)
    int errors = 0;
    for (const std::string& component : whole.Components()) {
      for (int moment = 0; moment < kMoments; ++moment) {
        // The last few checks are the scan's.
        const int cut_at =
            all_checks - static_cast<int>(random() % (moment % 2 == 0 ? all_checks : 16));
        SCOPED_TRACE(absl::StrCat(query.fixture, ", ", component, ", check ", cut_at));
        MappingCache cache;
        const auto answer = ask(cache, [&] {
          if (checks == cut_at) cache.Cut(component, moment % 3 * 0.4);
        });
        errors += answer.ok() ? 0 : 1;
        ASSERT_TRUE(!answer.ok() || *answer == expected);
        ASSERT_TRUE(Must(ask(cache, [] {})) == expected);
      }
    }
    EXPECT_GT(errors, 0);
  }
}

TEST(FailedReads, NothingIsKeptOfAnIndexThatWasCutAfterItWasOpened) {
  const Query query{"people_oa", "age > 60 AND gender = 'female'", true};
  const storage::Snapshot snapshot = storage::SnapshotOf(storage::FixtureContents(query.fixture));
  const std::vector<Values> expected = TrueAnswer(query);
  for (int cut_at = 1; cut_at <= 30; ++cut_at) {
    MappingCache cache;
    OpenTables tables(cache, {});
    int checks = 0;
    const auto cutting = [&] {
      if (++checks == cut_at) cache.Cut("PostingLists.db", cut_at % 3 * 0.4);
      return false;
    };
    PlanAndScan(tables, snapshot, query, TimeOf(query.fixture), cutting).IgnoreError();
    ASSERT_TRUE(Must(PlanAndScan(tables, snapshot, query, TimeOf(query.fixture))) == expected)
        << cut_at;
  }
}

TEST(FailedReads, ASplitIsNotMadeOfADirectoryThatWasCutAfterThePlan) {
  const storage::Snapshot snapshot = storage::SnapshotOf(storage::FixtureContents("people_oa"));
  // These directories are smaller than a page, so only the first cut raises a signal.
  for (const double kept_share : {0.0, 0.5, 0.9}) {
    MappingCache cache;
    OpenTables deriving(cache, {});
    ASSERT_TRUE(PlanAndScan(deriving, snapshot, {"people_oa", "", true}, absl::Now()).ok());
    OpenTables tables(cache, {});
    const Request request(tables);
    const planner::Plan plan =
        Must(planner::Plan::Make(request, Must(Table::Open(request, snapshot)), {}, {}));
    ASSERT_TRUE(plan.Resolve(0).ok());
    cache.Cut("kept value", kept_share);
    EXPECT_TRUE(absl::IsUnavailable(plan.Resolve(0).status())) << kept_share;
  }
}

// What the failed request left in memory and in the cache must not spoil the next one either.
TEST(FailedReads, EachGivesAnErrorOrTheRightAnswer) {
  for (const Query& query :
       {Query{"people_oa", "age > 60 AND gender = 'female'", true},
        Query{"people_da", "age < 25 OR city > 'P'", true},
        Query{"wide_nb", "a = 1 AND b = 2", true}, Query{"wide_da", "vt = 7 AND tt < 3", false},
        Query{"ttls_nb", "a > 0 OR s CONTAINS 1", true},
        Query{"hazard_oversized_term", "t >= ''", true}}) {
    const std::vector<Values> expected = TrueAnswer(query);
    ASSERT_FALSE(expected.empty()) << query.fixture;
    const absl::Time now = TimeOf(query.fixture);
    std::atomic<int> reads_left = 0;
    const auto before_read = [&] {
      return reads_left-- == 0 ? absl::UnavailableError("this read fails") : absl::OkStatus();
    };
    const storage::Snapshot snapshot =
        storage::SnapshotOf(storage::FixtureContents(query.fixture), {query.is_local, before_read});
    int errors = 0;
    for (int failing = 0;; ++failing) {
      SCOPED_TRACE(absl::StrCat(query.fixture, ", read ", failing));
      storage::FakeCache cache;
      OpenTables tables(cache, {});
      reads_left = failing;
      const absl::StatusOr<std::vector<Values>> answer = PlanAndScan(tables, snapshot, query, now);
      if (answer.ok()) {
        ASSERT_TRUE(*answer == expected);
      } else {
        ++errors;
        ASSERT_TRUE(absl::IsUnavailable(answer.status())) << answer.status();
      }
      if (reads_left >= 0) break;
      ASSERT_TRUE(Must(PlanAndScan(tables, snapshot, query, now)) == expected);
    }
    EXPECT_GT(errors, 0);
  }
}

}  // namespace
}  // namespace saiplan::scanner
