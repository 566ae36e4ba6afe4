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
#include "storage/request/request.h"
#include "storage/request/snapshot.h"

// Reads the folders of a snapshot, and checks that those of one node belong together.
namespace saiplan::storage {

struct StoredSource {
  Location location;
  std::shared_ptr<const Store> store;
  const Grant* grant = nullptr;  // For a look beside the source. A disk's store applies it itself.
  bool is_narrowed = false;      // These two are as in Permitted.
  bool may_list_all = true;
};

// Of a path in the store of `source`.
std::string UrlOf(const StoredSource& source, const std::string& path);

struct SnapshotFolder {
  std::string given;   // The source as the caller spelled it.
  std::string source;  // Canonical.
  absl::Status found;  // NOT_FOUND for a data directory that has no part of the snapshot.
  // A bucket has no empty folders. So where a whole node is absent, it counts as blank.
  absl::Status absence;
  Listing listing;
  std::shared_ptr<const Manifest> manifest;
  std::shared_ptr<const std::string> schema;
  TableName name;  // By its path.
  const StoredSource* origin = nullptr;

  // No SSTable and no manifest, as a copy that failed leaves it.
  bool is_blank() const;
};
// As if the path were KEYSPACE/TABLE[-ID][/snapshots/TAG or /backups].
TableName NameByPath(const std::string& path);

// Before 3.0.21 and 3.11.7, the manifest of a table with a legacy index lists that index's files in
// place of the table's (CASSANDRA-10968). Whether `manifest` may be from then.
bool MayListOnlyAnIndex(const Manifest& manifest);

// Whether it is a table's own folder on a node, which a compaction may be changing.
bool IsLive(const Listing& listing);

// The schema.cql of the table `name` in the same keyspace and snapshot, if there is one to be had.
std::shared_ptr<const std::string> SchemaBeside(const Context& context,
                                                const SnapshotFolder& folder,
                                                const std::string& name, Metadata& metadata);

using NodeFolders = std::vector<SnapshotFolder*>;

// Leaves out a folder that was given before, and data directories without the snapshot.
absl::StatusOr<std::vector<SnapshotFolder>> ReadFolders(const Context& context,
                                                        std::span<const StoredSource> sources,
                                                        Metadata& metadata);

// Takes the files of `folders`. Fails unless they are all of one snapshot, and nothing else but
// that node's incremental backups.
absl::StatusOr<Node> JoinFolders(const NodeFolders& folders);

}  // namespace saiplan::storage
