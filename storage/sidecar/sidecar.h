#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/small_cache.h"
#include "storage/listing/catalog.h"
#include "storage/listing/cluster.h"
#include "storage/listing/metadata.h"
#include "storage/listing/store.h"
#include "storage/sidecar/sidecar_file.h"

namespace saiplan::storage {

// Finds the files of one node's snapshot. Sidecar's own listing is not enough: it is cached by the
// snapshot's name, and outlives the snapshot. Thread-safe.
class SidecarLister {
 public:
  struct Options {
    std::optional<absl::Duration> ttl;  // If set, the snapshot is made first.
    bool is_ours = false;               // Its name was never used before, so its listing is true.
    bool is_pinned = false;             // The pin has the schema, and vouches for the files.
    bool allows_unverified = false;
  };

  // `local_data` are the data directories, in `disk`, of the node beside this process.
  SidecarLister(std::vector<std::string> local_data, std::shared_ptr<const Store> disk,
                Metadata& metadata)
      : local_data_(std::move(local_data)), disk_(std::move(disk)), metadata_(metadata) {}

  // NOT_FOUND if the node has no such snapshot.
  absl::StatusOr<Node> List(const Context& context, const SidecarSnapshot& snapshot,
                            const Options& options);

 private:
  absl::StatusOr<Node> FindOnDisk(const Context& context, const SidecarSnapshot& snapshot) const;

  const std::vector<std::string> local_data_;
  const std::shared_ptr<const Store> disk_;
  Metadata& metadata_;
  SmallCache<std::vector<Folder>> folders_{1 << 17};  // Weighed in files.
};

// Clusters, reached through Cassandra Sidecar. Contacts only the source's own host and the nodes
// that it names. Thread-safe.
class Sidecars {
 public:
  Sidecars(const SidecarOptions& options, std::shared_ptr<Throttle> downloads,
           std::unique_ptr<Store> disk, Metadata& metadata);

  // If the source names no snapshot, listing a node makes one there.
  absl::StatusOr<Cluster> Open(const Context& context, Location source,
                               const SourceRequest& request, const Pin& pin);

  // The `wanted` tables of a source that may lack a table or a keyspace. No route lists snapshots.
  absl::StatusOr<Catalog> List(const Context& context, const Location& source,
                               std::span<const TableName> wanted, Detail detail);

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
