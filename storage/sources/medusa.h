#pragma once

#include "absl/status/statusor.h"
#include "storage/sources/folders.h"

namespace saiplan::storage {

// One table in one Medusa backup, full or differential. The cluster refers to `context`.
absl::StatusOr<Cluster> OpenBackup(const Context& context, const StoredSource& source,
                                   const Pin& request, Metadata& metadata);

}  // namespace saiplan::storage
