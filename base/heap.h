#pragma once

#include <malloc.h>

#include <algorithm>
#include <cstdint>

namespace saiplan {

// For a program's start. Plans and batches are large and short-lived, so fresh pages for each
// would cost more than the work. Each arena keeps its own, so a small `memory` gets few and keeps
// little.
inline void KeepFreedMemory(uint64_t memory) {
  const int kept = static_cast<int>(std::min<uint64_t>(memory / 64, 32 << 20));
  mallopt(M_MMAP_THRESHOLD, kept);
  mallopt(M_TRIM_THRESHOLD, 2 * kept);
  mallopt(M_TOP_PAD, kept / 8);
  if (kept < 32 << 20) mallopt(M_ARENA_MAX, std::max(kept >> 21, 1));
  // Fast bins put off merging freed blocks, and then merge millions in one pause.
  mallopt(M_MXFAST, 0);
}

}  // namespace saiplan
