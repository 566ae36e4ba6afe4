#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/context.h"

namespace saiplan {

// The heap that all of a process's requests may take together, with what is kept between them.
struct MemoryBudget {
  uint64_t limit = 0;
  absl::Duration patience;                      // The longest wait for bytes.
  std::function<bool()> drop_kept;              // Frees one kept object. False if it has none.
  std::function<uint64_t()> kept_bytes;         // About the most that dropping can free.
  std::function<std::string()> scratch_folder;  // For arrays that do not fit. Empty if none.
  const std::shared_ptr<std::atomic<uint64_t>> used = std::make_shared<std::atomic<uint64_t>>();
};

// Bytes of the budget, which return to it when the last copy is gone.
using Reservation = std::shared_ptr<const void>;

// Each of these first drops kept objects to make room. Small amounts are always granted.

// For memory that has a leaner way. It leaves a quarter of the budget to the other two. It
// drops nothing if what requests hold leaves too little room anyway.
std::optional<Reservation> TryReserve(const Context& context, uint64_t bytes);
// Waits for other requests to give bytes back, and then fails with RESOURCE_EXHAUSTED.
absl::StatusOr<Reservation> Reserve(const Context& context, uint64_t bytes, std::string_view what);
// Never refuses. For memory that is taken already, or that the number of requests bounds.
Reservation Charge(const Context& context, uint64_t bytes);

}  // namespace saiplan
