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

}  // namespace
}  // namespace saiplan::storage
