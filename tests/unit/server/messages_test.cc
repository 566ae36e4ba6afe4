#include <gtest/gtest.h>

#include <filesystem>
#include <vector>

#include "proto/split_parts.h"
#include "server/service.h"

namespace saiplan::server {
namespace {

class MessagesTest : public testing::TestWithParam<std::pair<const char*, const char*>> {
 protected:
  ~MessagesTest() override { std::filesystem::remove_all(cache_); }

  std::vector<v1::Split> SplitMessages(size_t max_bytes) {
    Service service({.cache_dir = cache_, .threads = 2, .memory = {1 << 28}}, false);
    const storage::Grant grant{.everything = true};
    Call call(service.tables(), &grant);
    call.max_message_bytes = max_bytes;
    v1::PlanRequest request;
    request.add_sources(std::string(SAIPLAN_FIXTURES "/") + GetParam().first);
    request.set_filter(GetParam().second);
    request.set_split_count(2);
    std::vector<v1::Split> parts;
    const absl::Status status = service.Plan(call, request, [&](v1::PlanResponse& response) {
      if (!response.has_split()) return absl::OkStatus();
      EXPECT_LE(response.ByteSizeLong(), max_bytes);
      parts.push_back(response.split());
      return absl::OkStatus();
    });
    EXPECT_TRUE(status.ok()) << status;
    return parts;
  }

  const std::string cache_ = testing::TempDir() + "saiplan-messages-" + std::to_string(getpid());
};

TEST_P(MessagesTest, PartsOfAnySizeJoinIntoTheWholeSplit) {
  const std::vector<v1::Split> whole = SplitMessages(1 << 30);
  for (size_t max_bytes = 700; max_bytes < 1000; max_bytes += 37) {
    std::vector<v1::Split> parts = SplitMessages(max_bytes);
    ASSERT_GT(parts.size(), whole.size());
    std::vector<v1::Split> joined;
    for (v1::Split& part : parts) {
      if (!joined.empty() && joined.back().continued()) {
        EXPECT_EQ(part.index(), joined.back().index());
        wire::JoinPart(part, joined.back());
      } else {
        joined.push_back(part);
      }
    }
    ASSERT_EQ(joined.size(), whole.size());
    for (size_t i = 0; i < whole.size(); ++i) {
      EXPECT_EQ(joined[i].SerializeAsString(), whole[i].SerializeAsString());
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Plans, MessagesTest,
                         testing::Values(std::pair{"people", "gender = 'female'"},
                                         std::pair{"wide_da", "a = 1"}));

}  // namespace
}  // namespace saiplan::server
