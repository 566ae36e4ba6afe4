#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/descriptor.h"
#include "base/mutex.h"
#include "storage/file/local_file.h"
#include "storage/listing/store.h"
#include "storage/request/path_guard.h"

namespace saiplan::storage {

struct LocalListing : Listing {
  // The folders of the files that symbolic links name, by their paths as the links spell them.
  std::map<std::string, FileVersion> linked_folders;
  bool has_other_links = false;  // Whose targets may change unnoticed.
};

// Keeps the listings of local folders that are asked for again and again, for as long as inotify
// reports no change. The kernel queues an event before the write that caused it returns, so one
// look at the queue proves as much as a stat of every file. That halves the time of a selective
// plan through a server. Thread-safe.
class FolderWatch {
 public:
  // To be called with each entry before it is looked at, and first with "." for a linked folder.
  using Watch = absl::FunctionRef<void(const Descriptor& folder, std::string_view name)>;

  // The listing of `folder`, which is open and lies at `path`: a kept one if it `still_holds`, or
  // else what `list` gives.
  absl::StatusOr<Listing> List(const Descriptor& folder, const std::string& path,
                               absl::FunctionRef<bool(const LocalListing&)> still_holds,
                               absl::FunctionRef<absl::StatusOr<LocalListing>(Watch)> list);

 private:
  struct Known {
    int times_listed = 0;
    std::shared_ptr<const LocalListing> listing;
  };
  // Any event ends a period, with all its watches and listings.
  struct Period {
    Descriptor queue;
    size_t watches = 0;
    absl::Time began;
    absl::flat_hash_map<std::string, Known> folders;

    bool IsOver() const;
  };

  Mutex mutex_;
  std::shared_ptr<Period> period_ ABSL_GUARDED_BY(mutex_);
};

// `watch` must outlive the store.
std::unique_ptr<Store> LocalStore(PathGuard guard, std::shared_ptr<Throttle> throttle,
                                  FolderWatch& watch);

}  // namespace saiplan::storage
