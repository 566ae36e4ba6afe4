#include "planner/match/candidates.h"

#include <algorithm>
#include <utility>

#include "base/checkpoint.h"
#include "base/status.h"
#include "planner/layout/strategy.h"
#include "planner/match/token_matcher.h"

namespace saiplan::planner {
namespace {

constexpr uint64_t kLeastParallelTokens = 4'000;
constexpr uint64_t kTokensPerRowMatch = 20;
constexpr uint64_t kSlotsPerMark = 128;
constexpr uint64_t kMarksPerSplit = 8;

class Matcher {
 public:
  Matcher(const View& view, const PlanOptions& options, Candidates& candidates)
      : view_(view), options_(options), out_(candidates), table_(*candidates.table) {}

  absl::Status Run() {
    out_.slice = options_.slice.Intersect(out_.query.slice);
    sstables_ = SSTablesIn(table_, out_.slice);
    for (const size_t index : sstables_)
      partitions_ += table_.sstable(index).statistics().partitions;
    RETURN_IF_ERROR(out_.results.Find(view_, sstables_, options_));
    out_.root = Simplify(out_.query.root, out_.results);
    if (out_.root.op == Condition::Op::kNone || out_.slice.empty()) return absl::OkStatus();
    CollectLeaves(out_.root);

    // The lightest leaves come first, as they may spare most of the work on the others.
    seeds_ = LightestSeeds(out_.root, out_.query, out_.results);
    if (seeds_) RETURN_IF_ERROR(out_.results.Decode(view_, seeds_->leaves));
    RETURN_IF_ERROR(LayOut());
    RETURN_IF_ERROR(DecodeOtherLeaves());
    RETURN_IF_ERROR(OpenRowKeys());
    uses_links_ = CanUseLinks();
    out_.slots.resize(out_.layout->parts.size());
    out_.sizes.resize(out_.layout->parts.size());
    const uint64_t tokens = seeds_ ? seeds_->weight : partitions_;
    return ForEachPart(joins_rows_ ? tokens * kTokensPerRowMatch : tokens,
                       [this](size_t part) { return Match(part); });
  }

 private:
  void CollectLeaves(const Condition& node) {
    if (node.op == Condition::Op::kLeaf) leaves_.push_back(node.leaf);
    for (const Condition& child : node.children) CollectLeaves(child);
  }

  absl::Status ForEachPart(uint64_t work, absl::FunctionRef<absl::Status(size_t)> task) const {
    const bool is_parallel = work >= kLeastParallelTokens;
    return view_.pool().ForEachIf(is_parallel, out_.layout->parts.size(), [&](size_t part) {
      RETURN_IF_ERROR(task(part));
      return view_.Check();
    });
  }

  // Seeds stop being a list of tokens if one of their indexes turns out to be at fault.
  bool SeedsHold() const {
    return seeds_ && std::ranges::none_of(seeds_->leaves, [&](size_t leaf) {
             return out_.results.HasWholeSSTables(leaf);
           });
  }

  // Cuts on both sides of each seed.
  absl::StatusOr<std::vector<cql::Token>> SeedCuts(const Seeds& seeds) const {
    std::vector<cql::Token> cuts;
    const auto add = [&](cql::Token token) {
      if (out_.slice.Contains(token)) cuts.insert(cuts.end(), {token - 1, token});
    };
    for (const size_t leaf : seeds.leaves) {
      for (const cql::TokenRange& range : out_.query.leaves[leaf].tokens) add(range.end);
      for (const size_t sstable : sstables_) {
        const auto& rows = out_.results.At(leaf, sstable).rows;
        if (rows == nullptr || rows->empty()) continue;
        ASSIGN_OR_RETURN(const auto tokens,
                         table_.sstable(sstable).OpenArray(view_, sai::SharedPart::kTokens));
        if (tokens->size() != rows->universe()) return Damaged("RowToToken has changed");
        rows->ForEach(0, rows->universe(), [&](uint32_t row) { add((*tokens)[row]); });
      }
    }
    std::ranges::sort(cuts, Checkpointed(std::less()));
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    return cuts;
  }

  // Gives up on the indexes of SSTables whose row ids the layout cannot place.
  void AbandonUnplacedRows() {
    const OffsetTables& tables = out_.layout->offset_tables;
    for (const size_t sstable : sstables_) {
      if (tables.empty() || !tables[sstable] || tables[sstable]->has_rows) continue;
      out_.results.Abandon(sstable,
                           Damaged("RowToToken cannot be read or does not fit the SSTable"));
    }
  }

  absl::Status LayOut() {
    Demand demand = {out_.slice, out_.is_everything()};
    demand.has_index_lookups = std::ranges::any_of(
        out_.query.leaves, [](const Leaf& leaf) { return leaf.codec.has_value(); });
    if (SeedsHold()) demand.seeds = seeds_->weight;
    demand.seed_cuts = [this] { return SeedCuts(*seeds_); };
    ASSIGN_OR_RETURN(out_.layout, ChooseLayout(view_, table_, options_, demand));
    if (demand.is_everything && Is(Strategy::kSeeks))
      return absl::OkStatus();  // It places no rows.
    AbandonUnplacedRows();
    // Seeks found only the seeds, which may no longer hold all candidates.
    return Is(Strategy::kSeeks) && !SeedsHold() ? LayOut() : absl::OkStatus();
  }

  bool Is(Strategy strategy) const { return out_.layout->strategy() == strategy; }

  absl::Status DecodeOtherLeaves() {
    uint64_t postings = 0;
    for (const size_t leaf : leaves_) postings += out_.results.Weight(leaf);
    if (!SeedsHold() || Is(Strategy::kTransientShards) ||
        (!Is(Strategy::kSeeks) &&
         seeds_->weight * view_.thresholds().postings_per_seed > postings)) {
      return out_.results.Decode(view_, leaves_);
    }
    seed_heads_.resize(out_.layout->parts.size());
    RETURN_IF_ERROR(ForEachPart(seeds_->weight, [&](size_t part) {
      seed_heads_[part] =
          TokenMatcher(out_.query, out_.results, out_.layout->parts[part]).MatchAny(seeds_->leaves);
      return absl::OkStatus();
    }));
    if (leaves_.size() == seeds_->leaves.size()) return absl::OkStatus();
    return out_.results.Decode(view_, leaves_, RowsOfSeeds());
  }

  // For each SSTable, all rows of the seeds' tokens.
  std::vector<IdSet> RowsOfSeeds() const {
    std::vector<std::optional<IdSet::Builder>> builders(table_.sstable_count());
    for (size_t index = 0; index < seed_heads_.size(); ++index) {
      const Layout::Part& part = out_.layout->parts[index];
      const Shard& shard = *part.shard;
      for (const Shard::Member& member : shard.members()) {
        auto& builder = builders[part.SSTableOf(member)];
        const OffsetTable& offsets = *member.offsets;
        if (builder || !offsets.has_rows) continue;
        const uint64_t rows = offsets.FirstRow(offsets.size());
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
    joins_rows_ = JoinsRows(out_.root, out_.query);
    const bool reads_blocks =
        HasRowLeaf(out_.root, out_.query) && MayReadByBlock(table_, sstables_);
    if (!joins_rows_ && !reads_blocks) return absl::OkStatus();
    out_.row_keys.resize(table_.sstable_count());
    return view_.pool(table_.is_local()).ForEach(sstables_.size(), [&](size_t i) {
      absl::StatusOr<RowKeys> keys = RowKeys::Open(view_, table_.sstable(sstables_[i]));
      if (IsInterruption(keys.status())) return keys.status();
      if (keys.ok()) {
        out_.row_keys[sstables_[i]] = *std::move(keys);
      } else {
        out_.results.Abandon(sstables_[i], keys.status());
      }
      return view_.Check();
    });
  }

  // Links serve a query whose every hit is a row. They may take a quarter of what is kept.
  bool CanUseLinks() const {
    const auto is_by_row = [&](size_t leaf) {
      return out_.query.leaves[leaf].is_by_row && !out_.results.HasWholeSSTables(leaf);
    };
    if (!joins_rows_ || !Is(Strategy::kKeptShards) || !view_.thresholds().links_rows ||
        !std::ranges::all_of(leaves_, is_by_row)) {
      return false;
    }
    uint64_t rows = 0;
    for (const size_t index : sstables_) rows += table_.sstable(index).statistics().rows;
    return rows * RowLinks::kMostBytesPerRow <= view_.memory().capacity() / 4;
  }

  IdSet MatchingHeads(size_t index, const Layout::Part& part) {
    std::shared_ptr<const RowLinks> links;
    if (uses_links_) {
      links = view_.Find<RowLinks>(RowLinks::Key(part, out_.row_keys));
      if (links == nullptr) out_.lacked_links = true;
    }
    const bool is_linked = links != nullptr && links->is_whole();
    IdSet heads = is_linked
                      ? RowMatcher(out_.root, out_.query, out_.results, part, out_.row_keys)
                            .MatchLinked(*links)
                      : TokenMatcher(out_.query, out_.results, part)
                            .Match(out_.root, seed_heads_.empty() ? nullptr : &seed_heads_[index]);
    const uint32_t begin = part.shard->UpperBound(out_.slice.start);
    const uint32_t end = part.shard->UpperBound(out_.slice.end);
    if (!heads.empty() && (begin > 0 || end < part.shard->size())) {
      heads = heads.Where([&](uint32_t head) { return head >= begin && head < end; });
    }
    if (!joins_rows_ || is_linked || heads.empty()) return heads;
    RowMatcher rows(out_.root, out_.query, out_.results, part, out_.row_keys);
    return heads.Where([&](uint32_t head) { return rows.AnyRowMatches(head); });
  }

  // A transient layout cuts its splits at marks, with no shard at hand, so it needs several for
  // each.
  uint64_t SlotsPerMark(const Layout::Part& part, const IdSet& slots) const {
    if (!Is(Strategy::kTransientShards)) return kSlotsPerMark;
    const double share =
        static_cast<double>(part.span.width()) / static_cast<double>(out_.slice.width());
    const uint64_t bytes = part.shard->totals().bytes;
    const auto splits = options_.split_count > 0
                            ? static_cast<uint64_t>(static_cast<double>(options_.split_count) *
                                                    std::min(share, 1.0))
                            : SplitCount(options_, bytes, bytes, table_.is_local()) * slots.size() /
                                  slots.universe();
    return std::clamp<uint64_t>(slots.size() / kMarksPerSplit / (splits + 1), 1, kSlotsPerMark);
  }

  absl::Status Match(size_t index) {
    ASSIGN_OR_RETURN(const Layout::Part part, out_.layout->Load(view_, index));
    const Shard& shard = *part.shard;
    Candidates::Sizes& sizes = out_.sizes[index];
    sizes.shard = shard.totals();
    IdSet heads = MatchingHeads(index, part);
    sizes.tokens = heads.size();
    if (heads.empty()) return absl::OkStatus();
    const IdSet& all = out_.slots[index] = shard.SlotsOf(std::move(heads));
    const uint64_t spacing = SlotsPerMark(part, all);
    ASSIGN_OR_RETURN(sizes.reservation,
                     Reserve(view_, all.memory() + all.size() / spacing * sizeof(Candidates::Mark),
                             "the candidates"));
    const bool marks_tokens = Is(Strategy::kTransientShards);
    const auto sum = [&](std::span<const uint32_t> slots) {
      uint64_t bytes = 0;
      for (const uint32_t slot : slots) bytes += shard.SizeAt(slot);
      return bytes;
    };
    all.ForEachBatch(0, shard.size(), [&](std::span<const uint32_t> slots) {
      while (!slots.empty()) {
        if (const uint32_t first = slots.front(); !shard.IsFollower(first)) {
          const bool needs_token = marks_tokens || sizes.marks.empty();
          sizes.marks.push_back({first, needs_token ? shard.TokenBefore(first) : 0, sizes.bytes});
        }
        size_t count = std::min(spacing, slots.size());
        while (count < slots.size() && shard.IsFollower(slots[count])) ++count;
        sizes.bytes += sum(slots.first(count));
        slots = slots.subspan(count);
      }
    });
    sizes.marks.push_back({shard.size(), 0, sizes.bytes});
    return absl::OkStatus();
  }

  const View& view_;
  const PlanOptions& options_;
  Candidates& out_;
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

uint64_t LeastBytesReadByBlock(const SSTable& sstable) { return 4 * sstable.chunks().chunk_size(); }

bool MayReadByBlock(const Table& table, std::span<const size_t> sstables) {
  return std::ranges::any_of(sstables, [&](size_t index) {
    const SSTable& sstable = table.sstable(index);
    return sstable.statistics().max_partition_bytes >= LeastBytesReadByBlock(sstable);
  });
}

void Candidates::WarmLater(const View& view) const {
  const bool lacked_shards = layout->strategy() == Strategy::kSeeks && !is_everything() &&
                             table->is_local() && ShardsFit(view, *table, slice);
  if (!lacked_shards && !lacked_links) return;
  view.RunLater([table = table, slice = slice, lacked_shards](const View& later) -> absl::Status {
    ASSIGN_OR_RETURN(const auto layout, KeptShards(later, *table, slice));
    if (lacked_shards) return absl::OkStatus();
    std::vector<RowKeys> keys(table->sstable_count());
    for (const size_t index : SSTablesIn(*table, slice)) {
      keys[index] = RowKeys::Open(later, table->sstable(index)).value_or(RowKeys());
    }
    for (const Layout::Part& part : layout->parts) {
      const auto make = [&](const View&) {
        return later.Run([&] { return RowLinks::Make(part, keys); });
      };
      RETURN_IF_ERROR(later.Get<RowLinks>(RowLinks::Key(part, keys), make).status());
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<std::unique_ptr<const Candidates>> Candidates::Make(
    const View& view, std::shared_ptr<const Table> table, const cql::Filter& filter,
    const PlanOptions& options) {
  auto candidates = std::make_unique<Candidates>(std::move(table), filter);
  RETURN_IF_ERROR(Matcher(view, options, *candidates).Run());
  return candidates;
}

}  // namespace saiplan::planner
