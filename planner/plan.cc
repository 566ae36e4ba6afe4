#include "planner/plan.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "planner/ranges.h"
#include "planner/selection.h"
#include "planner/slices.h"
#include "planner/splits.h"
#include "planner/workspace.h"
#include "storage/mapping.h"

namespace saiplan::planner {
namespace {

constexpr uint64_t kLeastParallelCandidates = 2'000;

PlanReport MakeReport(const Selection& selection) {
  const Table& table = *selection.table;
  PlanReport report;
  report.fallbacks = selection.query.fallbacks;
  selection.hits.Report(report);
  const std::vector<LeafReport>& others = selection.query.other_leaves;
  report.leaves.insert(report.leaves.end(), others.begin(), others.end());
  report.warnings = selection.query.warnings;
  // Drift and the reference time are no faults of the copy, and nothing that the caller can mend.
  for (const std::string_view kind : {"index_missing", "index_damaged", "index_unreadable"}) {
    const auto first = std::ranges::find(report.fallbacks, kind, &Fallback::kind);
    if (first == report.fallbacks.end()) continue;
    report.warnings.push_back(
        {std::string(kind),
         absl::StrCat("the rows are right, but some SSTables are read in full: ", first->reason)});
  }
  for (size_t index = 0; index < table.sstable_count(); ++index) {
    const SSTable& sstable = table.sstable(index);
    report.table_partitions += sstable.statistics().partitions;
    report.table_data_bytes += sstable.chunks().data_size();
    report.table_file_bytes += sstable.data().size();
  }
  return report;
}

}  // namespace

struct Plan::State {
  // Only now is this plan's answer out.
  ~State() {
    if (selection) selection->WarmLater(faults);
  }

  // Exact ranges come from kept shards alone.
  bool ReadsMappedDirectories() const {
    const Layout& layout = selection->layout;
    return (selection->is_everything() || max_ranges > 0 || layout.is_transient) &&
           std::ranges::any_of(layout.directories,
                               [](const auto& one) { return one != nullptr && one->is_mapped; });
  }

  uint64_t faults = storage::MappingFaultsSoFar();
  uint64_t max_ranges = 0;
  std::unique_ptr<const Selection> selection;
  std::vector<SplitBounds> splits;
  PlanReport report;
};

absl::StatusOr<Plan> Plan::Make(const Context& context, std::shared_ptr<const Table> table,
                                const cql::Filter& filter, const PlanOptions& options) {
  auto state = std::make_shared<State>();
  state->max_ranges = options.max_ranges;
  ASSIGN_OR_RETURN(state->selection, Selection::Make(context, std::move(table), filter, options));
  ASSIGN_OR_RETURN(state->splits, CutSplits(context, *state->selection, options));
  state->report = MakeReport(*state->selection);
  RETURN_IF_ERROR(CheckMappings(state->faults));
  return Plan(std::move(state));
}

const PlanReport& Plan::report() const { return state_->report; }

size_t Plan::split_count() const { return state_->splits.size(); }

absl::StatusOr<Split> Plan::Resolve(const Context& context, size_t split) const {
  RETURN_IF_ERROR(context.Check());
  Split resolved = ResolveRanges(*state_->selection, state_->splits[split], state_->max_ranges);
  RETURN_IF_ERROR(AddSlices(context, *state_->selection, state_->splits[split], resolved));
  // Row indexes, directories and chunk offsets may be mapped. A scan checks the last itself.
  if (resolved.sliced_bytes < resolved.data_bytes || state_->ReadsMappedDirectories() ||
      storage::MappingFaultsSoFar() != state_->faults) {
    RETURN_IF_ERROR(CheckMappings(state_->faults));
  }
  return resolved;
}

absl::Status Plan::ForEachSplit(const Context& context,
                                absl::FunctionRef<absl::Status(Split&)> visit) const {
  ThreadPool& pool = state_->selection->table->workspace().pool();
  uint64_t candidates = 0;
  for (const IdSet& slots : state_->selection->slots) candidates += slots.size();
  std::vector<Split> ready(candidates < kLeastParallelCandidates ? 1 : 2 * pool.width());
  return pool.Pipeline(
      split_count(), ready.size(),
      [&](size_t split) -> absl::Status {
        ASSIGN_OR_RETURN(ready[split % ready.size()], Resolve(context, split));
        return absl::OkStatus();
      },
      [&](size_t split) { return visit(ready[split % ready.size()]); });
}

absl::StatusOr<std::string> DigestOf(const Table& table, cql::TokenRange slice) {
  const std::vector<storage::ReplicaRange>& ranges = table.snapshot().ranges;
  for (size_t range = 0; range < ranges.size(); ++range) {
    if (ranges[range].range.Intersect(slice) == slice) return table.replicas_of(range).digest;
  }
  return absl::FailedPreconditionError(
      "no one set of replicas holds the split's slice of the ring");
}

}  // namespace saiplan::planner
