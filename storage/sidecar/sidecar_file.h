#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "storage/listing/documents.h"
#include "storage/request/snapshot.h"
#include "storage/sidecar/sidecar_client.h"

namespace saiplan::storage {

// One node's snapshot of one table.
struct SidecarSnapshot {
  std::shared_ptr<SidecarClient> client;
  Endpoint endpoint;
  std::string keyspace;
  std::string table;
  std::string name;

  std::string KeyspaceRoute() const;
  std::string Route() const;
  std::string RouteOf(const SidecarEntry& component) const;
  std::string ToString() const;  // For errors.
};

// The listed components, a folder for each data directory.
std::vector<Folder> SidecarFolders(SidecarSnapshot snapshot, std::span<const SidecarEntry> entries);

}  // namespace saiplan::storage
