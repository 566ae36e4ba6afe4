#include "planner/plan.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "planner/match/candidates.h"
#include "planner/splits/ranges.h"
#include "planner/splits/split_bounds.h"

namespace saiplan::planner {
namespace {

constexpr uint64_t kLeastParallelCandidates = 2'000;
// A range of tokens, one of bytes and one of a file, in lists that grow.
constexpr uint64_t kBytesPerRange = 64;

PlanReport MakeReport(const Candidates& candidates) {
  PlanReport report{.strategy = candidates.layout->strategy()};
  report.fallbacks = candidates.query.fallbacks;
  candidates.results.Report(report);
  const std::vector<LeafReport>& others = candidates.query.other_leaves;
  report.leaves.insert(report.leaves.end(), others.begin(), others.end());
  report.warnings = candidates.query.warnings;
  // Drift and the reference time are no faults of the copy, and nothing that the caller can mend.
  for (const std::string_view kind : {"index_missing", "index_damaged", "index_unreadable"}) {
    const auto first = std::ranges::find(report.fallbacks, kind, &Fallback::kind);
    if (first == report.fallbacks.end()) continue;
    report.warnings.push_back(
        {std::string(kind),
         absl::StrCat("the rows are right, but some SSTables are read in full: ", first->reason)});
  }
  for (const SSTable& sstable : candidates.table->sstables()) {
    report.table_partitions += sstable.statistics().partitions;
    report.table_data_bytes += sstable.chunks().data_size();
    report.table_file_bytes += sstable.data().size();
  }
  return report;
}

}  // namespace

struct Plan::State {
  absl::Status Make(std::shared_ptr<const Table> table, const cql::Filter& filter,
                    const PlanOptions& options) {
    ASSIGN_OR_RETURN(candidates, Candidates::Make(view, std::move(table), filter, options));
    ASSIGN_OR_RETURN(splits, CutSplits(view, *candidates, options));
    report = MakeReport(*candidates);
    for (const SplitBounds& split : splits) {
      for (size_t part = split.first_part; part < split.end_part; ++part)
        candidates->layout->Expect(part);
    }
    // Exact ranges come from shards alone.
    const auto is_mapped = [](const auto& offsets) { return offsets && offsets->mapping; };
    reads_mappings = (candidates->is_everything() || max_ranges > 0 ||
                      report.strategy == Strategy::kTransientShards) &&
                     std::ranges::any_of(candidates->layout->offset_tables, is_mapped);
    return ReserveRanges();
  }

  // Makes room for the splits that are resolved at once; if it is scarce, for one.
  absl::Status ReserveRanges() {
    uint64_t slots = 0;
    uint64_t ranges = 0;
    for (const IdSet& own : candidates->slots) {
      slots += own.size();
      ranges += own.size() - own.size() * own.size() / std::max(own.universe(), 1U);
    }
    if (slots >= kLeastParallelCandidates) ahead = std::min(2 * view.pool().width(), splits.size());
    const uint64_t bytes = splits.empty() ? 0 : ranges * kBytesPerRange / splits.size();
    if (std::optional<Reservation> room = TryReserve(view, ahead * bytes)) {
      reservation = *std::move(room);
      return absl::OkStatus();
    }
    ahead = 1;
    ASSIGN_OR_RETURN(reservation, Reserve(view, bytes, "with so few splits, the ranges of one"));
    return absl::OkStatus();
  }

  const View& view;
  uint64_t max_ranges = 0;
  std::unique_ptr<const Candidates> candidates;
  std::vector<SplitBounds> splits;
  PlanReport report;
  bool reads_mappings = false;  // To resolve any split.
  size_t ahead = 1;
  Reservation reservation;
};

absl::StatusOr<Plan> Plan::Make(const View& view, std::shared_ptr<const Table> table,
                                const cql::Filter& filter, const PlanOptions& options) {
  const auto state = std::make_shared<State>(view, options.max_ranges);
  RETURN_IF_ERROR(view.Run([&] { return state->Make(std::move(table), filter, options); }));
  return Plan(state);
}

const PlanReport& Plan::report() const { return state_->report; }

size_t Plan::split_count() const { return state_->splits.size(); }

uint64_t Plan::transient_shards_made() const {
  return state_->candidates->layout->transient_shards_made();
}

absl::StatusOr<Split> Plan::Resolve(size_t split) const {
  const View& view = state_->view;
  RETURN_IF_ERROR(view.Check());
  absl::StatusOr<Split> resolved = Interruptibly(&view.context(), [&] {
    return ResolveRanges(view, *state_->candidates, state_->splits[split], state_->max_ranges);
  });
  // Row indexes may be mapped too. So may chunk offsets, which a scan checks itself.
  if (!resolved.ok() || state_->reads_mappings || resolved->needed_bytes < resolved->data_bytes) {
    RETURN_IF_ERROR(view.CheckFiles());
  }
  return resolved;
}

absl::Status Plan::ForEachSplit(absl::FunctionRef<absl::Status(Split&)> visit) const {
  std::vector<Split> ready(state_->ahead);
  const auto resolve = [&](size_t split) -> absl::Status {
    ASSIGN_OR_RETURN(ready[split % ready.size()], Resolve(split));
    return absl::OkStatus();
  };
  return state_->view.Run([&] {
    return state_->view.pool().Pipeline(split_count(), ready.size(), resolve, [&](size_t split) {
      return visit(ready[split % ready.size()]);
    });
  });
}

void Plan::WarmLater() const { state_->candidates->WarmLater(state_->view); }

absl::StatusOr<std::string> DigestOf(const Table& table, cql::TokenRange slice) {
  const std::vector<storage::ReplicaRange>& ranges = table.snapshot().ranges;
  for (size_t range = 0; range < ranges.size(); ++range) {
    if (ranges[range].range.Intersect(slice) == slice) return table.replicas_of(range).digest;
  }
  return absl::FailedPreconditionError(
      "no one set of replicas holds the split's slice of the ring");
}

}  // namespace saiplan::planner
