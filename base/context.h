#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace saiplan {

// One request's deadline, cancellation and counters. Shared by all threads that work for it.
struct Context {
  absl::Time deadline = absl::InfiniteFuture();
  std::function<bool()> is_cancelled;  // Optional; thread-safe and cheap.

  mutable std::atomic<uint64_t> bytes_downloaded{0};
  mutable std::atomic<uint64_t> cache_hits{0};
  mutable std::atomic<uint64_t> cache_misses{0};
  mutable std::atomic<uint64_t> data_bytes_read{0};  // Of Data.db, as stored.
  // storage::MappingFaults() when the request first asked for a kept object.
  static constexpr uint64_t kUnset = ~uint64_t{0};
  mutable std::atomic<uint64_t> first_mapping_faults{kUnset};

  // CANCELLED or DEADLINE_EXCEEDED once work should stop. Call it every few milliseconds.
  absl::Status Check() const;
};

}  // namespace saiplan
