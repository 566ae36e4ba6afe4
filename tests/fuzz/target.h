#pragma once

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "planner/plan.h"
#include "scanner/arrow/scan.h"
#include "table/open_tables.h"

namespace saiplan::fuzz {

// A parser with what consumes its result. Any input may be refused, and none may crash it.
struct Target {
  std::vector<std::string> seeds;
  std::function<void(std::string_view)> run;
};
using Targets = std::map<std::string, std::function<Target()>, std::less<>>;

Targets TextTargets();
Targets ComponentTargets();
Target HandleTarget();

inline void Require(bool holds, const std::string& claim) {
  if (holds) return;
  std::fprintf(stderr, "not so: %s\n", claim.c_str());
  std::abort();
}

// An input's first byte picks one of `choices`; the rest is left in `input`.
template <typename Choices>
const auto& Pick(const Choices& choices, std::string_view& input) {
  if (input.empty()) return choices[0];
  const size_t index = static_cast<uint8_t>(input.front()) % std::size(choices);
  input.remove_prefix(1);
  return choices[index];
}
inline std::string Seed(size_t choice, std::string_view rest) {
  Require(choice < 256, "one byte holds the choice");
  return static_cast<char>(choice) + std::string(rest);
}

// Opens a snapshot on one engine, which keeps what it made of the files that do not change.
absl::StatusOr<std::shared_ptr<const Table>> Open(storage::Snapshot snapshot);

// Filters on `column` of a fixture that its index can answer, with values that it holds.
std::vector<std::string> FiltersOn(std::string_view fixture, int column);

// Plans `pruning`, scans the plan with `options`, and counts the rows.
absl::StatusOr<uint64_t> CountRows(const std::shared_ptr<const Table>& table,
                                   const cql::Filter& pruning, const scanner::ScanOptions& options);

inline constexpr absl::Time kNow = absl::FromUnixSeconds(1'735'700'000);  // Early on 2025-01-01.

// What all inputs share, with nothing in the disk cache.
OpenTables& Tables();

}  // namespace saiplan::fuzz
