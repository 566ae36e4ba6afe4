#pragma once

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "cql/filter.h"
#include "planner/model/options.h"
#include "planner/model/report.h"
#include "planner/model/split.h"
#include "table/table.h"

namespace saiplan::planner {

// The candidates of one filter, cut into splits. Thread-safe.
class Plan {
 public:
  // `view` must outlive the plan.
  static absl::StatusOr<Plan> Make(const View& view, std::shared_ptr<const Table> table,
                                   const cql::Filter& filter, const PlanOptions& options);

  const PlanReport& report() const;
  size_t split_count() const;  // 0 if nothing can match.
  uint64_t transient_shards_made() const;

  absl::StatusOr<Split> Resolve(size_t split) const;

  // Resolves splits side by side, and hands them over in token order on the calling thread.
  absl::Status ForEachSplit(absl::FunctionRef<absl::Status(Split&)> visit) const;

  // Has a server derive in the background what this plan did without, for later ones. Call it once
  // the answer is out.
  void WarmLater() const;

 private:
  struct State;
  explicit Plan(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

// What Split::digest is for the replicas of `slice`, whether or not it has candidates.
absl::StatusOr<std::string> DigestOf(const Table& table, cql::TokenRange slice);

}  // namespace saiplan::planner
