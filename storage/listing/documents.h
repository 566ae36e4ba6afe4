#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/ring/ring.h"

// The JSON that describes snapshots and clusters.
namespace saiplan::storage {

absl::StatusOr<Manifest> ParseManifest(std::string_view text);

// Medusa's tokenmap.json, or ours, which adds the replication and each node's sources.
struct TokenMap {
  std::vector<RingNode> nodes;  // Sorted by name.
  Replication replication;
  std::map<std::string, std::vector<std::string>> sources;  // By node.
};
absl::StatusOr<TokenMap> ParseTokenMap(std::string_view text);

// One table's entry in a Medusa manifest.
struct BackupTable {
  struct Object {
    std::string path;
    uint64_t size = 0;
  };
  std::string keyspace;
  std::string directory;  // "<table>-<id>"
  std::vector<Object> objects;
};
absl::StatusOr<std::vector<BackupTable>> ParseBackupManifest(std::string_view text);

// Sidecar's token-range-replicas. Nodes are sorted by name, which is their address.
struct SidecarRing {
  Ring ring;
  std::vector<std::string> host_names;
  std::vector<bool> down;
};
absl::StatusOr<SidecarRing> ParseSidecarRing(std::string_view text);

// One line of Sidecar's listing of a snapshot.
struct SidecarEntry {
  std::string name;
  std::string directory;  // "<table>-<id>", or the table's name, which costs Sidecar a call to JMX.
  uint64_t data_directory = 0;
  uint64_t size = 0;
};
absl::StatusOr<std::vector<SidecarEntry>> ParseSidecarListing(std::string_view text);

// A string member of a JSON object; empty if `text` has none.
std::string StringMember(std::string_view text, const char* name);

}  // namespace saiplan::storage
