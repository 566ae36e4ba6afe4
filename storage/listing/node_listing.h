#pragma once

#include "absl/status/statusor.h"
#include "storage/listing/cluster.h"
#include "storage/request/pin.h"
#include "storage/request/request.h"

namespace saiplan::storage {

// What Pin::layout holds.
uint64_t LayoutOf(std::string_view schema, const Ring& ring);

// Chooses replicas and lists their files. A new request completes `pin` with what was found; a
// pinned one is held to what `pin` says.
absl::StatusOr<Snapshot> SelectNodes(Cluster& cluster, const SourceRequest& request, Pin& pin);

}  // namespace saiplan::storage
