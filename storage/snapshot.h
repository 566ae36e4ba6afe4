#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "cql/token.h"
#include "storage/file.h"

namespace saiplan::storage {

// The files of one table that lie in one folder, or its remote equal.
struct Folder {
  std::vector<FilePtr> files;  // Sorted by name.
};

struct Node {
  std::string name;  // A host, as a location hint. Empty for plain folders.
  std::vector<Folder> folders;
  // Every Data.db that the node's manifests list has been found in `folders`.
};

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
  std::vector<std::string> notes;    // For the user, such as a replica that was replaced.
};

}  // namespace saiplan::storage
