#include "base/memory_budget.h"

#include "absl/time/clock.h"
#include "base/status.h"

namespace saiplan {
namespace {

constexpr uint64_t kAlwaysGranted = 128 << 10;

// Takes the bytes, and says whether all that is taken then fits in `limit`.
bool Take(const Context& context, uint64_t bytes, uint64_t limit, Reservation& taken) {
  MemoryBudget& budget = *context.budget;
  taken = {nullptr, [used = budget.used, bytes](const void*) { *used -= bytes; }};
  *budget.used += bytes;
  while (*budget.used > limit) {
    if (!budget.drop_kept()) return false;
  }
  return true;
}

std::optional<Reservation> TakeIfFits(const Context& context, uint64_t bytes, bool is_optional) {
  if (context.budget == nullptr || bytes <= kAlwaysGranted) return Charge(context, bytes);
  const MemoryBudget& budget = *context.budget;
  const uint64_t limit = budget.limit / 4 * (is_optional ? 3 : 4);
  // The kept bytes are an estimate, so a request that would fail for want of room ignores them.
  if (is_optional && *budget.used + bytes > limit + budget.kept_bytes()) return std::nullopt;
  Reservation taken;
  if (bytes > limit || !Take(context, bytes, limit, taken)) return std::nullopt;
  context.bytes_reserved += bytes;
  return taken;
}

}  // namespace

std::optional<Reservation> TryReserve(const Context& context, uint64_t bytes) {
  return TakeIfFits(context, bytes, /*is_optional=*/true);
}

absl::StatusOr<Reservation> Reserve(const Context& context, uint64_t bytes, std::string_view what) {
  for (const absl::Time start = absl::Now();;) {
    if (std::optional<Reservation> taken = TakeIfFits(context, bytes, /*is_optional=*/false))
      return *std::move(taken);
    const bool may_fit = bytes <= context.budget->limit;
    if (!may_fit || absl::Now() - start > context.budget->patience) {
      return absl::ResourceExhaustedError(absl::StrCat(
          what, " would take ", (bytes >> 20) + 1, " MiB, which the memory budget does not have",
          may_fit ? " free; try again, or" : ";", " raise --memory"));
    }
    RETURN_IF_ERROR(Sleep(context, absl::Milliseconds(5)));
  }
}

Reservation Charge(const Context& context, uint64_t bytes) {
  Reservation taken;
  if (context.budget != nullptr) Take(context, bytes, context.budget->limit, taken);
  context.bytes_reserved += bytes;
  return taken;
}

}  // namespace saiplan
