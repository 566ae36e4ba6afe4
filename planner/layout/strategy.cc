#include "planner/layout/strategy.h"

#include <algorithm>
#include <bit>

#include "planner/layout/offset_table_source.h"

namespace saiplan::planner {
namespace {

using Cuts = std::optional<std::vector<cql::Token>>;

// Enough even cuts to balance splits. Round ones spare BTI from looking up whole tokens.
// Nothing if so many seeks would cost more than a full pass.
Cuts EvenCuts(const Table& table, const PlanOptions& options, cql::TokenRange slice,
              std::span<const size_t> sstables, uint64_t partitions) {
  constexpr uint64_t kCutsPerSplit = 16;
  const uint64_t width = slice.width();
  uint64_t bytes = 0;
  for (const size_t index : sstables) bytes += table.sstable(index).chunks().data_size();
  bytes = static_cast<uint64_t>(static_cast<double>(bytes) * static_cast<double>(width) / 0x1p64);
  const uint64_t splits = std::min(SplitCount(options, bytes, bytes, table.is_local()), kMaxSplits);
  std::vector<cql::Token> cuts;
  if (splits == 1) return cuts;
  const uint64_t step = std::bit_floor(width / (splits * kCutsPerSplit) | 1);
  if (width / step * sstables.size() * 8 > partitions) return std::nullopt;
  for (auto cut = static_cast<cql::Token>(slice.start | (step - 1)); cut < slice.end;
       cut = static_cast<cql::Token>(cut + step)) {
    cuts.push_back(cut);
  }
  return cuts;
}

// Whether the plan is of a few keys, in primary indexes that would first have to be downloaded.
bool WantsRemoteKeys(const View& view, const Table& table, const Demand& demand,
                     std::span<const size_t> sstables) {
  const Thresholds& thresholds = view.thresholds();
  const bool is_few = demand.is_everything
                          ? demand.slice.width() == 1
                          : demand.seeds && *demand.seeds <= thresholds.most_paged_keys;
  if (table.is_local() || demand.has_index_lookups || !is_few) return false;
  std::atomic<uint64_t> absent = 0;
  const auto count = [&](size_t i) {
    const SSTable& sstable = table.sstable(sstables[i]);
    if (view.cache().Has(view, sstable.files().primary_index())) return absl::OkStatus();
    for (const storage::File* file : sstable.PlanningFiles(/*with_rows=*/true))
      absent += file != nullptr ? file->size() : 0;
    return absl::OkStatus();
  };
  return view.pool(/*is_local=*/false).ForEach(sstables.size(), count).ok() &&
         absent > thresholds.least_paged_bytes;
}

absl::StatusOr<Cuts> CutsWorthSeeking(const View& view, const Table& table,
                                      const PlanOptions& options, const Demand& demand,
                                      std::span<const size_t> sstables, bool by_pages) {
  if (by_pages && demand.is_everything) return Cuts(std::in_place);  // The slice is one token.
  if (by_pages) return demand.seed_cuts();
  const Thresholds& thresholds = view.thresholds();
  uint64_t partitions = 0;
  for (const size_t index : sstables) partitions += table.sstable(index).statistics().partitions;
  if (table.is_small() || partitions < thresholds.least_sought_partitions) return std::nullopt;
  if (demand.is_everything) return EvenCuts(table, options, demand.slice, sstables, partitions);
  if (!demand.seeds || !table.is_local() ||
      *demand.seeds * sstables.size() * thresholds.entries_per_seek > partitions) {
    return std::nullopt;
  }
  const auto is_warm = [&](size_t index) {
    return KeptOffsetTable(view, table.sstable(index), /*check_data=*/false) != nullptr;
  };
  if (!thresholds.seeks_when_warm && std::ranges::all_of(sstables, is_warm) &&
      ShardsFit(view, table, demand.slice)) {
    return std::nullopt;
  }
  return demand.seed_cuts();
}

}  // namespace

bool ShardsFit(const View& view, const Table& table, cql::TokenRange slice) {
  const auto share_of = [](cql::TokenRange range) {
    return range.empty()
               ? 0
               : (static_cast<double>(range.end) - static_cast<double>(range.start)) / 0x1p64;
  };
  // A node's SSTables hold just the ranges that it is a replica of, which are at least those read.
  const storage::Snapshot& snapshot = table.snapshot();
  std::vector<double> read(snapshot.nodes.size());
  std::vector<double> wanted(snapshot.nodes.size());
  for (const storage::ReplicaRange& range : snapshot.ranges) {
    for (const int node : range.nodes) {
      read[node] += share_of(range.range);
      wanted[node] += share_of(range.range.Intersect(slice));
    }
  }
  double slots = 0;
  for (const SSTable& sstable : table.sstables()) {
    if (wanted[sstable.node()] == 0) continue;
    slots += static_cast<double>(sstable.statistics().partitions) * wanted[sstable.node()] /
             read[sstable.node()];
  }
  return slots * static_cast<double>(view.thresholds().bytes_per_slot) <=
         static_cast<double>(view.memory().capacity());
}

absl::StatusOr<std::unique_ptr<Layout>> ChooseLayout(const View& view, const Table& table,
                                                     const PlanOptions& options,
                                                     const Demand& demand) {
  const std::vector<size_t> sstables = SSTablesIn(table, demand.slice);
  const bool by_pages = WantsRemoteKeys(view, table, demand, sstables);
  const absl::StatusOr<Cuts> cuts =
      CutsWorthSeeking(view, table, options, demand, sstables, by_pages);
  if (IsInterruption(cuts.status())) return cuts.status();
  if (cuts.ok() && *cuts) {
    // Seeks see too little of a primary index to say what is wrong with it, so on any fault the
    // full pass decides.
    const bool with_rows = !by_pages && !demand.is_everything;
    auto layout = Seeks(view, table, demand.slice, sstables, **cuts, with_rows, by_pages);
    if (layout.ok() || IsInterruption(layout.status())) return layout;
  }
  if (ShardsFit(view, table, demand.slice)) return KeptShards(view, table, demand.slice);
  return TransientShards(view, table, demand.slice);
}

}  // namespace saiplan::planner
