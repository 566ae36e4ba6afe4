#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/listing/metadata.h"
#include "storage/listing/schemas.h"
#include "storage/listing/store.h"
#include "storage/request/location.h"
#include "storage/request/snapshot.h"

// Reads the folders of a snapshot, and checks that those of one node belong together.
namespace saiplan::storage {

struct StoredSource {
  Location location;
  std::shared_ptr<const Store> store;
};

struct SnapshotFolder {
  std::string given;   // The source as the caller spelled it.
  std::string source;  // Canonical.
  absl::Status found;  // NOT_FOUND for a data directory that has no part of the snapshot.
  // A bucket has no empty folders. So where a whole node is absent, it counts as blank.
  absl::Status absence;
  Listing listing;
  std::shared_ptr<const Manifest> manifest;
  std::shared_ptr<const std::string> schema;
  // As if the path were KEYSPACE/TABLE[-ID][/snapshots/TAG or /backups].
  TableName name;

  // No SSTable and no manifest, as a copy that failed leaves it.
  bool is_blank() const;
};
using NodeFolders = std::vector<SnapshotFolder*>;

// Leaves out a folder that was given before, and data directories without the snapshot.
absl::StatusOr<std::vector<SnapshotFolder>> ReadFolders(const Context& context,
                                                        std::span<const StoredSource> sources,
                                                        Metadata& metadata);

// Takes the files of `folders`. Fails unless they are all of one snapshot, and nothing else but
// that node's incremental backups.
absl::StatusOr<Node> JoinFolders(const NodeFolders& folders);

}  // namespace saiplan::storage
