#include "server/network/log.h"

#include <chrono>
#include <cstdio>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/text.h"

namespace saiplan::server {
namespace {

constexpr size_t kMaxQueuedBytes = 4 << 20;
constexpr std::chrono::milliseconds kFlushEvery(100);

}  // namespace

LogLine::LogLine(std::string_view level, std::string_view event) {
  text_.reserve(256);
  absl::StrAppend(&text_, R"({"time":")",
                  absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone()),
                  R"(","level":")", level, R"(","event":")", event, "\"");
}

LogLine& LogLine::Text(std::string_view key, std::string_view value) {
  if (value.empty()) return *this;
  absl::StrAppend(&text_, ",\"", key, "\":");
  text_ += JsonString(Clip(value));
  return *this;
}

LogLine& LogLine::Number(std::string_view key, uint64_t value) {
  absl::StrAppend(&text_, ",\"", key, "\":", value);
  return *this;
}

// Detached, because a write that never returns must not keep the process from ending.
Log::Log(bool is_silent) : is_silent_(is_silent) { std::thread(Drain, queue_).detach(); }

Log::~Log() {
  Lock lock(queue_->mutex);
  queue_->stopping = true;
  queue_->changed.notify_all();
  queue_->changed.wait_for(
      lock, std::chrono::seconds(1),
      [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(queue_->mutex) { return queue_->stopped; });
}

void Log::Write(const LogLine& line) {
  if (is_silent_) return;
  const Lock lock(queue_->mutex);
  if (queue_->lines.size() > kMaxQueuedBytes) {
    ++queue_->dropped;
  } else {
    absl::StrAppend(&queue_->lines, line.text_, "}\n");
  }
}

void Log::Drain(const std::shared_ptr<Queue>& queue) {
  Lock lock(queue->mutex);
  while (!queue->stopping || !queue->lines.empty()) {
    if (!queue->stopping) queue->changed.wait_for(lock, kFlushEvery);
    std::string lines = std::exchange(queue->lines, {});
    if (const uint64_t dropped = std::exchange(queue->dropped, 0); dropped > 0) {
      lines += LogLine("warning", "lines_dropped").Number("count", dropped).text_ + "}\n";
    }
    lock.unlock();
    std::fwrite(lines.data(), 1, lines.size(), stderr);
    lock.lock();
  }
  queue->stopped = true;
  queue->changed.notify_all();
}

}  // namespace saiplan::server
