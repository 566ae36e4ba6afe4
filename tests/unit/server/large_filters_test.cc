#include <arrow/record_batch.h>
#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>
#include <string>

#include "absl/strings/substitute.h"
#include "base/checkpoint.h"
#include "base/status.h"
#include "server/parsing.h"
#include "server/service.h"
#include "tests/unit/server/ask.h"

namespace saiplan::server {
namespace {

// `count` copies of `pattern`, in which $0 counts up.
std::string Repeat(std::string_view pattern, std::string_view joint, int count) {
  std::string text;
  for (int n = 0; n < count; ++n) {
    absl::StrAppend(&text, n > 0 ? joint : "", absl::Substitute(pattern, n));
  }
  return text;
}

class LargeFiltersTest : public testing::Test {
 protected:
  ~LargeFiltersTest() override { std::filesystem::remove_all(cache_); }

  Config Settings(uint64_t memory = 1 << 28) const {
    return {.cache_dir = cache_, .threads = 2, .memory = {memory}};
  }

 private:
  const std::string cache_ = testing::TempDir() + "saiplan-large-" + std::to_string(getpid());
};

TEST_F(LargeFiltersTest, EveryLongStageLooksAtItsContext) {
  Service service(Settings(), false);
  const auto keys = Ask(service, "people", "id IN (" + Repeat("$0", ",", 100'000) + ")");
  ASSERT_TRUE(keys.ok()) << keys.status();
  EXPECT_GT(keys->checks_to_bind, 200);
  EXPECT_GT(keys->checks_to_plan - keys->checks_to_bind, 200);

  const auto patterns = Ask(service, "people", Repeat("email LIKE '%x$0'", " OR ", 1000));
  ASSERT_TRUE(patterns.ok()) << patterns.status();
  EXPECT_GT(patterns->checks - patterns->checks_to_plan, 500);
}

TEST_F(LargeFiltersTest, ACancellationAtAnyCheckFailsOnlyItsOwnRequest) {
  const std::pair<std::string, std::string> questions[] = {
      {"people", "age IN (" + Repeat("$0", ",", 3000) + ") AND gender = 'female'"},
      {"wide_oa", Repeat("(a = $0 AND b > 1)", " OR ", 40)},
  };
  for (const auto& [fixture, filter] : questions) {
    Service service(Settings(), false);
    int patience = 1;
    absl::StatusOr<Outcome> answer;
    // Each try starts from what the cancelled ones left in the caches.
    while (!(answer = Ask(service, fixture, filter, patience)).ok()) {
      ASSERT_TRUE(absl::IsCancelled(answer.status())) << answer.status();
      patience += 1 + patience / 64;
    }
    EXPECT_GT(patience, 20);
    const auto unpruned =
        Ask(service, fixture,
            "(" + filter + ") OR ttl(" + (fixture == "people" ? "age" : "a") + ") < 0");
    ASSERT_TRUE(unpruned.ok()) << unpruned.status();
    EXPECT_GT(answer->rows, 0);
    EXPECT_EQ(answer->rows, unpruned->rows);
  }
}

TEST_F(LargeFiltersTest, LookupsPastTheMemoryBudgetWidenThePlanAndLoseNoRow) {
  const auto ask = [&](uint64_t memory, int pairs,
                       const char* pair = "(id = $0 AND age BETWEEN 50 AND 1$000)") {
    Service service(Settings(memory), false);
    const auto outcome = Ask(service, "people", Repeat(pair, " OR ", pairs));
    EXPECT_TRUE(outcome.ok()) << outcome.status();
    return outcome.value_or(Outcome());
  };
  const Outcome roomy = ask(1 << 28, 500);
  const Outcome cramped = ask(1 << 16, 500);
  EXPECT_EQ(roomy.memory_fallbacks, 0);
  EXPECT_GT(cramped.memory_fallbacks, 0);
  EXPECT_GT(roomy.rows, 0);
  EXPECT_EQ(cramped.rows, roomy.rows);
  EXPECT_GT(cramped.planned_partitions, roomy.planned_partitions);
  EXPECT_LE(cramped.planned_partitions, 500);
  EXPECT_EQ(ask(1 << 10, 32).memory_fallbacks, 0);

  const Outcome repeated = ask(1 << 16, 500, "(id = $0 AND age >= 50)");
  EXPECT_EQ(repeated.memory_fallbacks, 0);
  EXPECT_EQ(repeated.rows, roomy.rows);
  EXPECT_EQ(repeated.planned_partitions, roomy.planned_partitions);
}

TEST(Parsing, AMessageCutShortByACancellationIsNotTakenAsWhole) {
  // Each source takes four bytes, so every block ends where a shorter message would.
  v1::PlanRequest request;
  for (int n = 0; n < 100'000; ++n) request.add_sources("ab");
  const std::string binary = request.SerializeAsString();
  const std::string json = R"({"sources": [)" + Repeat(R"("$0")", ",", 100'000) + "]}";
  int checks = 0;
  const Context context{.is_cancelled = [&] { return ++checks > 2; }};
  EXPECT_TRUE(
      absl::IsCancelled(Interruptibly(&context, [&] { return ParseBinary(binary, request); })));
  EXPECT_LT(request.sources_size(), 100'000);
  checks = 0;
  EXPECT_TRUE(absl::IsCancelled(Interruptibly(&context, [&] { return ParseJson(json, request); })));
  EXPECT_TRUE(ParseBinary(binary, request).ok());
  EXPECT_EQ(request.sources_size(), 100'000);
}

}  // namespace
}  // namespace saiplan::server
