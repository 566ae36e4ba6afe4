#pragma once

#include <cstdint>

#include "sstable_index/statistics.h"

namespace saiplan::sstable {

// False only if Statistics.db shows that no cell's TTL ends after `after` and by `until`. The times
// are in seconds.
bool MayExpireBetween(const Statistics& statistics, int64_t after, int64_t until);

}  // namespace saiplan::sstable
