#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace saiplan {

// Workers that lend themselves to callers. A caller always works on its own tasks too, so calls
// may nest, and a busy pool slows a request but never blocks it.
class ThreadPool {
 public:
  // Waking a thread takes as long as a step of a small plan, so a pool with a core for each thread
  // can have them poll briefly before they sleep.
  enum class Idle { kSleeps, kPolls };

  // `width` counts the caller: a pool of width 1 starts no thread. Workers start on first use.
  explicit ThreadPool(size_t width, Idle idle = Idle::kSleeps);
  ~ThreadPool();

  size_t width() const { return width_; }

  // Runs task(0) to task(count - 1). After a failure no more start, and the first is returned.
  // What a task throws, as when memory runs out, is thrown to the caller. A task that a
  // checkpoint stops has failed, or if it ran alone, unwinds through the caller.
  absl::Status ForEach(size_t count, absl::FunctionRef<absl::Status(size_t)> task);

  // The same, but on the calling thread alone unless `parallel`: waking a worker costs more than
  // some jobs do.
  absl::Status ForEachIf(bool parallel, size_t count, absl::FunctionRef<absl::Status(size_t)> task);

  // Runs produce(i) side by side and consume(i) on the calling thread, in order. At most `ahead`
  // items are produced but not consumed; a slow consumer holds no worker.
  absl::Status Pipeline(size_t count, size_t ahead, absl::FunctionRef<absl::Status(size_t)> produce,
                        absl::FunctionRef<absl::Status(size_t)> consume);

 private:
  class Signal {
   public:
    void NotifyOne();
    void NotifyAll();
    void Wait(std::unique_lock<std::mutex>& lock, bool polls, absl::FunctionRef<bool()> is_ready);

   private:
    std::atomic<uint32_t> notices_ = 0;
    std::condition_variable changed_;
  };
  struct Job;

  void Post(std::function<void()> work);
  void Serve();

  const size_t width_;
  const bool polls_;
  std::mutex mutex_;
  Signal wake_;
  std::deque<std::function<void()>> queue_;
  std::vector<std::thread> workers_;
  size_t idle_ = 0;
  bool stopping_ = false;
};

}  // namespace saiplan
