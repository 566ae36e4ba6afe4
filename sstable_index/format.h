#pragma once

#include <string_view>

#include "absl/status/statusor.h"

namespace saiplan::sstable {

// A version of Cassandra's files, by the features that tell it from the others.
struct Format {
  std::string_view name;
  bool is_bti = false;

  // From md on. Earlier writers could leave a range tombstone outside the bounds (CASSANDRA-14861).
  bool has_true_clustering_bounds = false;

  // From na on.
  bool has_statistics_checksums = false;
  bool has_raw_chunks = false;           // A chunk that compresses badly may be stored as it is.
  bool marks_frozen_user_types = false;  // Else a bare UserType in the header may be frozen.
  bool is_after_cassandra_3 = false;

  // From oa and da on.
  bool has_unsigned_times = false;  // Which also changed how deletions are stored.
  bool has_typed_clustering_bounds = false;
  bool has_key_range = false;  // In Statistics.db.

  // Of a file whose name starts with `prefix`, such as "nb-1-big-". UNIMPLEMENTED, with the reason,
  // for a version that we do not read.
  static absl::StatusOr<Format> Of(std::string_view prefix);
};

}  // namespace saiplan::sstable
