#include <gtest/gtest.h>

#include <atomic>
#include <numeric>
#include <random>
#include <set>
#include <thread>

#include "base/bytes.h"
#include "base/checkpoint.h"
#include "base/gallop.h"
#include "base/id_set.h"
#include "base/thread_pool.h"

namespace saiplan {
namespace {

using namespace std::string_view_literals;
using Ids = std::vector<uint32_t>;

Ids List(const IdSet& set, uint32_t begin, uint32_t end) {
  Ids ids;
  set.ForEach(begin, end, [&](uint32_t id) { ids.push_back(id); });
  return ids;
}

// A random set in either representation, and its model.
std::pair<IdSet, std::set<uint32_t>> RandomSet(uint32_t universe, std::mt19937& random) {
  Ids ids(random() % 2 == 0 ? random() % 4 : random() % (2 * universe));
  for (uint32_t& id : ids) id = random() % universe;
  IdSet::Builder builder(universe, random() % 2 * universe);
  builder.Add(std::span(ids).first(ids.size() / 2));
  for (const uint32_t id : std::span(ids).subspan(ids.size() / 2)) builder.Add(id);
  return {std::move(builder).Build(), {ids.begin(), ids.end()}};
}

TEST(IdSet, AgreesWithAnOrderedSet) {
  std::mt19937 random(1);
  for (int round = 0; round < 400; ++round) {
    constexpr uint32_t kUniverses[] = {1, 63, 64, 65, 128, 2048, 2049, 4200};
    const uint32_t universe = kUniverses[round % std::size(kUniverses)];
    const auto [set, model] = RandomSet(universe, random);
    ASSERT_EQ(set.size(), model.size());
    for (int probe = 0; probe < 10; ++probe) {
      const uint32_t end = probe == 0 ? universe : random() % (universe + 1);
      const uint32_t begin = probe == 0 ? 0 : random() % (end + 1);
      const Ids expected(model.lower_bound(begin), model.lower_bound(end));
      ASSERT_EQ(List(set, begin, end), expected);
      ASSERT_EQ(set.Count(begin, end), expected.size());
      ASSERT_EQ(set.First(begin, end), expected.empty() ? end : expected.front());
      ASSERT_EQ(set.Contains(begin % universe), model.contains(begin % universe));
    }

    const auto [other, other_model] = RandomSet(universe, random);
    Ids both;
    Ids either;
    std::ranges::set_intersection(model, other_model, std::back_inserter(both));
    std::ranges::set_union(model, other_model, std::back_inserter(either));
    ASSERT_EQ(List(set.Intersect(other), 0, universe), both);
    ASSERT_EQ(set.Intersect(other).size(), both.size());
    IdSet::Builder united(universe, random() % 2 * universe);
    united.Add(set);
    united.Add(other);
    ASSERT_EQ(List(std::move(united).Build(), 0, universe), either);

    const std::string bytes = set.Serialize();
    ASSERT_EQ(List(IdSet::Parse(bytes).value(), 0, universe), List(set, 0, universe));
    ASSERT_FALSE(IdSet::Parse(bytes.substr(0, bytes.size() - 1)));
  }
}

TEST(ByteReader, ReadsVIntsOfEveryLengthWithOrWithoutBytesAfter) {
  for (int extra = 0; extra <= 8; ++extra) {
    const uint64_t value = uint64_t{0x8123456789ABCDEF} >> (extra == 8 ? 0 : 57 - 7 * extra);
    std::string bytes(1, '\0');
    AppendBig(value, bytes);
    bytes.erase(0, 8 - extra);
    bytes[0] = static_cast<char>(bytes[0] | 0xFF00 >> extra);
    for (const std::string& input : {bytes, bytes + std::string(8, '\xFF')}) {
      ByteReader reader(input);
      EXPECT_EQ(reader.VInt(), value);
      EXPECT_EQ(reader.position(), bytes.size());
    }
    ByteReader cut(std::string_view(bytes).substr(0, extra));
    cut.VInt();
    EXPECT_FALSE(cut.ok());
  }
  EXPECT_EQ(ByteReader("\x03").SignedVInt(), -2);
  EXPECT_EQ(ByteReader("\xAC\x02").Leb128(), 300U);
}

TEST(ByteReader, StaysFailed) {
  ByteReader reader("\0\5abcd"sv);
  EXPECT_EQ(reader.ShortPrefixed(), "");
  EXPECT_EQ(reader.Byte(), 0);
  EXPECT_FALSE(reader.ok());
  EXPECT_FALSE(ByteReader("ab", ~uint64_t{0}).ok());
  const std::string endless(11, '\xFF');
  ByteReader number(endless);
  number.Leb128();
  EXPECT_FALSE(number.ok());
}

TEST(Gallop, FindsEachPointFromEachStart) {
  for (uint64_t end = 0; end < 40; ++end) {
    for (uint64_t point = 0; point <= end; ++point) {
      for (uint64_t begin = 0; begin <= end; ++begin) {
        const auto is_passed = [&](uint64_t index) {
          EXPECT_TRUE(begin <= index && index < end);
          return index < point;
        };
        EXPECT_EQ(Gallop(begin, end, is_passed), std::max(begin, point));
      }
    }
  }
}

TEST(ThreadPool, RunsEachTaskOnceAlsoWhenNested) {
  for (const size_t width : {1, 2, 5}) {
    ThreadPool pool(width);
    std::vector<std::atomic<int>> runs(400);
    const absl::Status status = pool.ForEach(20, [&](size_t outer) {
      return pool.ForEach(20, [&](size_t inner) {
        ++runs[outer * 20 + inner];
        return absl::OkStatus();
      });
    });
    EXPECT_TRUE(status.ok());
    for (const std::atomic<int>& count : runs) EXPECT_EQ(count, 1);
  }
}

TEST(ThreadPool, ConsumesInOrderOnTheCallerAndBoundsWhatIsAhead) {
  ThreadPool pool(4);
  std::vector<size_t> slots(3);
  std::atomic<size_t> consumed = 0;
  const std::thread::id caller = std::this_thread::get_id();
  const absl::Status status = pool.Pipeline(
      500, slots.size(),
      [&](size_t index) {
        EXPECT_LT(index, consumed + slots.size());
        slots[index % slots.size()] = index;
        return absl::OkStatus();
      },
      [&](size_t index) {
        EXPECT_EQ(std::this_thread::get_id(), caller);
        EXPECT_EQ(slots[index % slots.size()], index);
        EXPECT_EQ(consumed++, index);
        return absl::OkStatus();
      });
  EXPECT_TRUE(status.ok());
  EXPECT_EQ(consumed, 500U);
}

TEST(ThreadPool, FailsOnAnExceptionAndLeavesNothingRunning) {
  ThreadPool pool(4);
  for (size_t thrower = 0; thrower < 40; ++thrower) {
    std::atomic<int> running = 0;
    const auto produce = [&](size_t index) {
      if (2 * index == thrower) throw std::bad_alloc();
      ++running;
      std::this_thread::sleep_for(std::chrono::microseconds(100));
      --running;
      return absl::OkStatus();
    };
    const auto consume = [&](size_t index) {
      if (2 * index + 1 == thrower) throw std::bad_alloc();
      return absl::OkStatus();
    };
    const auto run = [&] { return pool.Pipeline(100, 8, produce, consume); };
    EXPECT_TRUE(absl::IsResourceExhausted(Interruptibly(nullptr, run)));
    EXPECT_EQ(running, 0);
  }
}

TEST(ThreadPool, StopsAtAFailureAndLeavesNothingRunning) {
  ThreadPool pool(4);
  for (const bool in_producer : {true, false}) {
    std::atomic<int> started = 0;
    std::atomic<int> finished = 0;
    const auto fail_at_ten = [](bool here, size_t index) {
      return here && index == 10 ? absl::AbortedError("ten") : absl::OkStatus();
    };
    const absl::Status status = pool.Pipeline(
        1000, 4,
        [&](size_t index) {
          ++started;
          std::this_thread::yield();
          ++finished;
          return fail_at_ten(in_producer, index);
        },
        [&](size_t index) { return fail_at_ten(!in_producer, index); });
    EXPECT_EQ(status, absl::AbortedError("ten"));
    EXPECT_EQ(started, finished);
    EXPECT_LE(started, 14);
  }
}

}  // namespace
}  // namespace saiplan
