#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/warning.h"

namespace saiplan::planner {

// How a plan finds where its candidates lie. See planner/layout/strategy.h.
enum class Strategy : uint8_t { kNone, kSeeks, kKeptShards, kTransientShards };

// One test of the filter, after bounds on the same column were merged.
struct LeafReport {
  std::string text;
  std::string method;  // "index", "token", "statistics" or "everything".
  std::string index;
  uint64_t hits = 0;  // Rows or tokens, over all SSTables.
};

// Something that makes the plan wider than the filter.
struct Fallback {
  std::string leaf;
  std::optional<size_t> sstable;  // Nothing if it concerns them all.
  std::string kind;               // A short label from a fixed set, fit for a metric.
  std::string reason;
};

struct PlanReport {
  std::vector<LeafReport> leaves;
  std::vector<Fallback> fallbacks;
  std::vector<Warning> warnings;  // About the filter and its indexes. The table has its own.
  Strategy strategy = Strategy::kNone;
  uint64_t table_partitions = 0;  // Summed over SSTables.
  uint64_t table_data_bytes = 0;
  uint64_t table_file_bytes = 0;
};

}  // namespace saiplan::planner
