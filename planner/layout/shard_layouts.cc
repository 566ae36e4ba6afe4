#include "planner/layout/shard_layouts.h"

#include <algorithm>
#include <bit>

#include "base/digest.h"
#include "planner/layout/offset_table_source.h"

namespace saiplan::planner {
namespace {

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

class KeptLayout final : public Layout {
  Strategy strategy() const override { return Strategy::kKeptShards; }
};

class TransientLayout final : public Layout {
 public:
  void Start() { uses_ = std::vector<Use>(parts.size()); }

  Strategy strategy() const override { return Strategy::kTransientShards; }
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

absl::StatusOr<std::unique_ptr<Layout>> KeptShards(const View& view, const Table& table,
                                                   cql::TokenRange slice) {
  auto layout = std::make_unique<KeptLayout>();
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
  auto layout = std::make_unique<TransientLayout>();
  RETURN_IF_ERROR(LayOut(view, table, slice, *layout));
  layout->Start();
  return layout;
}

}  // namespace saiplan::planner
