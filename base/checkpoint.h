#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "base/context.h"

// Stops a long computation when its request ends. Code that has the Context calls Check(). Sorts
// and walks that have none, and return no status, call Checkpoint(), which unwinds as running out
// of memory does. So no partial result is ever seen.
namespace saiplan {
namespace checkpoint_internal {

inline constexpr int64_t kStepsPerCheck = 4096;
constinit inline thread_local int64_t steps_left = kStepsPerCheck;
constinit inline thread_local const Context* watched = nullptr;

struct Interruption {
  absl::Status status;
};

[[gnu::cold, gnu::noinline]] inline void Check() {
  steps_left = kStepsPerCheck;
  if (watched == nullptr) return;
  if (absl::Status status = watched->Check(); !status.ok()) throw Interruption{std::move(status)};
}

}  // namespace checkpoint_internal

// The context that this thread's checkpoints obey, or null.
inline const Context* WatchedContext() { return checkpoint_internal::watched; }

// Counts work, in steps of 10 to 1,000 nanoseconds, and now and then abandons it if the watched
// context says so. Not for destructors, nor for callbacks from a library that cannot unwind.
inline void Checkpoint(size_t steps = 1) {
  checkpoint_internal::steps_left -= static_cast<int64_t>(steps);
  if (checkpoint_internal::steps_left < 0) [[unlikely]] {
    checkpoint_internal::Check();
  }
}

// The steps of one pass over some bytes.
inline constexpr size_t StepsFor(size_t bytes) { return 1 + bytes / 64; }

inline constexpr size_t kPieceBytes = 4 << 20;

// Passes over many bytes in pieces, with a checkpoint between them.
template <typename Visit>
void ForEachPiece(std::string_view bytes, Visit visit) {
  for (; bytes.size() > kPieceBytes; bytes.remove_prefix(kPieceBytes)) {
    visit(bytes.substr(0, kPieceBytes));
    Checkpoint(StepsFor(kPieceBytes));
  }
  visit(bytes);
}

// A comparison for a long sort.
template <typename Less>
auto Checkpointed(Less less) {
  return [less](const auto& a, const auto& b) {
    Checkpoint();
    return less(a, b);
  };
}

// The one boundary for exceptions. Gives the Status or StatusOr of `work`, or the failure of
// `context` if a checkpoint met one, or RESOURCE_EXHAUSTED if the heap ran out. A thread pool
// passes the context on to the tasks of `work`. With null, checkpoints do nothing.
template <typename Work>
auto Interruptibly(const Context* context, Work work) -> decltype(work()) {
  struct Restore {
    const Context* outer;
    ~Restore() { checkpoint_internal::watched = outer; }
  } const restore{std::exchange(checkpoint_internal::watched, context)};
  try {
    return work();
  } catch (checkpoint_internal::Interruption& interruption) {
    return std::move(interruption.status);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return absl::UnknownError(error.what());
  }
}

}  // namespace saiplan
