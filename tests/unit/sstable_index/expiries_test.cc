#include "sstable_index/expiries.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

namespace saiplan::sstable {
namespace {

constexpr int64_t kStart = 1'800'000'000;
constexpr int64_t kDay = 86'400;

// A model of Cassandra's histogram: it rounds up, and past 100 points merges the nearest two.
std::vector<int64_t> Histogram(const std::vector<std::pair<int64_t, int64_t>>& counted,
                               int64_t rounding) {
  const auto round = [&](int64_t time) { return (time + rounding - 1) / rounding * rounding; };
  std::map<int64_t, int64_t> points;
  for (const auto& [time, count] : counted) {
    points[round(time)] += count;
    if (points.size() <= 100) continue;
    auto low = points.begin();
    for (auto at = points.begin(); std::next(at) != points.end(); ++at) {
      if (std::next(at)->first - at->first < std::next(low)->first - low->first) low = at;
    }
    const auto [a, b] = std::pair(*low, *std::next(low));
    points.erase(low, std::next(low, 2));
    const int64_t mean = a.first + (b.first - a.first) * b.second / (a.second + b.second);
    points[round(std::max(mean, a.first + 1))] = a.second + b.second;
  }
  std::vector<int64_t> times;
  times.reserve(points.size());
  for (const auto& point : points) times.push_back(point.first);
  return times;
}

TEST(Expiries, AStrayOneIsNeverOverlooked) {
  std::mt19937_64 random(1);
  int cleared = 0;
  for (int round = 0; round < 150; ++round) {
    const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
    const int64_t span = 1 + below(round % 2 == 0 ? 3000 : 3 * kDay);
    const int64_t rounding = round % 5 == 0 ? 3600 : 60;
    std::vector<std::pair<int64_t, int64_t>> counted;
    counted.reserve(401);
    for (int i = 0; i < 400; ++i)  // Deletes, and a TTL of 30 days.
      counted.emplace_back(kStart + below(span) + i % 2 * 30 * kDay, 1 + below(100'000));
    const int64_t stray = kStart + span + below(1 + below(1 + below(29 * kDay)));
    Statistics statistics{.first_expiry = kStart, .has_ttl = true};
    statistics.expiries = Histogram(counted, rounding);
    cleared += MayExpireBetween(statistics, stray - 1, stray) ? 0 : 1;
    counted.emplace(counted.begin() + below(400), stray, 1);
    statistics.expiries = Histogram(counted, rounding);
    ASSERT_TRUE(MayExpireBetween(statistics, stray - 1, stray)) << round;
  }
  EXPECT_GT(cleared, 50);
}

TEST(Expiries, TheLeastTtlExcusesOnlyTheDeletesOfTheLastMinute) {
  const Statistics flushed{.min_timestamp = kStart * 1'000'000,
                           .max_timestamp = kStart * 1'000'000,
                           .first_expiry = kStart,
                           .expiries = {kStart + 60, kStart + kDay, kStart + kDay + 60},
                           .has_ttl = true,
                           .least_ttl = kDay};
  const auto may_expire = [](const Statistics& statistics) {
    return MayExpireBetween(statistics, kStart + 10, kStart + 3600);
  };
  EXPECT_FALSE(may_expire(flushed));
  Statistics compacted = flushed;
  compacted.least_ttl = 0;
  EXPECT_TRUE(may_expire(compacted));
  Statistics fast_clock = flushed;
  fast_clock.least_ttl = 3700;
  EXPECT_TRUE(may_expire(fast_clock));
  Statistics nanoseconds = flushed;
  nanoseconds.max_timestamp *= 1000;
  EXPECT_TRUE(may_expire(nanoseconds));
  Statistics streamed = flushed;
  streamed.expiries.insert(streamed.expiries.begin() + 1, kStart + 120);
  EXPECT_TRUE(may_expire(streamed));
}

}  // namespace
}  // namespace saiplan::sstable
