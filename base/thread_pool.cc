#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "base/checkpoint.h"

namespace saiplan {
namespace {

constexpr std::chrono::seconds kIdleTime(5);

}  // namespace

// Outlives its call, because a worker may come to it late; by then it has nothing to hand out.
struct ThreadPool::Job {
  Job(size_t count, absl::FunctionRef<absl::Status(size_t)> produce)
      : produce(produce), done(count) {}

  bool HasWork() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) { return next < limit && status.ok(); }

  void RunOne(std::unique_lock<std::mutex>& lock) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    const size_t index = next++;
    ++running;
    lock.unlock();
    const absl::Status result = Interruptibly(context, [&] { return produce(index); });
    lock.lock();
    --running;
    status.Update(result);
    done[index] = true;
    progress.notify_one();
  }

  absl::FunctionRef<absl::Status(size_t)> produce;
  const Context* const context = WatchedContext();
  Mutex mutex;
  std::condition_variable progress;
  std::vector<bool> done ABSL_GUARDED_BY(mutex);
  absl::Status status ABSL_GUARDED_BY(mutex);
  size_t next ABSL_GUARDED_BY(mutex) = 0;
  size_t limit ABSL_GUARDED_BY(mutex) = 0;
  size_t running ABSL_GUARDED_BY(mutex) = 0;
  size_t helpers ABSL_GUARDED_BY(mutex) = 0;
};

RemoteThreads& RemoteThreads::Get() {
  static absl::NoDestructor<RemoteThreads> threads;
  return *threads;
}

ThreadPool::ThreadPool(size_t width) : width_(std::max<size_t>(width, 1)) {}

ThreadPool::~ThreadPool() {
  Lock lock(mutex_);
  stopping_ = true;
  wake_.notify_all();
  while (workers_ > 0) wake_.wait(lock);
}

absl::Status ThreadPool::ForEach(size_t count, absl::FunctionRef<absl::Status(size_t)> task) {
  if (count == 1) return Interruptibly(WatchedContext(), [&] { return task(0); });
  return Pipeline(count, count, task, [](size_t) { return absl::OkStatus(); });
}

absl::Status ThreadPool::ForEachIf(bool parallel, size_t count,
                                   absl::FunctionRef<absl::Status(size_t)> task) {
  if (parallel) return ForEach(count, task);
  absl::Status status;
  for (size_t index = 0; index < count && status.ok(); ++index) status = task(index);
  return status;
}

absl::Status ThreadPool::Pipeline(size_t count, size_t ahead,
                                  absl::FunctionRef<absl::Status(size_t)> produce,
                                  absl::FunctionRef<absl::Status(size_t)> consume) {
  const auto job = std::make_shared<Job>(count, produce);
  // Tasks use the caller's stack, so none may outlive an exception either.
  const absl::Cleanup drain = [&] {
    Lock lock(job->mutex);
    job->limit = 0;
    while (job->running > 0) job->progress.wait(lock);
  };
  Lock lock(job->mutex);
  for (size_t index = 0; index < count && job->status.ok(); ++index) {
    job->limit = std::min(count, index + std::max<size_t>(ahead, 1));
    const size_t own_share = job->next == index ? 1 : 0;
    while (job->helpers + 1 < width_ && job->next + job->helpers + own_share < job->limit) {
      ++job->helpers;
      Post([job] {
        Lock held(job->mutex);
        while (job->HasWork()) job->RunOne(held);
        --job->helpers;
      });
    }
    while (!job->done[index] && job->status.ok()) {
      if (job->HasWork()) {
        job->RunOne(lock);
      } else {
        job->progress.wait(lock);
      }
    }
    if (!job->status.ok()) break;
    lock.unlock();
    const absl::Status consumed = consume(index);
    lock.lock();
    job->status.Update(consumed);
  }
  // A worker may be the last to hold the job, and must share nothing with the caller then.
  return std::exchange(job->status, absl::CancelledError());
}

void ThreadPool::Post(std::function<void()> work) {
  {
    const Lock lock(mutex_);
    if (queue_.size() >= idle_ && workers_ + 1 < width_) {
      std::thread([this] { Serve(); }).detach();
      ++workers_;
    }
    queue_.push_back(std::move(work));
  }
  wake_.notify_one();
}

void ThreadPool::Serve() {
  const auto is_needed = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return stopping_ || !queue_.empty();
  };
  Lock lock(mutex_);
  while (true) {
    ++idle_;
    wake_.wait_for(lock, kIdleTime, is_needed);
    --idle_;
    if (queue_.empty()) break;
    std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    std::exchange(work, nullptr)();
    lock.lock();
  }
  --workers_;
  wake_.notify_all();
}

}  // namespace saiplan
