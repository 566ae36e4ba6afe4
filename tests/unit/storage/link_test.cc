#include "storage/file/link.h"

#include <gtest/gtest.h>

namespace saiplan::storage {
namespace {

TEST(Link, ReadsThroughWhatComesInTheTimeOfARequest) {
  const absl::Time now = absl::UnixEpoch();
  Link link(1);
  EXPECT_EQ(link.GapBytes(now), Link::kMostGapBytes);
  link.Record(8, absl::Milliseconds(100), now);
  link.Record(2'000'000, absl::Milliseconds(1100), now);
  EXPECT_NEAR(link.GapBytes(now), 200'000, 1);
  link.Record(100, absl::Seconds(9), now);  // One that stalled says nothing of bandwidth.
  EXPECT_NEAR(link.GapBytes(now), 200'000, 1);
  EXPECT_EQ(link.GapBytes(now + absl::Minutes(1)), Link::kMostGapBytes);
}

size_t FreeTurns(Link& link) {
  const Context impatient{.deadline = absl::InfinitePast()};
  std::vector<Link::Turn> turns;
  for (auto turn = link.WaitForTurn(impatient); turn.ok(); turn = link.WaitForTurn(impatient))
    turns.push_back(*turn);
  return turns.size();
}

TEST(Link, HalvesItsRequestsOnceForEachRefusalAndRecovers) {
  const absl::Time now = absl::UnixEpoch();
  Link link(16);
  EXPECT_EQ(FreeTurns(link), 16);
  for (int i = 0; i < 16; ++i) link.SlowDown(now);
  EXPECT_EQ(FreeTurns(link), 8);
  for (int i = 1; i < 9; ++i) link.SlowDown(now + absl::Seconds(i));
  EXPECT_EQ(FreeTurns(link), 1);
  for (int i = 0; i < 200; ++i) link.Record(0, absl::Milliseconds(1), now);
  EXPECT_EQ(FreeTurns(link), 16);
}

TEST(Link, RepeatsOnlyASmallShareOfRequests) {
  Link link(4);
  int repeats = 0;
  for (int i = 0; i < 1000; ++i) {
    link.Record(0, absl::Milliseconds(50), absl::UnixEpoch());
    repeats += link.TurnToRepeat() != nullptr ? 1 : 0;
  }
  EXPECT_NEAR(repeats, 30, 2);
  EXPECT_EQ(link.Patience(0), absl::Milliseconds(150));
}

}  // namespace
}  // namespace saiplan::storage
