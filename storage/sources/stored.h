#pragma once

#include <span>

#include "absl/status/statusor.h"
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

}  // namespace saiplan::storage
