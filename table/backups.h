#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "storage/request/snapshot.h"
#include "table/sstable.h"

// A node's incremental backups: the SSTables beside its snapshot that the manifest does not list.
namespace saiplan {

// Removes from `sstables` the second copy of any, and the backups from before their node's
// snapshot. The snapshot has all of their rows that still count; the others were truncated.
// Adds a warning of those to `snapshot`. Gives the newest write of the backups that stay, if any.
absl::StatusOr<std::optional<absl::Time>> SortOutBackups(storage::Snapshot& snapshot,
                                                         std::vector<SSTable>& sstables);

}  // namespace saiplan
