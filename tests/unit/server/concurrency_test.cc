#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "base/status.h"
#include "server/service.h"
#include "tests/unit/server/ask.h"

namespace saiplan::server {
namespace {

struct Question {
  const char* fixture;
  const char* filter;
};
constexpr Question kQuestions[] = {
    {"people", "age > 30 AND gender = 'female'"},
    {"people", "age = 42"},
    {"people_da", "city = 'Lisbon' OR age < 20"},
    {"people_da", ""},
    {"wide_oa", "a = 1 AND b = 2"},
    {"wide_da", "a = 1"},
};

absl::StatusOr<std::string> Answer(Service& service, const Question& question, int patience) {
  ASSIGN_OR_RETURN(const Outcome outcome,
                   Ask(service, question.fixture, question.filter, patience, 3));
  return outcome.splits;
}

class ConcurrencyTest : public testing::TestWithParam<uint64_t> {
 protected:
  ~ConcurrencyTest() override { std::filesystem::remove_all(cache_); }

  const std::string cache_ = testing::TempDir() + "saiplan-concurrency-" + std::to_string(getpid());
};

TEST_P(ConcurrencyTest, RequestsSideBySideAnswerAsTheyDoAlone) {
  constexpr int kPatient = 1 << 30;
  std::vector<std::string> expected;
  Service alone({.cache_dir = cache_ + "/alone", .threads = 1, .memory = {GetParam()}}, false);
  for (const Question& question : kQuestions) {
    const absl::StatusOr<std::string> answer = Answer(alone, question, kPatient);
    ASSERT_TRUE(answer.ok()) << answer.status();
    expected.push_back(*answer);
  }

  Service shared({.cache_dir = cache_ + "/shared", .threads = 3, .memory = {GetParam()}}, true);
  std::vector<std::jthread> clients;
  clients.reserve(8);
  for (int client = 0; client < 8; ++client) {
    clients.emplace_back([&, client] {
      for (int turn = 0; turn < 12; ++turn) {
        const size_t asked = (client / 2 + turn) % expected.size();
        const bool cancels = (client + turn) % 3 == 0;
        const auto answer = Answer(shared, kQuestions[asked], cancels ? 3 * turn : kPatient);
        if (cancels && absl::IsCancelled(answer.status())) continue;
        EXPECT_EQ(answer.value_or(answer.status().ToString()), expected[asked]);
      }
    });
  }
}

// With the smaller budget, what one request uses is evicted by the next.
INSTANTIATE_TEST_SUITE_P(Memory, ConcurrencyTest, testing::Values(1 << 28, 1 << 16));

}  // namespace
}  // namespace saiplan::server
