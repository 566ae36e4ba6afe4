#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "storage/listing/catalog.h"
#include "storage/listing/cluster.h"
#include "storage/listing/metadata.h"
#include "storage/listing/snapshot_folder.h"
#include "storage/request/pin.h"

// Opens the sources whose files lie in a Store.
namespace saiplan::storage {

// Snapshot folders, on disk or in buckets: one node's, or several nodes' with a token map.
absl::StatusOr<Cluster> OpenFolders(const Context& context, std::span<const StoredSource> sources,
                                    const Pin& request, Metadata& metadata);

// One table in one Medusa backup, full or differential. The cluster refers to `context`.
absl::StatusOr<Cluster> OpenBackup(const Context& context, const StoredSource& source,
                                   const Pin& request, Metadata& metadata);

// The `wanted` tables in data directories, or in the folders of keyspaces, tables or snapshots.
absl::StatusOr<Catalog> ListFolders(const Context& context, std::span<const StoredSource> sources,
                                    const std::string& snapshot, std::span<const TableName> wanted,
                                    Detail detail, Metadata& metadata);

// The same below a Medusa prefix. It makes requests for each backup and node, and none for a file.
absl::StatusOr<Catalog> ListBackups(const Context& context, const StoredSource& source,
                                    std::span<const TableName> wanted, Detail detail,
                                    Metadata& metadata);

}  // namespace saiplan::storage
