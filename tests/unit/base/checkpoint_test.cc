#include "base/checkpoint.h"

#include <gtest/gtest.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <atomic>
#include <latch>

#include "absl/status/statusor.h"
#include "base/digest.h"
#include "base/thread_pool.h"

namespace saiplan {
namespace {

constexpr int kManySteps = 100'000;

absl::Status Spin() {
  for (int step = 0; step < kManySteps; ++step) Checkpoint();
  return absl::OkStatus();
}

TEST(Checkpoint, StopsOnlyWhileAnEndedContextIsWatched) {
  const Context running;
  const Context late{.deadline = absl::UnixEpoch()};
  EXPECT_TRUE(Interruptibly(&running, Spin).ok());
  EXPECT_TRUE(absl::IsDeadlineExceeded(Interruptibly(&late, Spin)));
  EXPECT_TRUE(Spin().ok());
  const auto nested = [&] {
    EXPECT_TRUE(Interruptibly(&running, Spin).ok());
    return Spin();
  };
  EXPECT_TRUE(absl::IsDeadlineExceeded(Interruptibly(&late, nested)));
}

TEST(Checkpoint, StopsThePoolsTasksOfThatRequestAlone) {
  ThreadPool pool(3);
  std::atomic<int> finished = 0;
  const auto on_each_thread = [&] {
    std::latch started(3);
    return pool.ForEach(3, [&](size_t) {
      started.arrive_and_wait();
      finished += Spin().ok() ? 1 : 0;
      return absl::OkStatus();
    });
  };
  const Context cancelled{.is_cancelled = [] { return true; }};
  EXPECT_TRUE(absl::IsCancelled(Interruptibly(&cancelled, on_each_thread)));
  EXPECT_EQ(finished, 0);
  EXPECT_TRUE(on_each_thread().ok());
  EXPECT_EQ(finished, 3);
}

TEST(Checkpoint, ALongChecksumIsTheSameInPiecesAndCanStop) {
  const std::string bytes(2 * kPieceBytes + 5, 'x');
  EXPECT_EQ(Checksum(bytes, 7), XXH3_64bits_withSeed(bytes.data(), bytes.size(), 7));
  const Context late{.deadline = absl::UnixEpoch()};
  const auto sum = [&]() -> absl::StatusOr<uint64_t> { return Checksum(bytes); };
  EXPECT_TRUE(absl::IsDeadlineExceeded(Interruptibly(&late, sum).status()));
}

}  // namespace
}  // namespace saiplan
