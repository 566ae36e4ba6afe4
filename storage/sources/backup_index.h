#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "storage/listing/metadata.h"
#include "storage/listing/snapshot_folder.h"

// Medusa's index of its backups, which lies beside the nodes' folders.
namespace saiplan::storage {

// What the index holds of one node in one backup.
struct NodeRecord {
  FilePtr token_map;
  FilePtr schema;
  FilePtr manifest;  // Written last, so a node without one did not finish.
  std::optional<absl::Time> started;
  std::optional<absl::Time> finished;
};
using Records = std::map<std::string, NodeRecord>;

absl::StatusOr<std::vector<std::string>> ListBackupNames(const Context& context,
                                                         const StoredSource& source);

// For a wrong name, NOT_FOUND with the right ones.
absl::StatusOr<Records> ReadRecords(const Context& context, const StoredSource& source,
                                    const std::string& backup);

// Sorted by name. A node's token map has only its own datacenter, so one is read for each.
absl::StatusOr<std::vector<RingNode>> ReadNodes(const Context& context, const Records& records,
                                                Metadata& metadata);

}  // namespace saiplan::storage
