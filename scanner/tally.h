#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/large_array.h"
#include "base/memory_budget.h"
#include "cql/type.h"

namespace saiplan::scanner {

inline constexpr size_t kMaxDistinctValues = 10'000'000;

// Rows by value, in bounded memory: counts move from a small map to sorted runs, which lie in
// scratch files if the budget has no room, and are merged as they are read.
class Tally {
 public:
  using Visitor = absl::FunctionRef<absl::Status(std::string_view value, uint64_t rows)>;

  Tally(const Context& context, const cql::Type& type) : context_(context), type_(type) {}

  void Add(std::string_view value, uint64_t rows);  // Flush reports any failure.
  absl::Status Flush();
  absl::Status Absorb(Tally flushed);

  // Visits the flushed values in ascending order. Of equal ones it gives the least spelling.
  absl::Status ForEach(Visitor visit) const;

  bool has_nulls = false;

 private:
  struct Run {
    LargeArrays memory;
    std::string_view entries;  // Each is a count, a size and a value.
  };
  absl::Status AddRun(size_t bytes, absl::FunctionRef<absl::Status(Visitor)> list);
  absl::Status JoinRunsIfMany();
  bool IsBefore(std::string_view a, std::string_view b) const;

  const Context& context_;
  const cql::Type& type_;
  absl::flat_hash_map<std::string, uint64_t> counts_;
  size_t value_bytes_ = 0;  // Of counts_.
  Reservation reservation_;
  std::vector<Run> runs_;
  absl::Status status_;
};

}  // namespace saiplan::scanner
