#include "table/view.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <new>
#include <thread>

#include "storage/file/mapping.h"
#include "tests/support/memory_snapshot.h"

namespace saiplan {
namespace {

using cql::Must;
using testing::HasSubstr;

constexpr size_t kMebibyte = 1 << 20;

struct Held {
  static size_t memory() { return 0; }
  storage::Blob blob;
  LargeArrays arrays;
};

auto Allocating(size_t bytes) {
  return [bytes](const View& view) -> absl::StatusOr<Held> {
    return Held{{}, Must(view.Allocate(bytes))};
  };
}

// Maps a copy of each file, which a test can then cut.
class MappingCache final : public storage::Cache {
 public:
  absl::StatusOr<storage::Blob> Load(const Context&, const storage::File& file) override {
    const Descriptor& copy = copies[file.name()] = Descriptor(memfd_create("copy", 0));
    EXPECT_TRUE(copy.Write(0, std::string(file.size(), 'x')));
    return storage::Mapping::Make(copy, file.size(), file.name());
  }
  std::optional<storage::Blob> Get(const Context&, std::string_view) override { return {}; }
  void Put(std::string_view, std::span<const std::string_view>) override {}
  std::string ScratchFolder() override { return scratch; }
  storage::CacheStats Stats() override { return {}; }
  absl::Status Clear() override { return absl::OkStatus(); }

  std::map<std::string, Descriptor> copies;
  std::string scratch;
};

TEST(View, ACutFileFailsOnlyTheRequestsThatHoldIt) {
  MappingCache cache;
  OpenTables tables(cache, {});
  const auto open = [](const View& view, const std::string& name) {
    return Must(view.Get<Held>(name, [&](const View& maker) -> absl::StatusOr<Held> {
      return Held{Must(maker.Load(storage::MemoryFile(name, std::string(9000, 'x'), {})))};
    }));
  };
  // The outer object reaches the file only through the inner one.
  const auto outer = [&](const View& maker) -> absl::StatusOr<Held> {
    return *open(maker, "a.db");
  };
  ASSERT_TRUE(Request(tables).view.Get<Held>("outer", outer).ok());
  const Request on_a(tables);
  const Request on_b(tables);
  ASSERT_NE(on_a.view.Find<Held>("outer"), nullptr);
  const auto b = open(on_b, "b.db");

  ASSERT_EQ(ftruncate(cache.copies["a.db"].number(), 10), 0);
  EXPECT_THAT(on_a.view.CheckFiles().message(), HasSubstr("a.db was cut short"));
  EXPECT_TRUE(on_b.view.CheckFiles().ok());
  const Request later(tables);
  EXPECT_EQ(open(later, "b.db"), b);
  EXPECT_EQ(later.view.Find<Held>("outer"), nullptr);
  EXPECT_EQ(open(later, "a.db")->blob.bytes.back(), 'x');
  EXPECT_TRUE(later.view.CheckFiles().ok());
}

TEST(View, BuildsAgainAfterMemoryRanOut) {
  MappingCache cache;
  OpenTables tables(cache, {});
  const Request request(tables);
  const auto run_out = [](const View&) -> absl::StatusOr<Held> { throw std::bad_alloc(); };
  EXPECT_TRUE(absl::IsResourceExhausted(
      request.view.Run([&] { return request.view.Get<Held>("key", run_out); }).status()));
  EXPECT_TRUE(request.view.Get<Held>("key", Allocating(1)).ok());
}

TEST(Budget, CountsWhatKeptObjectsHoldAndDropsThemForRoom) {
  MappingCache cache;
  OpenTables tables(cache, {.memory_bytes = 32 * kMebibyte});
  const Request request(tables);
  const auto in_use = Must(request.view.Get<Held>("old", Allocating(4 * kMebibyte)));
  ASSERT_TRUE(request.view.Get<Held>("new", Allocating(8 * kMebibyte)).ok());
  EXPECT_EQ(tables.kept_bytes() / kMebibyte, 12);
  EXPECT_EQ(tables.reserved_bytes() / kMebibyte, 12);

  ASSERT_TRUE(Reserve(request.context, 16 * kMebibyte, "this").ok());
  EXPECT_EQ(request.view.Find<Held>("new"), nullptr);
  EXPECT_EQ(request.view.Find<Held>("old"), in_use);
  EXPECT_EQ(tables.reserved_bytes() / kMebibyte, 4);
}

TEST(Budget, DropsNothingForRoomThatCannotBeMade) {
  MappingCache cache;
  OpenTables tables(cache, {.memory_bytes = 32 * kMebibyte});
  const Request request(tables);
  const Reservation other = Must(Reserve(request.context, 10 * kMebibyte, "another request"));
  ASSERT_TRUE(request.view.Get<Held>("kept", Allocating(4 * kMebibyte)).ok());

  // TryReserve may fill 18 MiB of the budget's 24.
  EXPECT_FALSE(TryReserve(request.context, 10 * kMebibyte));
  EXPECT_FALSE(Reserve(request.context, 25 * kMebibyte, "this").ok());
  EXPECT_NE(request.view.Find<Held>("kept"), nullptr);
  EXPECT_TRUE(TryReserve(request.context, 6 * kMebibyte));
  EXPECT_EQ(request.view.Find<Held>("kept"), nullptr);
}

TEST(Budget, ARequestWaitsTakesAScratchFileOrFails) {
  MappingCache cache;
  OpenTables tables(cache,
                    {.memory_bytes = 32 * kMebibyte, .memory_patience = absl::Milliseconds(20)});
  const Request request(tables);
  const Reservation other = Must(Reserve(request.context, 20 * kMebibyte, "another request"));
  EXPECT_THAT(Reserve(request.context, 8 * kMebibyte, "this").status().message(),
              HasSubstr("try again"));
  EXPECT_TRUE(absl::IsResourceExhausted(request.view.Allocate(8 * kMebibyte).status()));
  cache.scratch = testing::TempDir();
  LargeArrays spilled = Must(request.view.Allocate(8 * kMebibyte));
  std::ranges::fill(spilled.Take<char>(8 * kMebibyte), 1);
  EXPECT_EQ(tables.reserved_bytes(), 20 * kMebibyte);

  OpenTables patient(cache, {.memory_bytes = 32 * kMebibyte, .memory_patience = absl::Minutes(1)});
  Reservation held = Must(Reserve(Request(patient).context, 20 * kMebibyte, "another request"));
  // The waiting request looks at its context between tries.
  const Request waiting(patient, [&] { return held = nullptr, false; });
  EXPECT_TRUE(Reserve(waiting.context, 8 * kMebibyte, "this").ok());
  EXPECT_EQ(held.use_count(), 0);
}

TEST(SingleFlight, CallersShareOneValueButNoFailure) {
  SingleFlight<int> flight;
  std::atomic<int> tries = 0;
  std::atomic<int> sum = 0;
  const auto make = [&]() -> absl::StatusOr<int> {
    if (++tries == 1) return absl::CancelledError("");
    return 7;
  };
  {
    std::vector<std::jthread> callers(8);
    for (auto& caller : callers)
      caller = std::jthread([&] { sum += flight.Keep({}, make).value_or(0); });
  }
  EXPECT_EQ(tries, 2);
  EXPECT_EQ(sum, 7 * 7);
  EXPECT_EQ(Must(flight.Share({}, "key", make)) + Must(flight.Share({}, "key", make)), 14);
  EXPECT_EQ(tries, 4);
}

}  // namespace
}  // namespace saiplan
