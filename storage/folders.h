#pragma once

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "storage/cluster.h"
#include "storage/metadata.h"
#include "storage/pin.h"
#include "storage/snapshot_folder.h"

namespace saiplan::storage {

// Snapshot folders, on disk or in buckets: one node's, or several nodes' with a token map.
absl::StatusOr<Cluster> OpenFolders(const Context& context, std::span<const StoredSource> sources,
                                    const Pin& request, Metadata& metadata);

}  // namespace saiplan::storage
