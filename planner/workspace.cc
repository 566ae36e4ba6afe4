#include "planner/workspace.h"

#include <chrono>
#include <exception>
#include <utility>
#include <vector>

#include "base/digest.h"

namespace saiplan::planner {
namespace {

// Part of every key. Raise it when the layout or meaning of anything derived changes.
constexpr uint64_t kDerivedVersion = 2;
constexpr size_t kRemoteRequests = 64;
constexpr size_t kMaxQueued = 64;
constexpr absl::Duration kIdleLimit = absl::Minutes(15);

}  // namespace

bool IsInterruption(const absl::Status& status) {
  return absl::IsCancelled(status) || absl::IsDeadlineExceeded(status);
}

absl::StatusOr<std::string> KeyOf(const Context& context, std::string_view what,
                                  std::span<const storage::File* const> files) {
  Digest digest;
  digest.Add(kDerivedVersion).Add(what);
  for (const storage::File* file : files) {
    if (file == nullptr) continue;
    ASSIGN_OR_RETURN(const std::string identity, file->Identity(context));
    digest.Add(identity);
  }
  return digest.Hex();
}

Workspace::Workspace(storage::Cache& cache, const EngineOptions& options)
    : cache_(cache),
      memory_(options.memory_bytes),
      pool_(options.threads, ThreadPool::Idle::kPolls),
      remote_pool_(kRemoteRequests) {
  if (options.warm_in_background) background_ = std::thread([this] { RunBackground(); });
}

Workspace::~Workspace() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  if (background_.joinable()) background_.join();
}

void Workspace::Prefetch(const Context& context, std::span<const storage::File* const> files) {
  std::vector<const storage::File*> remote;
  for (const storage::File* file : files) {
    if (file != nullptr && !file->is_local()) remote.push_back(file);
  }
  const auto fetch = [&](size_t index) {
    const storage::File* file = remote[index];
    const absl::Status status = file->name().ends_with("-Data.db")
                                    ? file->Identity(context).status()
                                    : cache_.Fetch(context, *file);
    return IsInterruption(status) ? status : absl::OkStatus();
  };
  remote_pool_.ForEach(remote.size(), fetch).IgnoreError();
}

bool Workspace::RunLater(std::function<void(const Context&)> work) {
  {
    const std::lock_guard lock(mutex_);
    if (!background_.joinable() || later_.size() >= kMaxQueued) return false;
    later_.push_back(std::move(work));
  }
  wake_.notify_one();
  return true;
}

void Workspace::RunBackground() {
  std::unique_lock lock(mutex_);
  while (!stopping_ || !later_.empty()) {
    if (later_.empty()) {
      wake_.wait_for(lock, std::chrono::minutes(1));
      memory_.DropIdle(kIdleLimit);
      continue;
    }
    const std::function<void(const Context&)> work = std::move(later_.front());
    later_.pop_front();
    lock.unlock();
    try {
      work({.is_cancelled = [this] { return stopping_.load(); }});
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it only spares later work.
    }
    lock.lock();
  }
}

}  // namespace saiplan::planner
