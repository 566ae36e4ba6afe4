#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "base/mutex.h"

namespace saiplan {

// Workers that lend themselves to callers. A caller always works on its own tasks too, so calls
// may nest, and a busy pool slows a request but never blocks it.
class ThreadPool {
 public:
  // `width` counts the caller: a pool of width 1 starts no thread. Workers start when they are
  // needed, and end after some seconds without work.
  explicit ThreadPool(size_t width);
  ~ThreadPool();

  size_t width() const { return width_; }

  // Runs task(0) to task(count - 1). After a failure no more start, and the first is returned.
  // Each task runs interruptibly, under the context that the caller's thread watches.
  absl::Status ForEach(size_t count, absl::FunctionRef<absl::Status(size_t)> task);

  // The same, but on the calling thread alone unless `parallel`: waking a worker costs more than
  // some jobs do.
  absl::Status ForEachIf(bool parallel, size_t count, absl::FunctionRef<absl::Status(size_t)> task);

  // Runs produce(i) side by side and consume(i) on the calling thread, in order. At most `ahead`
  // items are produced but not consumed; a slow consumer holds no worker.
  absl::Status Pipeline(size_t count, size_t ahead, absl::FunctionRef<absl::Status(size_t)> produce,
                        absl::FunctionRef<absl::Status(size_t)> consume);

  // Leaves `work` to a worker, and does not wait. It must not throw.
  void Post(std::function<void()> work);

 private:
  struct Job;

  void Serve();

  const size_t width_;
  Mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> queue_ ABSL_GUARDED_BY(mutex_);
  size_t workers_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t idle_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

// All of a process's threads for remote reads.
struct RemoteThreads {
  static constexpr size_t kMostRequests = 64;
  static RemoteThreads& Get();

  ThreadPool tasks{kMostRequests};  // For work that mostly waits on a remote end.
  // For a library's calls that cannot be interrupted, so that a task can give up on one.
  ThreadPool calls{kMostRequests};
};

}  // namespace saiplan
