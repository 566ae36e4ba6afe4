#include "planner/selection.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/checkpoint.h"
#include "base/status.h"
#include "planner/candidates.h"
#include "planner/splits.h"
#include "planner/workspace.h"

namespace saiplan::planner {
namespace {

// Seeking one token in one SSTable costs about as much as reading this many in order.
constexpr uint64_t kEntriesPerSeek = 12;
// Below this, full directories cost a few milliseconds, and they are checked more closely.
constexpr uint64_t kLeastSampledPartitions = 100'000;
constexpr uint64_t kCutsPerSplit = 16;
// Seeds this much rarer than the other leaves' hits let most of their posting blocks be skipped.
constexpr uint64_t kPostingsPerSeed = 512;
constexpr uint64_t kLeastParallelHits = 4'000;
constexpr uint64_t kHitsPerRowMatch = 20;
constexpr size_t kSlotsPerMark = 128;

class Selector {
 public:
  Selector(const Context& context, const PlanOptions& options, Selection& selection)
      : context_(context), options_(options), selection_(selection), table_(*selection.table) {}

  absl::Status Run() {
    Selection& s = selection_;
    s.slice = options_.slice.Intersect(s.query.slice);
    sstables_ = SSTablesIn(table_, s.slice);
    for (const size_t index : sstables_)
      partitions_ += table_.sstable(index).statistics().partitions;
    RETURN_IF_ERROR(s.hits.Find(context_, sstables_, options_));
    s.root = Simplify(s.query.root, s.hits);
    if (s.root.op == Node::Op::kNone || s.slice.empty()) return absl::OkStatus();
    CollectLeaves(s.root);

    // The lightest leaves come first, as they may spare most of the work on the others.
    seeds_ = LightestSeeds(s.root, s.query, s.hits);
    if (seeds_) RETURN_IF_ERROR(s.hits.Decode(context_, seeds_->leaves));
    RETURN_IF_ERROR(ChooseLayout());
    RETURN_IF_ERROR(DecodeOtherLeaves());
    RETURN_IF_ERROR(OpenRowKeys());
    uses_links_ = CanUseLinks();
    s.slots.resize(s.layout.parts.size());
    s.sizes.resize(s.layout.parts.size());
    const uint64_t hits = seeds_ ? seeds_->weight : partitions_;
    return ForEachPart(joins_rows_ ? hits * kHitsPerRowMatch : hits,
                       [this](size_t part) { Match(part); });
  }

 private:
  void CollectLeaves(const Node& node) {  // NOLINT(misc-no-recursion)
    if (node.op == Node::Op::kLeaf) leaves_.push_back(node.leaf);
    for (const Node& child : node.children) CollectLeaves(child);
  }

  absl::Status ForEachPart(uint64_t work, absl::FunctionRef<void(size_t)> task) const {
    return table_.workspace().pool().ForEachIf(work >= kLeastParallelHits,
                                               selection_.layout.parts.size(), [&](size_t part) {
                                                 task(part);
                                                 return context_.Check();
                                               });
  }

  // Seeds stop being a list of tokens if one of their indexes turns out to be at fault.
  bool SeedsHold() const {
    return seeds_ && std::ranges::none_of(seeds_->leaves, [&](size_t leaf) {
             return selection_.hits.HasWholeSSTables(leaf);
           });
  }

  // Cuts on both sides of each seed.
  absl::StatusOr<std::vector<cql::Token>> SeedCuts(const Seeds& seeds) const {
    std::vector<cql::Token> cuts;
    const auto add = [&](cql::Token token) {
      if (selection_.slice.Contains(token)) cuts.insert(cuts.end(), {token - 1, token});
    };
    for (const size_t leaf : seeds.leaves) {
      for (const cql::TokenRange& range : selection_.query.leaves[leaf].tokens) add(range.end);
      for (const size_t sstable : sstables_) {
        const auto& rows = selection_.hits.At(leaf, sstable).rows;
        if (rows == nullptr || rows->empty()) continue;
        ASSIGN_OR_RETURN(const auto tokens,
                         table_.sstable(sstable).OpenArray(context_, sai::Shared::kTokens));
        if (tokens->size() != rows->universe()) return Damaged("RowToToken has changed");
        rows->ForEach(0, rows->universe(), [&](uint32_t row) { add((*tokens)[row]); });
      }
    }
    std::ranges::sort(cuts, Checkpointed(std::less()));
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    return cuts;
  }

  // Enough even cuts to balance splits. Round ones spare BTI from looking up whole tokens.
  // Nothing if so many seeks would cost more than a full pass.
  std::optional<std::vector<cql::Token>> EvenCuts() const {
    const cql::TokenRange slice = selection_.slice;
    const uint64_t width = slice.width();
    uint64_t bytes = 0;
    for (const size_t index : sstables_) bytes += table_.sstable(index).chunks().data_size();
    bytes = static_cast<uint64_t>(static_cast<double>(bytes) * static_cast<double>(width) / 0x1p64);
    const uint64_t splits = std::min(SplitCount(options_, bytes, bytes), kMaxSplits);
    std::vector<cql::Token> cuts;
    if (splits == 1) return cuts;
    const uint64_t step = std::bit_floor(width / (splits * kCutsPerSplit) | 1);
    if (width / step * sstables_.size() * 8 > partitions_) return std::nullopt;
    for (auto cut = static_cast<cql::Token>(slice.start | (step - 1)); cut < slice.end;
         cut = static_cast<cql::Token>(cut + step)) {
      cuts.push_back(cut);
    }
    return cuts;
  }

  absl::StatusOr<Layout> TrySeeks() const {
    const absl::Status declined = absl::AbortedError("");
    if (table_.is_small()) return declined;
    if (selection_.is_everything()) {
      if (partitions_ < kLeastSampledPartitions) return declined;
      const std::optional<std::vector<cql::Token>> cuts = EvenCuts();
      if (!cuts) return declined;
      return SampledLayout(context_, table_, selection_.slice, *cuts, /*with_rows=*/false);
    }
    if (!seeds_ || !SeedsHold() || partitions_ < kLeastSampledPartitions || !table_.is_local() ||
        seeds_->weight * sstables_.size() * kEntriesPerSeek > partitions_ ||
        (IsLayoutWarm(context_, table_, sstables_) && FitsInMemory(table_, selection_.slice))) {
      return declined;
    }
    ASSIGN_OR_RETURN(const std::vector<cql::Token> cuts, SeedCuts(*seeds_));
    return SampledLayout(context_, table_, selection_.slice, cuts, /*with_rows=*/true);
  }

  // Gives up on the indexes of SSTables whose row ids the layout cannot place.
  void AbandonUnplacedRows() {
    for (const size_t sstable : sstables_) {
      const auto& directories = selection_.layout.directories;
      if (directories.empty() || !directories[sstable] || directories[sstable]->has_rows) continue;
      selection_.hits.Abandon(sstable,
                              Damaged("RowToToken cannot be read or does not fit the SSTable"));
    }
  }

  absl::Status ChooseLayout() {
    // Seeks see too little of a primary index to say what is wrong with it, so on any fault the
    // full pass decides.
    absl::StatusOr<Layout> layout = TrySeeks();
    if (IsInterruption(layout.status())) return layout.status();
    if (layout.ok()) {
      selection_.layout = *std::move(layout);
      if (selection_.is_everything()) return absl::OkStatus();  // It places no rows.
      AbandonUnplacedRows();
      if (SeedsHold()) return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(selection_.layout, FullLayout(context_, table_, selection_.slice));
    AbandonUnplacedRows();
    return absl::OkStatus();
  }

  absl::Status DecodeOtherLeaves() {
    Selection& s = selection_;
    uint64_t postings = 0;
    for (const size_t leaf : leaves_) postings += s.hits.Weight(leaf);
    if (!seeds_ || !SeedsHold() || s.layout.is_transient ||
        (!s.layout.is_sampled && seeds_->weight * kPostingsPerSeed > postings)) {
      return s.hits.Decode(context_, leaves_);
    }
    seed_heads_.resize(s.layout.parts.size());
    RETURN_IF_ERROR(ForEachPart(seeds_->weight, [&](size_t part) {
      seed_heads_[part] =
          TokenMatcher(s.query, s.hits, s.layout.parts[part]).MatchAny(seeds_->leaves);
    }));
    if (leaves_.size() == seeds_->leaves.size()) return absl::OkStatus();
    return s.hits.Decode(context_, leaves_, RowsOfSeeds());
  }

  // For each SSTable, all rows of the seeds' tokens.
  std::vector<IdSet> RowsOfSeeds() const {
    std::vector<std::optional<IdSet::Builder>> builders(table_.sstable_count());
    for (size_t index = 0; index < seed_heads_.size(); ++index) {
      const Layout::Part& part = selection_.layout.parts[index];
      const Shard& shard = *part.shard;
      for (const Shard::Member& member : shard.members()) {
        auto& builder = builders[part.SSTableOf(member)];
        const Directory& directory = *member.directory;
        if (builder || !directory.has_rows) continue;
        const uint64_t rows = directory.FirstRow(directory.size());
        builder.emplace(rows, seeds_->weight * rows / std::max<uint64_t>(partitions_, 1));
      }
      shard.SlotsOf(seed_heads_[index]).ForEach(0, shard.size(), [&](uint32_t slot) {
        auto& builder = builders[part.SSTableOf(shard.members()[shard.MemberAt(slot)])];
        for (auto [row, end] = shard.RowsAt(slot); builder && row < end; ++row) builder->Add(row);
      });
    }
    std::vector<IdSet> rows;
    for (auto& builder : builders) rows.push_back(builder ? std::move(*builder).Build() : IdSet());
    return rows;
  }

  absl::Status OpenRowKeys() {
    Selection& s = selection_;
    joins_rows_ = JoinsRows(s.root, s.query);
    const bool slices =
        HasRowLeaf(s.root, s.query) && std::ranges::any_of(sstables_, [&](size_t i) {
          return table_.sstable(i).statistics().max_partition_bytes >=
                 LeastSlicedBytes(table_.sstable(i));
        });
    if (!joins_rows_ && !slices) return absl::OkStatus();
    s.row_keys.resize(table_.sstable_count());
    return table_.loading_pool().ForEach(sstables_.size(), [&](size_t i) {
      absl::StatusOr<RowKeys> keys = RowKeys::Open(context_, table_.sstable(sstables_[i]));
      if (keys.ok()) {
        s.row_keys[sstables_[i]] = *std::move(keys);
      } else {
        s.hits.Abandon(sstables_[i], keys.status());
      }
      return context_.Check();
    });
  }

  // Links serve a query whose every hit is a row. They may take a quarter of what is kept.
  bool CanUseLinks() const {
    const Selection& s = selection_;
    const auto is_by_row = [&](size_t leaf) {
      return s.query.leaves[leaf].is_by_row && !s.hits.HasWholeSSTables(leaf);
    };
    if (!joins_rows_ || s.layout.is_sampled || s.layout.is_transient ||
        !std::ranges::all_of(leaves_, is_by_row)) {
      return false;
    }
    uint64_t rows = 0;
    for (const size_t index : sstables_) rows += table_.sstable(index).statistics().rows;
    return rows * RowLinks::kMostBytesPerRow <= table_.workspace().memory().budget() / 4;
  }

  IdSet Candidates(size_t index, const Layout::Part& part) {
    Selection& s = selection_;
    std::shared_ptr<const RowLinks> links;
    if (uses_links_) {
      links = table_.workspace().memory().Find<RowLinks>(RowLinks::Key(part, s.row_keys));
      if (links == nullptr) s.lacked_links = true;
    }
    const bool is_linked = links != nullptr && links->is_whole();
    IdSet heads = is_linked
                      ? RowMatcher(s.root, s.query, s.hits, part, s.row_keys).MatchLinked(*links)
                      : TokenMatcher(s.query, s.hits, part)
                            .Match(s.root, seed_heads_.empty() ? nullptr : &seed_heads_[index]);
    const uint32_t begin = part.shard->UpperBound(s.slice.start);
    const uint32_t end = part.shard->UpperBound(s.slice.end);
    if (!heads.empty() && (begin > 0 || end < part.shard->size())) {
      heads = heads.Where([&](uint32_t head) { return head >= begin && head < end; });
    }
    if (!joins_rows_ || is_linked || heads.empty()) return heads;
    RowMatcher rows(s.root, s.query, s.hits, part, s.row_keys);
    return heads.Where([&](uint32_t head) { return rows.AnyRowMatches(head); });
  }

  void Match(size_t index) {
    Selection& s = selection_;
    const Layout::Part part = s.layout.Load(index);
    const Shard& shard = *part.shard;
    Selection::Sizes& sizes = s.sizes[index];
    sizes.shard_bytes = shard.bytes();
    IdSet heads = Candidates(index, part);
    sizes.tokens = heads.size();
    if (heads.empty()) return;
    s.slots[index] = shard.SlotsOf(std::move(heads));
    const auto sum = [&](std::span<const uint32_t> slots) {
      uint64_t bytes = 0;
      for (const uint32_t slot : slots) bytes += shard.SizeAt(slot);
      return bytes;
    };
    s.slots[index].ForEachBatch(0, shard.size(), [&](std::span<const uint32_t> slots) {
      while (!slots.empty()) {
        if (!shard.IsFollower(slots.front())) sizes.marks.push_back({slots.front(), sizes.bytes});
        size_t count = std::min(kSlotsPerMark, slots.size());
        while (count < slots.size() && shard.IsFollower(slots[count])) ++count;
        sizes.bytes += sum(slots.first(count));
        slots = slots.subspan(count);
      }
    });
    sizes.marks.push_back({shard.size(), sizes.bytes});
    sizes.before_first = shard.TokenBefore(sizes.marks.front().head);
  }

  const Context& context_;
  const PlanOptions& options_;
  Selection& selection_;
  const Table& table_;
  std::vector<size_t> sstables_;
  uint64_t partitions_ = 0;  // Of those. A shard may hold other SSTables too.
  std::vector<size_t> leaves_;
  std::optional<Seeds> seeds_;
  std::vector<IdSet> seed_heads_;  // By part; empty unless the seeds confine the search.
  bool joins_rows_ = false;
  bool uses_links_ = false;
};

}  // namespace

uint64_t LeastSlicedBytes(const SSTable& sstable) { return 4 * sstable.chunks().chunk_size(); }

void Selection::WarmLater(uint64_t faults) const {
  Workspace& workspace = table->workspace();
  if (layout.is_sampled && !is_everything() && FitsInMemory(*table, slice)) {
    workspace.RunLater([table = table, slice = slice](const Context& context) {
      FullLayout(context, *table, slice).IgnoreError();
    });
  }
  if (!lacked_links) return;
  workspace.RunLater(
      [table = table, parts = layout.parts, keys = row_keys, faults](const Context& context) {
        for (const Layout::Part& part : parts) {
          const auto make = [&]() -> absl::StatusOr<RowLinks> {
            ASSIGN_OR_RETURN(RowLinks links, RowLinks::Make(context, part, keys));
            RETURN_IF_ERROR(CheckMappings(faults));
            return links;
          };
          MemoryCache& memory = table->workspace().memory();
          if (!memory.Get<RowLinks>(context, RowLinks::Key(part, keys), make).ok()) return;
        }
      });
}

absl::StatusOr<std::unique_ptr<const Selection>> Selection::Make(const Context& context,
                                                                 std::shared_ptr<const Table> table,
                                                                 const cql::Filter& filter,
                                                                 const PlanOptions& options) {
  auto selection = std::make_unique<Selection>(std::move(table), filter);
  RETURN_IF_ERROR(Selector(context, options, *selection).Run());
  return selection;
}

}  // namespace saiplan::planner
