#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/checkpoint.h"

namespace saiplan {
namespace {

constexpr std::chrono::microseconds kPollingTime(100);

}  // namespace

void ThreadPool::Signal::NotifyOne() {
  ++notices_;
  changed_.notify_one();
}

void ThreadPool::Signal::NotifyAll() {
  ++notices_;
  changed_.notify_all();
}

void ThreadPool::Signal::Wait(std::unique_lock<std::mutex>& lock, bool polls,
                              absl::FunctionRef<bool()> is_ready) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point until = Clock::now() + kPollingTime;
  while (polls && !is_ready() && Clock::now() < until) {
    const uint32_t seen = notices_;
    lock.unlock();
    while (notices_ == seen && Clock::now() < until) std::this_thread::yield();
    lock.lock();
  }
  changed_.wait(lock, is_ready);
}

// Outlives its call, because a worker may come to it late; by then it has nothing to hand out.
struct ThreadPool::Job {
  Job(size_t count, absl::FunctionRef<absl::Status(size_t)> produce)
      : produce(produce), done(count) {}

  bool HasWork() const { return next < limit && status.ok(); }

  void RunOne(std::unique_lock<std::mutex>& lock) {
    const size_t index = next++;
    ++running;
    lock.unlock();
    absl::Status result;
    std::exception_ptr exception;
    try {
      result = Interruptibly(context, [&] { return produce(index); });
    } catch (...) {
      exception = std::current_exception();
      result = absl::AbortedError("");
    }
    lock.lock();
    if (exception) thrown = exception;
    --running;
    status.Update(result);
    done[index] = true;
    progress.NotifyOne();
  }

  absl::FunctionRef<absl::Status(size_t)> produce;
  const Context* const context = WatchedContext();
  std::mutex mutex;
  Signal progress;
  std::vector<bool> done;
  absl::Status status;
  std::exception_ptr thrown;
  size_t next = 0;
  size_t limit = 0;
  size_t running = 0;
  size_t helpers = 0;
};

ThreadPool::ThreadPool(size_t width, Idle idle)
    : width_(std::max<size_t>(width, 1)), polls_(idle == Idle::kPolls) {}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.NotifyAll();
  for (std::thread& worker : workers_) worker.join();
}

absl::Status ThreadPool::ForEach(size_t count, absl::FunctionRef<absl::Status(size_t)> task) {
  if (count == 1) return task(0);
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
  std::unique_lock lock(job->mutex);
  // Tasks use the caller's stack, so none may outlive an exception either.
  absl::Cleanup drain = [&] {
    if (!lock.owns_lock()) lock.lock();
    job->limit = 0;
    job->progress.Wait(lock, polls_, [&] { return job->running == 0; });
  };
  for (size_t index = 0; index < count && job->status.ok(); ++index) {
    job->limit = std::min(count, index + std::max<size_t>(ahead, 1));
    const size_t own_share = job->next == index ? 1 : 0;
    while (job->helpers + 1 < width_ && job->next + job->helpers + own_share < job->limit) {
      ++job->helpers;
      Post([job] {
        std::unique_lock held(job->mutex);
        while (job->HasWork()) job->RunOne(held);
        --job->helpers;
      });
    }
    while (!job->done[index] && job->status.ok()) {
      if (job->HasWork()) {
        job->RunOne(lock);
      } else {
        job->progress.Wait(lock, polls_, [&] { return job->done[index] || !job->status.ok(); });
      }
    }
    if (!job->status.ok()) break;
    lock.unlock();
    const absl::Status consumed = consume(index);
    lock.lock();
    job->status.Update(consumed);
  }
  std::move(drain).Invoke();
  if (job->thrown) std::rethrow_exception(job->thrown);
  return job->status;
}

void ThreadPool::Post(std::function<void()> work) {
  {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(work));
    if (queue_.size() > idle_ && workers_.size() + 1 < width_) {
      workers_.emplace_back([this] { Serve(); });
    }
  }
  wake_.NotifyOne();
}

void ThreadPool::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_;
    wake_.Wait(lock, polls_, [this] { return stopping_ || !queue_.empty(); });
    --idle_;
    if (queue_.empty()) return;
    const std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    work();
    lock.lock();
  }
}

}  // namespace saiplan
