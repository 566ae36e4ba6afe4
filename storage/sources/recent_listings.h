#pragma once

#include <deque>
#include <optional>

#include "base/mutex.h"
#include "storage/request/request.h"
#include "storage/request/resolved.h"

namespace saiplan::storage {

// Remote sources as they were listed in the last seconds, so that each of a job's splits need not
// list them again. A file that has changed since then still fails to read. Thread-safe.
class RecentListings {
 public:
  // Only a request with a pin finds one.
  std::optional<Resolved> Find(const SourceRequest& request);
  void Keep(const SourceRequest& request, Resolved resolved);
  void Forget();

 private:
  struct Listed {
    bool Serves(const SourceRequest& request) const;

    Resolved resolved;
    std::optional<cql::TokenRange> slice;  // Of the request, unless that named its replicas.
    absl::Time until;
  };
  Mutex mutex_;
  std::deque<Listed> listed_ ABSL_GUARDED_BY(mutex_);  // The newest first.
};

}  // namespace saiplan::storage
