#pragma once

#include <cstdint>

namespace saiplan {

// The sizes at which planning changes its way. Tests lower them, so that small tables take the
// paths of large ones. No value makes a plan lose a row.
struct Thresholds {
  // Up to these sizes of a table and of one Data.db, indexes are always checked against all of
  // Data.db, which then costs no more than sampling it.
  uint64_t small_table_bytes = uint64_t{32} << 20;
  uint64_t one_read_bytes = 64 << 10;
  // With fewer partitions, full offset tables cost a few milliseconds, so nothing is sought.
  uint64_t least_sought_partitions = 100'000;
  // Seeking one token in one SSTable costs about as much as reading this many in order.
  uint64_t entries_per_seek = 12;
  bool seeks_when_warm = false;
  // Up to so many keys are sought page by page, if more than these bytes of remote primary indexes
  // are not in the cache. Each key takes some round trips.
  uint64_t most_paged_keys = 8;
  uint64_t least_paged_bytes = 256 << 10;
  uint64_t page_bytes = 8 << 10;
  uint64_t largest_unpaged_bytes = 32 << 10;  // Of one such file, or of CompressionInfo.db.
  // A shard of this many entries stays in the processor's cache while it is matched.
  uint64_t shard_entries = 1 << 18;
  // What a shard's entry takes in memory, with room for what else is kept.
  uint64_t bytes_per_slot = 34;
  // Seeds this much rarer than the other leaves' postings let most blocks of those be skipped.
  uint64_t postings_per_seed = 512;
  bool links_rows = true;
};

}  // namespace saiplan
