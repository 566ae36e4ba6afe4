#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "table/table.h"
#include "table/view.h"

namespace saiplan::planner {

// What was found of one index in one SSTable.
struct IndexFinding {
  enum class Check : uint8_t { kNothing, kChecksums, kValues };

  size_t sstable = 0;
  std::string index;
  Check checked = Check::kValues;
  bool loses_rows = false;  // Cassandra's own queries through it can miss live rows.
  std::string detail;
  std::string remedy;  // A nodetool command, or advice where none helps. Empty if sound.
};

// An index whose values were not held against Data.db, in any SSTable.
struct SkippedIndex {
  std::string index;
  std::string reason;
};

struct Verification {
  std::vector<IndexFinding> findings;
  std::vector<SkippedIndex> skipped;
};

// Checks each primary index and each SAI index against Data.db, with no cached verdict. Damage to
// Data.db or a primary index is DATA_LOSS.
absl::StatusOr<Verification> Verify(const View& view, const Table& table,
                                    absl::Time reference_time);

}  // namespace saiplan::planner
