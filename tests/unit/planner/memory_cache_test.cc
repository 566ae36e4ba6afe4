#include "planner/memory_cache.h"

#include <gtest/gtest.h>

#include <new>

#include "absl/time/clock.h"
#include "storage/once.h"

namespace saiplan::planner {
namespace {

struct Seven {
  static size_t memory() { return 0; }
  int value = 7;
};

absl::StatusOr<Seven> Make() { return Seven(); }
absl::StatusOr<Seven> RunOut() { throw std::bad_alloc(); }

TEST(MemoryCache, BuildsAgainAfterMemoryRanOut) {
  const Context context{.deadline = absl::Now() + absl::Seconds(5)};
  MemoryCache cache(1 << 20);
  EXPECT_THROW(cache.Get<Seven>(context, "key", RunOut).IgnoreError(), std::bad_alloc);
  EXPECT_TRUE(cache.Get<Seven>(context, "key", Make).ok());
}

TEST(Once, FetchesAgainAfterMemoryRanOut) {
  const Context context{.deadline = absl::Now() + absl::Seconds(5)};
  storage::Once<Seven> once;
  EXPECT_THROW(once.Get(context, RunOut).IgnoreError(), std::bad_alloc);
  EXPECT_TRUE(once.Get(context, Make).ok());
}

}  // namespace
}  // namespace saiplan::planner
