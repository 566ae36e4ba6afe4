#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "base/context.h"

namespace saiplan {

// Uninitialised memory for arrays, within the budget. If there is much of it, it lies in huge
// pages, which spare most misses of the TLB and most page faults. If the budget has no room, it
// lies in a scratch file, whose pages the kernel can take back.
class LargeArrays {
 public:
  static absl::StatusOr<LargeArrays> Make(const Context& context, size_t bytes);

  const std::shared_ptr<void>& owner() const { return memory_; }
  size_t size() const { return size_; }

  // The next `count` elements. Take the most strictly aligned types first.
  template <typename T>
  std::span<T> Take(size_t count) {
    next_ += count * sizeof(T);
    return {reinterpret_cast<T*>(next_) - count, count};
  }

 private:
  std::shared_ptr<void> memory_;
  std::byte* next_ = nullptr;
  size_t size_ = 0;
};

}  // namespace saiplan
