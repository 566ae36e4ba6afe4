#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace saiplan {

struct MemoryBudget;

// One request's deadline, cancellation and counters. Shared by all threads that work for it.
struct Context {
  absl::Time deadline = absl::InfiniteFuture();
  std::function<bool()> is_cancelled;  // Optional; thread-safe and cheap.
  MemoryBudget* budget = nullptr;      // Null is unlimited.

  mutable std::atomic<uint64_t> bytes_downloaded{0};
  mutable std::atomic<uint64_t> cache_hits{0};
  mutable std::atomic<uint64_t> cache_misses{0};
  mutable std::atomic<uint64_t> data_bytes_read{0};  // Of Data.db, as stored.
  mutable std::atomic<uint64_t> bytes_reserved{0};   // Of the budget, in all.

  // CANCELLED or DEADLINE_EXCEEDED once work should stop. Call it every few milliseconds.
  absl::Status Check() const;
};

// Sleeps, but wakes for a deadline or a cancellation.
absl::Status Sleep(const Context& context, absl::Duration duration);

// True for a failure that says nothing about the files, and must end the request.
inline bool IsInterruption(const absl::Status& status) {
  return absl::IsCancelled(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsResourceExhausted(status);
}

}  // namespace saiplan
