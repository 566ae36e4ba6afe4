#pragma once

#include <arrow/record_batch.h>

#include <atomic>
#include <string>

#include "server/service.h"

namespace saiplan::server {

struct Outcome {
  std::string splits;  // Each one's ranges and number of rows.
  int64_t rows = 0;
  uint64_t planned_partitions = 0;
  uint64_t memory_fallbacks = 0;
  // Looks at the context, by the end of each stage.
  int checks_to_bind = 0;
  int checks_to_plan = 0;
  int checks = 0;
};

// Plans and reads a fixture. It is cancelled from its `patience`th check on.
inline absl::StatusOr<Outcome> Ask(Service& service, const std::string& fixture,
                                   const std::string& filter, int patience = 1 << 30,
                                   uint32_t splits = 1) {
  const storage::Grant grant{.everything = true};
  std::atomic<int> checks = 0;
  Call call(service.tables(), &grant);
  call.context.is_cancelled = [&] { return ++checks >= patience; };
  v1::PlanRequest request;
  request.add_sources(SAIPLAN_FIXTURES "/" + fixture);
  request.set_filter(filter);
  request.set_split_count(splits);
  return Interruptibly(&call.context, [&]() -> absl::StatusOr<Outcome> {
    Outcome outcome;
    ASSIGN_OR_RETURN(const BoundRequest bound, service.Prepare(call, request));
    outcome.checks_to_bind = checks;
    ASSIGN_OR_RETURN(const scanner::ScanOptions options, ScanOptionsOf(bound));
    ASSIGN_OR_RETURN(const planner::Plan plan, MakePlan(call, bound));
    outcome.memory_fallbacks = call.fallbacks["memory"];
    RETURN_IF_ERROR(plan.ForEachSplit([&](const planner::Split& split) -> absl::Status {
      outcome.checks_to_plan = checks;
      outcome.planned_partitions += split.partitions;
      ASSIGN_OR_RETURN(const auto scan,
                       scanner::Scan::Open(call.context, bound.table, split, options));
      while (true) {
        ASSIGN_OR_RETURN(const scanner::Batch batch, scan->Next());
        if (batch.rows == nullptr) break;
        outcome.rows += batch.rows->num_rows();
      }
      absl::StrAppend(&outcome.splits, split.token_ranges.size(), " ranges, ", outcome.rows,
                      " rows\n");
      return absl::OkStatus();
    }));
    plan.WarmLater();
    outcome.checks = checks;
    return outcome;
  });
}

}  // namespace saiplan::server
