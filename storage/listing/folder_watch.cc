#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "storage/listing/local_store.h"

namespace saiplan::storage {
namespace {

// Closing a queue takes milliseconds, so a command, which lists once or twice, never opens one.
constexpr int kListingThatWatches = 3;
// Watches come from a quota that all of a user's programs share.
constexpr size_t kMaxWatches = 32'768;
constexpr size_t kMaxFolders = 16'384;
constexpr absl::Duration kLongestFullPeriod = absl::Minutes(10);
constexpr uint32_t kFolderEvents = IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB;

// Elsewhere, as on NFS and FUSE, files change without this kernel's knowledge.
bool ReportsChanges(const Descriptor& folder) {
  constexpr uint32_t kZfs = 0x2FC12FC1;
  constexpr std::array<uint32_t, 6> kTypes = {
      EXT4_SUPER_MAGIC,     XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC, kZfs,
      OVERLAYFS_SUPER_MAGIC};
  struct statfs status{};
  return fstatfs(folder.number(), &status) == 0 &&
         std::ranges::count(kTypes, static_cast<uint32_t>(status.f_type)) > 0;
}

}  // namespace

bool FolderWatch::Period::IsOver() const {
  int queued = 0;
  return (queue && (ioctl(queue.number(), FIONREAD, &queued) != 0 || queued > 0)) ||
         folders.size() > kMaxFolders ||
         (watches >= kMaxWatches && absl::Now() - began > kLongestFullPeriod);
}

absl::StatusOr<Listing> FolderWatch::List(
    const Descriptor& folder, const std::string& path,
    absl::FunctionRef<bool(const LocalListing&)> still_holds,
    absl::FunctionRef<absl::StatusOr<LocalListing>(Watch)> list) {
  const FileVersion version = FileVersion::Of(folder.number()).value_or(FileVersion());
  const std::string key = absl::StrCat(version.device, " ", version.inode, path);
  std::shared_ptr<Period> ended;  // Closed once the lock is free.
  Lock lock(mutex_);
  if (!period_ || period_->IsOver()) {
    ended = std::exchange(period_, std::make_shared<Period>());
    period_->began = absl::Now();
  }
  const std::shared_ptr<Period> period = period_;
  Known& known = period->folders[key];
  const std::shared_ptr<const LocalListing> kept = known.listing;
  bool is_watched = known.times_listed < kListingThatWatches &&
                    ++known.times_listed == kListingThatWatches && ReportsChanges(folder);
  if (is_watched && !period->queue) period->queue = Descriptor(inotify_init1(IN_CLOEXEC));
  lock.unlock();
  if (kept && still_holds(*kept)) return Listing(*kept);

  const auto watch = [&](const Descriptor& parent, std::string_view name) {
    const bool is_folder = name == ".";
    is_watched = is_watched && (!is_folder || ReportsChanges(parent));
    if (!is_watched) return;
    const std::string target = absl::StrCat("/proc/self/fd/", parent.number(), "/", name);
    // A folder's own watch would miss a write through another of a file's hard links.
    const uint32_t events = is_folder ? kFolderEvents : IN_MODIFY;
    const Lock held(mutex_);
    is_watched = period->watches++ < kMaxWatches &&
                 inotify_add_watch(period->queue.number(), target.c_str(),
                                   events | IN_MASK_ADD | IN_DONT_FOLLOW) >= 0;
  };
  watch(folder, ".");
  ASSIGN_OR_RETURN(LocalListing listing, list(watch));
  if (is_watched && !listing.has_other_links) {
    lock.lock();
    period->folders[key].listing = std::make_shared<const LocalListing>(listing);
  }
  return listing;
}

}  // namespace saiplan::storage
