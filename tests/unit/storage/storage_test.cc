#include <fcntl.h>
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

#include "storage/cache/cache.h"
#include "storage/cache/cache_files.h"
#include "storage/file/mapping.h"
#include "storage/file/remote_file.h"
#include "storage/file/throttle.h"
#include "storage/request/location.h"
#include "storage/request/pin.h"
#include "storage/ring/ring.h"

namespace saiplan::storage {
namespace {

namespace fs = std::filesystem;

class FakeFile final : public RemoteFile {
 public:
  FakeFile(std::string name, size_t size, char fill) : name_(std::move(name)), bytes_(size, fill) {}

  const std::string& name() const override { return name_; }
  std::string location() const override { return name_; }
  uint64_t size() const override { return bytes_.size(); }
  std::string Place() const override { return name_; }
  absl::StatusOr<std::string> Identity(const Context&) const override { return name_ + bytes_[0]; }
  absl::Status ReadAt(const Context&, uint64_t offset, std::span<char> out) const override {
    if (offset + out.size() > fails_past) return absl::UnavailableError("cut");
    downloaded += bytes_.copy(out.data(), out.size(), offset);
    return absl::OkStatus();
  }

  const std::string& bytes() const { return bytes_; }
  mutable std::atomic<uint64_t> downloaded = 0;
  uint64_t fails_past = UINT64_MAX;

 private:
  const std::string name_;
  const std::string bytes_;
};

class StorageTest : public testing::Test {
 protected:
  StorageTest() { EXPECT_NE(mkdtemp(folder_.data()), nullptr); }
  ~StorageTest() override { fs::remove_all(folder_); }

  std::unique_ptr<Cache> OpenCache(uint64_t budget = 1 << 30) {
    return Cache::Open({folder_, budget});
  }

  // Whether loading it needed no download.
  bool IsKept(Cache& cache, const FakeFile& file) {
    const uint64_t before = file.downloaded;
    const absl::StatusOr<Blob> blob = cache.Load(context_, file);
    EXPECT_TRUE(blob.ok() && blob->bytes == file.bytes());
    return file.downloaded == before;
  }

  std::string folder_ = fs::temp_directory_path() / "saiplan-XXXXXX";
  Context context_;
};

TEST_F(StorageTest, EvictsTheLeastRecentlyUsedAmongFilesAndValues) {
  const auto cache = OpenCache(200'000);
  const std::string value(60'000, 'v');
  const FakeFile first("first", 60'000, 'a');
  const FakeFile second("second", 60'000, 'b');
  const FakeFile third("third", 40'000, 'c');
  EXPECT_FALSE(IsKept(*cache, first));
  cache->Put("value", std::array<std::string_view, 1>{value});
  EXPECT_FALSE(IsKept(*cache, second));
  EXPECT_TRUE(IsKept(*cache, first));
  EXPECT_FALSE(IsKept(*cache, third));
  EXPECT_FALSE(cache->Get(context_, "value"));
  EXPECT_TRUE(IsKept(*cache, second));
  EXPECT_TRUE(IsKept(*cache, first));

  cache->Put("value", std::array<std::string_view, 1>{value});
  EXPECT_TRUE(cache->Get(context_, "value"));
  EXPECT_TRUE(IsKept(*cache, first));
  EXPECT_FALSE(IsKept(*cache, third));
}

TEST_F(StorageTest, KeepsVersionsOfOnePlaceApart) {
  const auto cache = OpenCache();
  const FakeFile old_version("name", 100, 'a');
  const FakeFile new_version("name", 100, 'b');
  for (const bool is_known : {false, true}) {
    EXPECT_EQ(IsKept(*cache, old_version), is_known);
    EXPECT_EQ(IsKept(*cache, new_version), is_known);
  }
}

TEST_F(StorageTest, KeepsADownloadWhoseEntryARecountHadLocked) {
  const FakeFile file("name", 100, 'a');
  EXPECT_FALSE(IsKept(*OpenCache(), file));
  const std::string root = folder_ + "/saiplan-cache-v1";
  const CacheFiles files(root + "/files");
  const std::string name = files.List().at(0).name;
  files.Remove(name);
  fs::remove(root + "/places");

  bool busy = false;
  std::unique_ptr<CacheFiles::Writer> recount = files.Write(name, busy);
  const std::jthread release([&] {
    while (file.downloaded < 2 * file.size()) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    recount.reset();
  });
  EXPECT_FALSE(IsKept(*OpenCache(), file));
  EXPECT_TRUE(IsKept(*OpenCache(), file));
}

TEST_F(StorageTest, KeepsNothingOfAFailedDownload) {
  FakeFile large("large", 9 << 20, 'a');
  large.fails_past = 8 << 20;
  EXPECT_TRUE(absl::IsUnavailable(OpenCache()->Fetch(context_, large)));
  EXPECT_EQ(OpenCache()->Stats().files, 0);
  large.fails_past = UINT64_MAX;
  EXPECT_FALSE(IsKept(*OpenCache(), large));
  EXPECT_TRUE(IsKept(*OpenCache(), large));
}

TEST_F(StorageTest, LoadsAFileThatIsOverTheBudget) {
  const auto cache = OpenCache(1 << 20);
  const FakeFile large("large", 9 << 20, 'a');
  EXPECT_TRUE(cache->Fetch(context_, large).ok());
  EXPECT_EQ(large.downloaded, 0);
  EXPECT_FALSE(IsKept(*cache, large));
  EXPECT_EQ(cache->Stats().file_bytes, 0);
}

TEST_F(StorageTest, TwoCachesShareAFolder) {
  {
    const auto holder = OpenCache();
    const auto other = OpenCache();
    holder->Put("one", std::array<std::string_view, 2>{"a", "b"});
    other->Put("two", std::array<std::string_view, 1>{"c"});
    EXPECT_EQ(other->Get(context_, "one").value_or(Blob()).bytes, "ab");
    EXPECT_EQ(holder->Get(context_, "two").value_or(Blob()).bytes, "c");
  }
  const CacheStats stats = OpenCache()->Stats();
  EXPECT_EQ(stats.values, 1);
  EXPECT_EQ(stats.files, 1);
}

TEST_F(StorageTest, CuttingAMappedFileIsNoticedAndKillsNothing) {
  constexpr size_t kSize = 1 << 20;
  for (const size_t kept : {size_t{0}, kSize - 10}) {
    const std::string path = folder_ + "/mapped";
    std::ofstream(path) << std::string(kSize, 'x');
    const absl::StatusOr<Blob> blob = Mapping::Make(Descriptor::Open(path, O_RDONLY), kSize, path);
    ASSERT_TRUE(blob.ok());
    EXPECT_TRUE(blob->mapping->Check().ok());
    fs::resize_file(path, kept);
    EXPECT_EQ(blob->bytes.back(), '\0');
    EXPECT_TRUE(blob->mapping->Check().message().starts_with(path));
  }
}

TEST(Location, HasOneSpelling) {
  for (const auto& [written, canonical] : std::initializer_list<std::array<const char*, 2>>{
           {"S3A://b//a%20b/", "s3://b/a%20b"},
           {"sidecar://Host/ks/t?snapshot=a+b", "sidecar://host:9043/ks/t?snapshot=a%2Bb"},
           {"sidecars://[::1]/ks/t", "sidecars://[::1]:9043/ks/t"},
           {"file:///a%20b", "/a b"},
           {"/a%20b?snapshot=s", "file:///a%2520b?snapshot=s"},
           {"medusa+gs://b?table=k.t&backup=x", "medusa+gs://b?backup=x&table=k.t"}}) {
    for (const char* text : {written, canonical}) {
      const absl::StatusOr<Location> location = Location::Parse(text);
      ASSERT_TRUE(location.ok()) << text;
      EXPECT_EQ(location->ToString(), canonical);
    }
  }
}

TEST(Location, RefusesWithoutRepeatingASecret) {
  for (const char* text : {"s3://key:secret@b/a", "s3://b/a?token=secret", "s3://b/a/%2E%2E/c",
                           "sidecar://me:secret/x@h/ks/t", "ftp://h/a", "/a?snapshot=../b", ""}) {
    const absl::Status status = Location::Parse(text).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << text;
    EXPECT_EQ(status.message().find("secret"), std::string_view::npos);
  }
}

// Walking the ring for each token would take minutes.
TEST(Ring, PlacesALopsidedOneAndCanBeCancelled) {
  std::vector<RingNode> nodes = {{.name = "many"}, {.name = "one", .tokens = {-1}}};
  for (cql::Token token = 0; token < 300'000; ++token) nodes[0].tokens.push_back(token);
  const Replication twice = {{"class", "SimpleStrategy"}, {"replication_factor", "2"}};
  const absl::StatusOr<Ring> ring = PlaceReplicas({}, nodes, twice);
  ASSERT_TRUE(ring.ok());
  for (const ReplicaRange& range : ring->ranges) ASSERT_EQ(range.nodes, std::vector({0, 1}));
  const Context cancelled{.is_cancelled = [] { return true; }};
  EXPECT_TRUE(absl::IsCancelled(PlaceReplicas(cancelled, nodes, twice).status()));
}

TEST(Throttle, ChargesForTheTighterOfItsRates) {
  const Throttle throttle(100 << 20, 1000);
  EXPECT_EQ(throttle.Cost(1), absl::Milliseconds(1));
  EXPECT_EQ(throttle.Cost(50 << 20), absl::Milliseconds(500));
  EXPECT_EQ(Throttle(0, 4).Cost((1 << 20) + 1), absl::Milliseconds(1250));
  EXPECT_EQ(Throttle(0).Cost(1 << 20), absl::ZeroDuration());
}

TEST(Pin, SurvivesEncodingAndNoticesEachCut) {
  const Pin pin{
      .sources = {"a", "b"}, .schema = "s", .consistency = Consistency::kAll, .nodes = {1, 0, 3}};
  const std::string bytes = pin.Encode();
  const absl::StatusOr<Pin> decoded = Pin::Decode(bytes);
  ASSERT_TRUE(decoded.ok());
  EXPECT_EQ(decoded->schema, pin.schema);
  EXPECT_EQ(decoded->Encode(), bytes);
  // Version 2 adds fields to the end of version 1.
  std::vector<int> versions;
  for (size_t size = 0; size < bytes.size(); ++size) {
    if (const auto cut = Pin::Decode(bytes.substr(0, size)); cut.ok())
      versions.push_back(cut->version);
  }
  EXPECT_EQ(versions, std::vector{1});
}

}  // namespace
}  // namespace saiplan::storage
