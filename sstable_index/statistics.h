#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cql/token.h"
#include "cql/type.h"
#include "sstable_index/encoding.h"

namespace saiplan::sstable {

struct StoredColumn {
  std::string name;
  cql::TypePtr type;
  int stored_size = -1;  // Of one cell's value.
  bool multi_cell = false;
};

// How Data.db encodes its rows.
struct Header {
  Format format;
  int64_t base_timestamp = 0;
  uint32_t base_expiry = 0;
  uint32_t base_ttl = 0;
  cql::TypePtr key_type;
  std::vector<cql::MarshalType> clustering_types;
  std::vector<int> clustering_sizes;
  std::vector<StoredColumn> static_columns;
  std::vector<StoredColumn> regular_columns;
};

// What Statistics.db says, with its checksums verified where it has them.
struct Statistics {
  Header header;
  uint64_t partitions = 0;
  uint64_t rows = 0;
  uint64_t max_partition_bytes = 0;  // An upper bound.
  int64_t min_timestamp = 0;
  int64_t max_timestamp = 0;
  // Over all deletions and expiries, in seconds; kNever if there are none.
  int64_t first_expiry = kNever;
  int64_t last_expiry = kNever;
  // The same times, rounded up, and merged into at most 100 points. They ascend.
  std::vector<int64_t> expiries;
  bool has_ttl = false;
  bool has_withdrawn_keys = false;  // Only a view has those: see kWithdrawnTtl.
  uint32_t least_ttl = 0;           // Of the cells that expire, as far as the writer knew; else 0.
  bool compressed = false;
  // Bounds of the first clustering column, in stored order; nothing if unbounded.
  std::optional<std::string> first_clustering;
  std::optional<std::string> last_clustering;
  cql::TokenRange tokens;  // The whole ring, unless the format records it.
  // Of the fields that tell SSTables apart and that Cassandra never rewrites.
  uint64_t fingerprint = 0;
};

absl::StatusOr<Statistics> ParseStatistics(std::string_view bytes, const Format& format);

}  // namespace saiplan::sstable
