#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/small_cache.h"
#include "storage/listing/cluster.h"
#include "storage/listing/documents.h"
#include "storage/request/location.h"
#include "storage/request/pin.h"
#include "storage/sidecar/sidecar_file.h"
#include "storage/sidecar/sidecar_listing.h"

namespace saiplan::storage {

// Clusters, reached through Cassandra Sidecar. Contacts only the source's own host and the nodes
// that it names. Thread-safe.
class Sidecars {
 public:
  Sidecars(const SidecarOptions& options, std::shared_ptr<Throttle> downloads,
           std::unique_ptr<Store> disk, Metadata& metadata);

  // If the source names no snapshot, listing a node makes one there.
  absl::StatusOr<Cluster> Open(const Context& context, Location source,
                               const SourceRequest& request, const Pin& pin);

  // Clears the snapshot that `source` names, if saiplan made it, on the nodes that `pin` reached.
  absl::Status Release(const Context& context, const Location& source, const Pin& pin);

 private:
  using RingPtr = std::shared_ptr<const SidecarRing>;

  absl::StatusOr<RingPtr> FetchRing(const Context& context, const SidecarSnapshot& contact);

  const std::shared_ptr<SidecarClient> client_;
  Metadata& metadata_;
  SidecarLister lister_;
  SmallCache<SidecarRing> rings_{1 << 20};  // Weighed in ranges.
};

}  // namespace saiplan::storage
