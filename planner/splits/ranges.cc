#include "planner/splits/ranges.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/checkpoint.h"
#include "base/range_list.h"
#include "planner/splits/row_blocks.h"
#include "sstable_data/fetcher.h"

namespace saiplan::planner {
namespace {

class RangeMaker {
 public:
  RangeMaker(const Candidates& candidates, const SplitBounds& bounds)
      : candidates_(candidates),
        slice_(bounds.slice),
        bounds_(bounds),
        replicas_(*candidates.layout->parts[bounds.first_part].replicas),
        bytes_(replicas_.sstables.size()),
        partial_(bytes_.size()) {
    split_.slice = slice_;
    split_.replicas = replicas_.names;
    split_.digest = replicas_.digest;
  }

  absl::StatusOr<Split> Resolve(const View& view, uint64_t max_ranges) && {
    for (size_t index = bounds_.first_part; index < bounds_.end_part; ++index) {
      const IdSet& slots = candidates_.slots[index];
      const Shard::Totals whole = candidates_.sizes[index].shard;
      if (slots.empty()) {
        touches_ = touches_ && whole.bytes == 0;
      } else {
        ASSIGN_OR_RETURN(const Layout::Part part, candidates_.layout->Load(view, index));
        const Shard& shard = *part.shard;
        const uint32_t begin = shard.UpperBound(slice_.start);
        const uint32_t end = shard.UpperBound(slice_.end);
        if (candidates_.is_everything()) {
          split_.partitions += shard.TotalsBefore(end).heads - shard.TotalsBefore(begin).heads;
        } else if (max_ranges > 0) {
          AddRuns(shard, slots, begin, end);
        } else {
          AddCandidates(shard, slots, begin, end);
        }
        RETURN_IF_ERROR(AddRowBlocks(view, candidates_, part, slots, slice_, partial_));
      }
      passed_ = {passed_.bytes + whole.bytes, passed_.heads + whole.heads};
    }
    // Some of a sought layout's entries stand for many partitions.
    const bool covers_samples = candidates_.layout->strategy() == Strategy::kSeeks &&
                                (candidates_.is_everything() || runs_.size() > max_ranges);
    if (candidates_.is_everything()) {
      AddSpans({slice_});
    } else if (max_ranges > 0) {
      AddSpans(JoinRuns(max_ranges));
    } else {
      split_.token_ranges = tokens_.Take();
    }
    const Table& table = *candidates_.table;
    double rows = 0;
    double partitions = 0;
    for (size_t source = 0; source < bytes_.size(); ++source) {
      SSTableRanges ranges = {replicas_.sstables[source], bytes_[source].Take()};
      if (ranges.byte_ranges.empty()) continue;
      const SSTable& sstable = table.sstable(ranges.sstable);
      RETURN_IF_ERROR(AddFileRanges(view, sstable, ranges));
      const uint64_t bytes = Sum(ranges.byte_ranges);
      const double share =
          static_cast<double>(bytes) / static_cast<double>(sstable.chunks().data_size());
      rows += share * static_cast<double>(sstable.statistics().rows);
      partitions += share * static_cast<double>(sstable.statistics().partitions);
      split_.data_bytes += bytes;
      split_.needed_bytes += bytes;
      ranges.partial = std::move(partial_[source]);
      for (const PartitionBlocks& blocks : ranges.partial)
        split_.needed_bytes -= blocks.skipped_bytes();
      split_.sstables.push_back(std::move(ranges));
    }
    const auto copies = static_cast<double>(std::max<size_t>(replicas_.names.size(), 1));
    if (covers_samples) {
      split_.partitions = std::max(split_.partitions, static_cast<uint64_t>(partitions / copies));
    }
    split_.estimated_rows = table.schema().clustering_size == 0
                                ? split_.partitions
                                : std::max(split_.partitions, static_cast<uint64_t>(rows / copies));
    return std::move(split_);
  }

 private:
  static uint64_t Sum(std::span<const ByteRange> ranges) {
    uint64_t bytes = 0;
    for (const ByteRange& range : ranges) bytes += range.size();
    return bytes;
  }

  // Joins them as a scan would: across each gap that is quicker to read than to ask around.
  absl::Status AddFileRanges(const View& view, const SSTable& sstable, SSTableRanges& ranges) {
    ASSIGN_OR_RETURN(const sstable::ChunkMap chunks,
                     sstable.chunks().Covering(view, ranges.byte_ranges));
    ranges.file_ranges = chunks.FileRanges(ranges.byte_ranges, sstable::kJoinedGapBytes);
    if (const uint64_t gap = sstable::GapToJoin(sstable.data(), ranges.file_ranges); gap > 0) {
      ranges.file_ranges = chunks.FileRanges(ranges.byte_ranges, gap);
    }
    for (const ByteRange& range : ranges.file_ranges) {
      split_.file_bytes += range.size();
      split_.requests += (range.size() - 1) / sstable::PieceBytesOf(sstable.data()) + 1;
    }
    return absl::OkStatus();
  }

  // `next` is the slot that would join the last token range. Gives the same for after these.
  [[gnu::flatten]] uint32_t AddSlots(const Shard& shard, std::span<const uint32_t> slots,
                                     uint32_t next, RangeList<cql::TokenRange>& tokens,
                                     std::span<RangeList<ByteRange>* const> lists) {
    constexpr size_t kAhead = 24;
    for (const uint32_t slot : slots.first(std::min(kAhead, slots.size())))
      shard.PrefetchBytes(slot);
    uint64_t heads = 0;
    cql::Token last = last_token_;
    for (size_t i = 0; i < slots.size(); ++i) {
      if (i + kAhead < slots.size()) shard.PrefetchBytes(slots[i + kAhead]);
      const uint32_t slot = slots[i];
      const cql::Token token = shard.TokenAt(slot);
      const ByteRange bytes = shard.BytesAt(slot);
      RangeList<ByteRange>& list = *lists[shard.MemberAt(slot)];
      tokens.Add({token - 1, token}, slot == next);
      list.Add(bytes);
      heads += std::exchange(last, token) == token ? 0 : 1;
      next = slot + 1;
    }
    split_.partitions += heads;
    last_token_ = last;
    return next;
  }

  // Two candidates with no other partition between them are one range.
  void AddCandidates(const Shard& shard, const IdSet& slots, uint32_t begin, uint32_t end) {
    const uint64_t count = slots.Count(begin, end);
    // Evenly spread candidates start about this many ranges.
    const uint64_t runs = count - count * count / std::max(end - begin, 1U);
    tokens_.Reserve(runs + runs / 16);
    std::vector<RangeList<ByteRange>*> lists;
    for (const Shard::Member& member : shard.members()) {
      lists.push_back(&bytes_[member.source]);
      const uint64_t own = runs * (member.end - member.begin) / shard.size();
      if (own >= 16) lists.back()->Reserve(own + own / 8);
    }
    uint32_t next = touches_ ? 0 : ~0U;
    slots.ForEachBatch(begin, end, [&](std::span<const uint32_t> batch) {
      next = AddSlots(shard, batch, next, tokens_, lists);
    });
    touches_ = next == shard.size();
  }

  // The same ranges, with what lies between them, for JoinRuns.
  void AddRuns(const Shard& shard, const IdSet& slots, uint32_t begin, uint32_t end) {
    uint32_t known = 0;
    Shard::Totals totals;
    const auto position = [&](uint32_t slot) -> Shard::Totals {
      totals = shard.TotalsBefore(slot, std::exchange(known, slot), totals);
      return {passed_.bytes + totals.bytes, passed_.heads + totals.heads};
    };
    shard.ForEachHead(slots, begin, end, [&](uint32_t head) {
      const cql::Token token = shard.TokenAt(head);
      const Shard::Totals start = position(head);
      const Shard::Totals gap = {start.bytes - run_end_.bytes, start.heads - run_end_.heads};
      if (!runs_.empty() && gap.bytes > 0) gaps_.push_back(gap);
      if (runs_.empty() || gap.bytes > 0) runs_.push_back({token - 1, token});
      runs_.back().end = token;
      run_end_ = position(shard.NextHead(head));
      ++split_.partitions;
    });
  }

  // Keeps the gaps that hold the most bytes, which reads the least that so many ranges can.
  std::vector<cql::TokenRange> JoinRuns(uint64_t max_ranges) {
    if (runs_.size() <= max_ranges) return std::move(runs_);
    std::vector<size_t> kept(gaps_.size());
    std::iota(kept.begin(), kept.end(), 0);
    const auto limit = kept.begin() + static_cast<ptrdiff_t>(max_ranges - 1);
    std::nth_element(kept.begin(), limit, kept.end(), [&](size_t a, size_t b) {
      Checkpoint();
      return std::pair(gaps_[b].bytes, a) < std::pair(gaps_[a].bytes, b);
    });
    for (const size_t joined : std::span(limit, kept.end()))
      split_.partitions += gaps_[joined].heads;
    kept.erase(limit, kept.end());
    std::ranges::sort(kept, Checkpointed(std::less()));
    kept.push_back(gaps_.size());
    std::vector<cql::TokenRange> capped;
    size_t first = 0;
    for (const size_t last : kept) {
      capped.push_back({runs_[std::exchange(first, last + 1)].start, runs_[last].end});
    }
    return capped;
  }

  // Takes every partition in `ranges`.
  void AddSpans(std::vector<cql::TokenRange> ranges) {
    for (size_t source = 0; source < bytes_.size(); ++source) {
      const OffsetTable* offsets =
          candidates_.layout->offset_tables[replicas_.sstables[source]].get();
      if (offsets == nullptr) continue;
      for (const cql::TokenRange& range : ranges) {
        Checkpoint();
        const ByteRange bytes =
            offsets->BytesOf(offsets->UpperBound(range.start), offsets->UpperBound(range.end));
        if (bytes.size() > 0) bytes_[source].Add(bytes);
      }
    }
    split_.token_ranges = std::move(ranges);
  }

  const Candidates& candidates_;
  cql::TokenRange slice_;
  const SplitBounds& bounds_;
  const ReplicaSet& replicas_;
  std::vector<RangeList<ByteRange>> bytes_;            // By source.
  std::vector<std::vector<PartitionBlocks>> partial_;  // By source.
  RangeList<cql::TokenRange> tokens_;
  bool touches_ = false;  // Whether nothing lies between the last candidate and the next part.
  cql::Token last_token_ = cql::kMinToken;
  std::vector<cql::TokenRange> runs_;
  std::vector<Shard::Totals> gaps_;  // Before each run but the first.
  Shard::Totals passed_;             // The parts before the current one.
  Shard::Totals run_end_;
  Split split_;
};

}  // namespace

absl::StatusOr<Split> ResolveRanges(const View& view, const Candidates& candidates,
                                    const SplitBounds& bounds, uint64_t max_ranges) {
  return RangeMaker(candidates, bounds).Resolve(view, max_ranges);
}

}  // namespace saiplan::planner
