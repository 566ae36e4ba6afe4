#pragma once

#include "absl/status/status.h"
#include "cql/schema.h"
#include "table/sstable.h"
#include "table/view.h"

namespace saiplan {

// Makes up for what a Statistics.db of Cassandra 3 lacks, and does nothing for a later one. It
// settles which user types of the header are frozen. And since the file has no checksum, it holds
// it against the first `checked_bytes` of Data.db, and fails with DATA_LOSS if they disagree.
absl::Status SettleOldHeader(const View& view, const cql::Schema& schema, uint64_t checked_bytes,
                             SSTable& sstable);

}  // namespace saiplan
