#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/warning.h"
#include "cql/token.h"
#include "storage/file/file.h"

namespace saiplan::storage {

// The files of one table that lie in one folder, or its remote equal.
struct Folder {
  std::vector<FilePtr> files;  // Sorted by name.
};

// A snapshot's manifest.json.
struct Manifest {
  std::vector<std::string> data_files;  // Sorted, and without those of legacy indexes.
  std::optional<absl::Time> created_at;
  bool lists_legacy_indexes = false;
  bool is_of_repair = false;

  bool Lists(const std::string& name) const { return std::ranges::binary_search(data_files, name); }
  bool operator==(const Manifest&) const = default;
};

// What one Cassandra node holds of the table.
struct Node {
  std::string name;  // A host, as a location hint. Empty for plain folders.
  std::vector<Folder> folders;
  // If set, `folders` hold every SSTable that it lists. Any others are from incremental backups.
  std::shared_ptr<const Manifest> manifest;
  std::shared_ptr<const std::string> schema;  // Its own schema.cql, where that was read.
  std::string table_id;                       // 32 hex digits, where a folder's name gives them.
  bool may_lack_sstables = false;             // Nothing shows that the folders hold them all.

  std::optional<absl::Time> created_at() const {
    return manifest ? manifest->created_at : std::nullopt;
  }
};

// The error for folders that were given as one node's, with the `sign` that they are not.
inline absl::Status NotOneNode(std::string_view one, std::string_view other,
                               std::string_view sign) {
  return absl::InvalidArgumentError(absl::StrCat(
      one, " and ", other, " are not parts of one node's snapshot: ", sign,
      ". Folders from several nodes need a token map (--token-map FILE) that tells them apart"));
}

// A stretch of the ring, and the nodes chosen to be read for it.
struct ReplicaRange {
  cql::TokenRange range;
  std::vector<int> nodes;  // Ascending positions in Snapshot::nodes.
};

// Sources, resolved: all that planning needs to know of where the bytes are.
struct Snapshot {
  std::string keyspace;  // Where the sources tell; else empty.
  std::string table;
  std::string schema;  // CQL text: the caller's if given, else the sources' own.
  bool is_schema_given = false;
  // Set if `schema` may be of another day than the files: the text of their day, or else empty.
  std::optional<std::string> schema_then;
  // CQL for the types that `schema` omits. Opening the table fills it, unless a pin has.
  std::string stored_types;
  // Drop times in microseconds from outside `schema`, if the sources have a full record of them.
  std::optional<std::vector<std::pair<std::string, int64_t>>> drop_times;
  // Without those: the SSTables of system_schema.dropped_columns, where the sources hold that
  // table.
  std::optional<Folder> dropped_columns;
  std::optional<absl::Time> created_at;  // The latest, if nodes differ.
  std::vector<Node> nodes;
  std::vector<ReplicaRange> ranges;  // In token order; neighbours have different nodes.
  std::vector<Warning> warnings;
  // A pin of version 1 stands for all its files, also backups from before the snapshot.
  bool keeps_old_backups = false;
};

}  // namespace saiplan::storage
