#pragma once

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "storage/listing/cluster.h"
#include "storage/listing/metadata.h"
#include "storage/listing/snapshot_folder.h"
#include "storage/request/pin.h"

namespace saiplan::storage {

// Snapshot folders, on disk or in buckets: one node's, or several nodes' with a token map.
absl::StatusOr<Cluster> OpenFolders(const Context& context, std::span<const StoredSource> sources,
                                    const Pin& request, Metadata& metadata);

}  // namespace saiplan::storage
