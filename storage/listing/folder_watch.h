#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/descriptor.h"
#include "base/mutex.h"
#include "storage/listing/store.h"

namespace saiplan::storage {

// Keeps the listings of local folders that are asked for again and again, for as long as inotify
// reports no change. The kernel queues an event before the write that caused it returns, so one
// look at the queue proves as much as a stat of every file. That halves the time of a selective
// plan through a server. Thread-safe.
class FolderWatch {
 public:
  // To be called with the name of each entry, before the entry is looked at.
  using Watch = absl::FunctionRef<void(const char* name)>;

  // The listing of `folder`, which is open and lies at `path`: a kept one, or what `list` gives.
  absl::StatusOr<Listing> List(const Descriptor& folder, const std::string& path,
                               absl::FunctionRef<absl::StatusOr<Listing>(Watch)> list);

 private:
  struct Known {
    int times_listed = 0;
    std::shared_ptr<const Listing> listing;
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

}  // namespace saiplan::storage
