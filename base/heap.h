#pragma once

#include <malloc.h>

namespace saiplan {

// For a program's start. Plans and batches are large and short-lived, so fresh pages for each
// would cost more than the work.
inline void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_TOP_PAD, 4 << 20);
  // Fast bins put off merging freed blocks, and then merge millions in one pause.
  mallopt(M_MXFAST, 0);
}

}  // namespace saiplan
