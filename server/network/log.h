#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/mutex.h"

namespace saiplan::server {

// One JSON object on one line.
class LogLine {
 public:
  LogLine(std::string_view level, std::string_view event);
  LogLine& Text(std::string_view key, std::string_view value);  // Left out if empty.
  LogLine& Number(std::string_view key, uint64_t value);

 private:
  friend class Log;
  std::string text_;
};

// Writes to standard error on a thread of its own, so that a slow reader delays no request. Lines
// that it cannot keep are dropped, and counted.
class Log {
 public:
  explicit Log(bool is_silent = false);
  ~Log();
  void Write(const LogLine& line);

 private:
  struct Queue {
    Mutex mutex;
    std::condition_variable changed;
    std::string lines ABSL_GUARDED_BY(mutex);
    uint64_t dropped ABSL_GUARDED_BY(mutex) = 0;
    bool stopping ABSL_GUARDED_BY(mutex) = false;
    bool stopped ABSL_GUARDED_BY(mutex) = false;
  };
  static void Drain(const std::shared_ptr<Queue>& queue);

  const bool is_silent_;
  const std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
};

}  // namespace saiplan::server
