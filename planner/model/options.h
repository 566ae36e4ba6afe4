#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/time/time.h"
#include "cql/token.h"

namespace saiplan::planner {

inline constexpr uint64_t kMaxSplits = 1'000'000;

struct PlanOptions {
  absl::Time reference_time;
  cql::TokenRange slice;
  uint64_t max_ranges = 0;   // Per split; 0 is exact.
  uint64_t split_count = 0;  // Fewer if there are fewer candidates; more if replicas change.
  uint64_t split_bytes = 0;  // Used if split_count is 0. With neither, chosen by the plan's size.
  bool bypass_result_cache = false;
};

// How many splits to aim for. `effort` is `bytes` rounded up to the chunks that hold them.
inline uint64_t SplitCount(const PlanOptions& options, uint64_t bytes, uint64_t effort,
                           bool is_local) {
  // By default: enough splits to keep a machine's cores busy, but none so small that starting it
  // costs more than reading it, and none so large that a retry hurts.
  constexpr uint64_t kUsualSplits = 32;
  const uint64_t least_split_bytes = uint64_t{is_local ? 32U : 256U} << 20;
  constexpr uint64_t kMostSplitBytes = uint64_t{512} << 20;
  if (options.split_count > 0) return options.split_count;
  const auto pieces = [](uint64_t total, uint64_t size) {
    return total == 0 ? 1 : (total - 1) / size + 1;
  };
  if (options.split_bytes > 0) return pieces(bytes, options.split_bytes);
  return pieces(effort, std::clamp(effort / kUsualSplits, least_split_bytes, kMostSplitBytes));
}

}  // namespace saiplan::planner
