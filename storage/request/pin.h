#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "storage/request/request.h"

namespace saiplan::storage {

// What makes a later request read the same data. The ring and the files are held as checksums, so
// that it stays small; the choice of replicas follows from the ring and from who was absent.
struct Pin {
  std::vector<std::string> sources;  // Canonical, each naming its snapshot.
  std::string schema;  // The caller's, or a cluster's. Empty for the schema of folders or a backup.
  std::string token_map;
  std::string datacenter;
  Consistency consistency = Consistency::kLocalQuorum;
  std::optional<absl::Time> made_at;  // Set if the snapshot was made for this pin.
  bool is_schema_fresh = false;  // A cluster's schema defines the indexes as the files have them.
  uint64_t layout = 0;           // Of the ring and the schema.
  std::vector<uint64_t> nodes;   // Of each ring node's file names and sizes; 0 if absent.

  // Version 1 ends here.
  uint8_t version = 2;
  std::string table;       // The caller's choice among the tables of the schema.
  std::string own_schema;  // A cluster's schema.cql, if `schema` is the caller's.

  // The bare fields. The server seals them with a version and a checksum, and compresses them.
  std::string Encode() const;
  static absl::StatusOr<Pin> Decode(std::string_view bytes);
};

}  // namespace saiplan::storage
