#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "storage/request/snapshot.h"
#include "table/sstable.h"

// A node's incremental backups: the SSTables beside its snapshot that the manifest does not list.
namespace saiplan {

struct Backups {
  std::optional<absl::Time> newest_write;  // Set if any is read.
  std::vector<std::string> skipped;        // Names of Data.db files.
};

// Removes from `sstables` the second copy of any, and the backups from before their node's
// snapshot. The snapshot has all of their rows that still count; the others were truncated.
absl::StatusOr<Backups> SortOutBackups(const storage::Snapshot& snapshot,
                                       std::vector<SSTable>& sstables);

}  // namespace saiplan
