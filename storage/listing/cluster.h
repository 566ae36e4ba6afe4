#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/listing/schemas.h"
#include "storage/request/pin.h"
#include "storage/request/snapshot.h"
#include "storage/ring/ring.h"

namespace saiplan::storage {

// Sources of any kind, opened: a ring, and a way to list each of its nodes.
struct Cluster {
  Snapshot snapshot;                 // All but its nodes and ranges.
  std::vector<std::string> sources;  // Canonical.
  std::shared_ptr<const Ring> ring;
  std::string datacenter;  // The default.
  bool is_single = false;  // Plain folders: one nameless node, whatever the consistency.
  bool is_remote = false;  // Nodes are worth listing side by side.
  // The nodes' snapshots were asked for just now, and `list` makes them.
  bool makes_snapshot = false;
  TableName known;  // What the sources say for certain. A schema must agree with it.

  // The files of a node of `ring`. UNAVAILABLE means that another replica may stand in.
  // Thread-safe, and called at most once for each node.
  std::function<absl::StatusOr<Node>(size_t node)> list;
  // Set if the schema is known only once the nodes are listed. It fills in its arguments.
  std::function<absl::Status(Snapshot& snapshot, Pin& pin, TableName& known)> find_schema;
};

// What Pin::layout holds.
uint64_t LayoutOf(std::string_view schema, const Ring& ring);

// Chooses replicas and lists their files. A new request completes `pin` with what was found; a
// pinned one is held to what `pin` says.
absl::StatusOr<Snapshot> SelectNodes(Cluster& cluster, const SourceRequest& request, Pin& pin);

}  // namespace saiplan::storage
