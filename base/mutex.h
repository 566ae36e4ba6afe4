#pragma once

#include <mutex>

#include "absl/base/thread_annotations.h"

// std::mutex with the annotations that Clang checks. Abseil's own mutex is not used because
// ThreadSanitizer cannot see into a packaged build of it.
namespace saiplan {

class ABSL_LOCKABLE Mutex : public std::mutex {};

class ABSL_SCOPED_LOCKABLE Lock : public std::unique_lock<std::mutex> {
 public:
  explicit Lock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : unique_lock(mutex) {}
  ~Lock() ABSL_UNLOCK_FUNCTION() {}
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { unique_lock::lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { unique_lock::unlock(); }
};

}  // namespace saiplan
