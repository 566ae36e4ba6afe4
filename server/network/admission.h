#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <list>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/context.h"
#include "base/mutex.h"

namespace saiplan::server {

// Lets a bounded number of requests run, and queues others briefly, in order. A request whose
// client has stopped reading gives up its place. When as many have stalled as may run, or memory
// is short, the one that stalled first is cancelled to make room.
class Admission {
 public:
  using Clock = std::chrono::steady_clock;

  struct Options {
    size_t requests = 1;
    absl::Duration queue_timeout;
    std::function<bool()> is_memory_short;
  };

  struct Counts {
    size_t running = 0;
    size_t stalled = 0;
    size_t queued = 0;
  };

  // One request's place, from Enter until it is destroyed.
  class Turn {
   public:
    Turn(Admission& admission, std::function<void()> cancel)
        : admission_(admission), cancel_(std::move(cancel)) {}
    Turn(const Turn&) = delete;
    ~Turn();

    absl::Status Enter(const Context& context);
    void StartWriting() { writing_since_.store(Clock::now(), std::memory_order_relaxed); }
    void StopWriting() {
      writing_since_.store(Clock::time_point::max(), std::memory_order_relaxed);
    }

   private:
    friend class Admission;
    Admission& admission_;
    const std::function<void()> cancel_;
    std::atomic<Clock::time_point> writing_since_ = Clock::time_point::max();
  };

  explicit Admission(Options options) : options_(std::move(options)) {}

  size_t queue_limit() const { return 256 + options_.requests; }
  Counts counts() const;

 private:
  Counts CountLocked() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool MakeRoomLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Options options_;
  mutable Mutex mutex_;
  std::condition_variable changed_;
  std::list<Turn*> entered_ ABSL_GUARDED_BY(mutex_);
  std::list<Turn*> queue_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace saiplan::server
