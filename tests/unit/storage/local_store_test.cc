#include "storage/listing/local_store.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/status.h"

namespace saiplan::storage {
namespace {

namespace fs = std::filesystem;

// view/a-Data.db leads to one/a-Data.db by way of the link `current`, and its listing is kept.
class LinkedFolder : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : {"one", "two", "view"}) fs::create_directories(root_ / name);
    std::ofstream(root_ / "one/a-Data.db") << "1";
    std::ofstream(root_ / "two/a-Data.db") << "22";
    Link("one", "current");
    Link("../current/a-Data.db", "view/a-Data.db");
    for (int i = 0; i < 3; ++i) ASSERT_EQ(Size(), 1);
  }
  void TearDown() override { fs::remove_all(root_); }

  void Link(const char* target, const char* name) {
    fs::remove(root_ / name);
    fs::create_symlink(target, root_ / name);
  }

  absl::StatusOr<FilePtr> File(const std::vector<std::string>& allowed) {
    const Location view{.scheme = "file", .path = root_ / "view"};
    const PathGuard guard = PathGuard::To(view, {.prefixes = allowed}).value();
    ASSIGN_OR_RETURN(const Listing listing,
                     LocalStore(guard, nullptr, watch_)->List({}, view.path));
    return listing.files.at(0);
  }
  int64_t Size() { return File({root_}).value()->size(); }

  const fs::path root_ = fs::path(testing::TempDir()) / absl::StrCat("links", getpid());
  FolderWatch watch_;
};

TEST_F(LinkedFolder, NoticesARetargetedLink) {
  Link("../two/a-Data.db", "view/a-Data.db");
  EXPECT_EQ(Size(), 2);
}

TEST_F(LinkedFolder, NoticesARetargetedLinkOnTheWay) {
  Link("two", "current");
  EXPECT_EQ(Size(), 2);
}

TEST_F(LinkedFolder, NoticesAReplacedTarget) {
  fs::rename(root_ / "two/a-Data.db", root_ / "one/a-Data.db");
  EXPECT_EQ(Size(), 2);
}

TEST_F(LinkedFolder, NoticesAWriteToTheTarget) {
  std::ofstream(root_ / "one/a-Data.db") << "333";
  EXPECT_EQ(Size(), 3);
}

TEST_F(LinkedFolder, HoldsEachCallerToItsOwnGrant) {
  EXPECT_TRUE(absl::IsPermissionDenied(File({root_ / "view"}).status()));
  EXPECT_TRUE(File({root_ / "view", root_ / "one/a-Data.db"}).ok());
}

TEST_F(LinkedFolder, RefusesATargetThatLeadsOutOfTheGrant) {
  Link("../two/a-Data.db", "one/a-Data.db");
  EXPECT_TRUE(absl::IsPermissionDenied(File({root_ / "view", root_ / "one"}).status()));
}

}  // namespace
}  // namespace saiplan::storage
