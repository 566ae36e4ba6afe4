#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "storage/resolver.h"

namespace saiplan::storage {

// What makes a later request read the same data. The ring and the files are held as checksums, so
// that it stays small; the choice of replicas follows from the ring and from who was absent.
struct Pin {
  std::vector<std::string> sources;  // Canonical, each naming its snapshot.
  std::string schema;  // The caller's, or a cluster's live one. Else the sources' own.
  std::string token_map;
  std::string datacenter;
  Consistency consistency = Consistency::kLocalQuorum;
  std::optional<absl::Time> made_at;  // Set if the snapshot was made for this pin.
  bool is_schema_fresh = false;       // It was the live one when that snapshot was made.
  uint64_t layout = 0;                // Of the ring and the schema.
  std::vector<uint64_t> nodes;        // Of each ring node's file names and sizes; 0 if absent.

  // The bare fields. The server seals them with a version and a checksum, and compresses them.
  std::string Encode() const;
  static absl::StatusOr<Pin> Decode(std::string_view bytes);
};

}  // namespace saiplan::storage
