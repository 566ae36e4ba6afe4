#include "planner/layout/layout.h"

#include <algorithm>
#include <bit>

#include "base/digest.h"
#include "planner/layout/data_check.h"
#include "planner/layout/offset_table_source.h"

namespace saiplan::planner {
namespace {

// Fetches side by side what the offset tables of `sstables` are made from.
void PrefetchOffsets(const View& view, const Table& table, std::span<const size_t> sstables,
                     bool with_rows) {
  if (table.is_local()) return;
  sai::FileGroup files;
  for (const size_t index : sstables) {
    std::ranges::copy(table.sstable(index).PlanningFiles(with_rows), std::back_inserter(files));
  }
  view.Prefetch(files);
}

// Cuts at multiples of a power of two, so that plans of different slices share their shards.
void AppendShardRanges(cql::TokenRange range, cql::TokenRange slice, uint64_t shards,
                       std::vector<cql::TokenRange>& out) {
  const uint64_t within = ~uint64_t{0} >> std::bit_width(shards);
  const cql::TokenRange wanted = range.Intersect(slice);
  for (cql::Token start = wanted.start; start < wanted.end; start = out.back().end) {
    const uint64_t first = static_cast<uint64_t>(start + 1) - static_cast<uint64_t>(cql::kMinToken);
    const auto token = [](uint64_t place) { return static_cast<cql::Token>(place + (1ULL << 63)); };
    const uint64_t low = first & ~within;
    out.push_back(range.Intersect({token(low == 0 ? 0 : low - 1), token(first | within)}));
  }
}

// In entries. Shards are also the units of parallel work, and matching by row grows with the rows.
uint64_t EffortOf(const Table& table, const ReplicaSet& replicas) {
  uint64_t rows = 0;
  for (const size_t index : replicas.sstables) rows += table.sstable(index).statistics().rows;
  return std::clamp(rows / 4, replicas.partitions, 64 * replicas.partitions);
}

// Gives a layout its parts, with no shards yet, and its offset tables.
absl::Status LayOut(const View& view, const Table& table, cql::TokenRange slice, Layout& layout) {
  std::vector<cql::TokenRange> spans;
  for (size_t range = 0; range < table.snapshot().ranges.size(); ++range) {
    const ReplicaSet& replicas = table.replicas_of(range);
    AppendShardRanges(table.snapshot().ranges[range].range, slice,
                      EffortOf(table, replicas) / view.thresholds().shard_entries, spans);
    while (layout.parts.size() < spans.size()) {
      layout.parts.push_back({range, &replicas, spans[layout.parts.size()]});
    }
  }
  if (spans.empty()) return absl::OkStatus();

  const std::vector<size_t> sstables = SSTablesIn(table, {spans.front().start, spans.back().end});
  PrefetchOffsets(view, table, sstables, /*with_rows=*/true);
  OffsetTables& offset_tables = layout.offset_tables;
  offset_tables.resize(table.sstable_count());
  std::vector<size_t> missing;
  for (const size_t index : sstables) {
    offset_tables[index] = KeptOffsetTable(view, table.sstable(index), table.is_small());
    if (offset_tables[index] == nullptr) missing.push_back(index);
  }
  return view.pool(table.is_local()).ForEach(missing.size(), [&](size_t i) -> absl::Status {
    ASSIGN_OR_RETURN(offset_tables[missing[i]],
                     FullOffsetTable(view, table.sstable(missing[i]), table.is_small()));
    return absl::OkStatus();
  });
}

class TransientLayout final : public Layout {
 public:
  explicit TransientLayout(const Layout& laid_out) : Layout(laid_out), uses_(parts.size()) {}

  void Expect(size_t part) override {
    const Lock lock(uses_[part].mutex);
    ++uses_[part].expected;
  }
  uint64_t transient_shards_made() const override { return made_; }

  absl::StatusOr<Part> Load(const View& view, size_t part) override {
    Use& use = uses_[part];
    const Lock lock(use.mutex);  // Making a shard takes some milliseconds, so others just wait.
    if (use.shard == nullptr) {
      ASSIGN_OR_RETURN(Shard shard, MakeShard(view, parts[part]));
      use.shard = std::make_shared<const Shard>(std::move(shard));
      ++made_;
    }
    Part loaded = parts[part];
    use.expected = std::max(use.expected - 1, 0);
    loaded.shard = use.expected > 0 ? use.shard : std::move(use.shard);
    return loaded;
  }

 private:
  struct Use {
    Mutex mutex;
    int expected ABSL_GUARDED_BY(mutex) = 0;
    std::shared_ptr<const Shard> shard ABSL_GUARDED_BY(mutex);
  };
  std::vector<Use> uses_;
  std::atomic<uint64_t> made_ = 0;
};

}  // namespace

std::vector<size_t> SSTablesIn(const Table& table, cql::TokenRange slice) {
  std::vector<bool> is_read(table.snapshot().nodes.size());
  for (const storage::ReplicaRange& range : table.snapshot().ranges) {
    if (range.range.Intersect(slice).empty()) continue;
    for (const int node : range.nodes) is_read[node] = true;
  }
  std::vector<size_t> sstables;
  for (size_t index = 0; index < table.sstable_count(); ++index) {
    const SSTable& sstable = table.sstable(index);
    if (is_read[sstable.node()] && !sstable.statistics().tokens.Intersect(slice).empty()) {
      sstables.push_back(index);
    }
  }
  return sstables;
}

absl::StatusOr<std::unique_ptr<Layout>> Seeks(const View& view, const Table& table,
                                              cql::TokenRange slice,
                                              std::span<const size_t> sstables,
                                              std::span<const cql::Token> cuts, bool with_rows,
                                              bool by_pages) {
  auto layout = std::make_unique<Layout>(Strategy::kSeeks);
  std::vector<cql::TokenRange> spans;
  // Only the keys can be candidates, and each other cut would cost requests.
  const bool cuts_at_spans = !by_pages || cuts.empty();
  std::vector<std::vector<cql::Token>> node_cuts(table.snapshot().nodes.size());
  for (size_t range = 0; range < table.snapshot().ranges.size(); ++range) {
    const cql::TokenRange span = table.snapshot().ranges[range].range.Intersect(slice);
    if (span.empty()) continue;
    spans.push_back(span);
    layout->parts.push_back({range, &table.replicas_of(range), span});
    for (const int node : table.snapshot().ranges[range].nodes) {
      std::vector<cql::Token>& own = node_cuts[node];
      if (cuts_at_spans) own.push_back(span.start);
      own.insert(own.end(), std::ranges::lower_bound(cuts, span.start),
                 std::ranges::upper_bound(cuts, span.end));
      if (cuts_at_spans) own.push_back(span.end);
    }
  }
  for (std::vector<cql::Token>& own : node_cuts) own.push_back(cql::kMaxToken);

  if (!by_pages) PrefetchOffsets(view, table, sstables, with_rows);
  layout->offset_tables.resize(table.sstable_count());
  const auto sample = [&](size_t i) -> absl::Status {
    const SSTable& sstable = table.sstable(sstables[i]);
    const std::vector<cql::Token>& own = node_cuts[sstable.node()];
    ASSIGN_OR_RETURN(OffsetTable offsets,
                     SampleOffsetTable(view, sstable, own, with_rows, by_pages));
    if (table.is_local() || by_pages) {
      RETURN_IF_ERROR(CheckSample(view, sstable, offsets, own, spans, by_pages));
    }
    layout->offset_tables[sstables[i]] = std::make_shared<const OffsetTable>(std::move(offsets));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(view.pool(table.is_local()).ForEach(sstables.size(), sample));
  for (Layout::Part& part : layout->parts) {
    ASSIGN_OR_RETURN(Shard shard, layout->MakeShard(view, part));
    part.shard = std::make_shared<const Shard>(std::move(shard));
  }
  return layout;
}

absl::StatusOr<std::unique_ptr<Layout>> KeptShards(const View& view, const Table& table,
                                                   cql::TokenRange slice) {
  auto layout = std::make_unique<Layout>(Strategy::kKeptShards);
  RETURN_IF_ERROR(LayOut(view, table, slice, *layout));
  std::vector<Layout::Part>& parts = layout->parts;
  // An SSTable that was left out has nothing in these shards, so any slice makes the same ones.
  std::vector<std::string> keys(parts.size());
  std::vector<size_t> missing;
  std::vector<std::pair<size_t, size_t>> members;
  std::vector<std::pair<size_t, size_t>> digested;
  std::string members_key;
  for (size_t i = 0; i < parts.size(); ++i) {
    Layout::Part& part = parts[i];
    members.clear();
    for (size_t source = 0; const size_t index : part.replicas->sstables) {
      if (!table.sstable(index).statistics().tokens.Intersect(part.span).empty()) {
        members.emplace_back(source, index);
      }
      ++source;
    }
    if (i == 0 || members != digested) {
      Digest digest;
      digest.Add("shard");
      for (const auto& [source, index] : members)
        digest.Add(source).Add(layout->offset_tables[index]->key);
      members_key = digest.Hex();
      digested = members;
    }
    keys[i] = absl::StrCat(members_key, part.span.start, ":", part.span.end);
    part.shard = view.Find<Shard>(keys[i]);
    if (part.shard == nullptr) missing.push_back(i);
  }
  RETURN_IF_ERROR(view.pool().ForEach(missing.size(), [&](size_t at) -> absl::Status {
    RETURN_IF_ERROR(view.Check());
    Layout::Part& part = parts[missing[at]];
    const auto make = [&](const View& maker) { return layout->MakeShard(maker, part); };
    ASSIGN_OR_RETURN(part.shard, view.Get<Shard>(keys[missing[at]], make));
    return absl::OkStatus();
  }));
  return layout;
}

absl::StatusOr<std::unique_ptr<Layout>> TransientShards(const View& view, const Table& table,
                                                        cql::TokenRange slice) {
  Layout layout(Strategy::kTransientShards);
  RETURN_IF_ERROR(LayOut(view, table, slice, layout));
  return std::make_unique<TransientLayout>(layout);
}

}  // namespace saiplan::planner
