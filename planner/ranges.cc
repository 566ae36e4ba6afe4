#include "planner/ranges.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/checkpoint.h"
#include "base/range_list.h"

namespace saiplan::planner {
namespace {

class Resolver {
 public:
  Resolver(const Selection& selection, const SplitBounds& bounds)
      : selection_(selection),
        slice_(bounds.slice),
        bounds_(bounds),
        replicas_(*selection.layout.parts[bounds.first_part].replicas),
        bytes_(replicas_.sstables.size()) {
    split_.slice = slice_;
    split_.replicas = replicas_.names;
    split_.digest = replicas_.digest;
  }

  Split Resolve(uint64_t max_ranges) && {
    if (selection_.is_everything()) {
      AddSpans({slice_});
    } else if (max_ranges > 0) {
      AddSpans(CappedRanges(max_ranges));
    } else {
      AddCandidates();
    }
    const Table& table = *selection_.table;
    double rows = 0;
    double partitions = 0;
    for (size_t source = 0; source < bytes_.size(); ++source) {
      SSTableRanges ranges = {replicas_.sstables[source], bytes_[source].Take()};
      if (ranges.byte_ranges.empty()) continue;
      const SSTable& sstable = table.sstable(ranges.sstable);
      ranges.file_ranges =
          sstable.chunks().FileRanges(ranges.byte_ranges, sstable::kJoinedGapBytes);
      const uint64_t bytes = Sum(ranges.byte_ranges);
      const double share =
          static_cast<double>(bytes) / static_cast<double>(sstable.chunks().data_size());
      rows += share * static_cast<double>(sstable.statistics().rows);
      partitions += share * static_cast<double>(sstable.statistics().partitions);
      split_.data_bytes += bytes;
      split_.file_bytes += Sum(ranges.file_ranges);
      split_.sstables.push_back(std::move(ranges));
    }
    const auto copies = static_cast<double>(std::max<size_t>(replicas_.names.size(), 1));
    if (covers_samples_) {
      split_.partitions = std::max(split_.partitions, static_cast<uint64_t>(partitions / copies));
    }
    split_.estimated_rows = table.schema().clustering_size == 0
                                ? split_.partitions
                                : std::max(split_.partitions, static_cast<uint64_t>(rows / copies));
    split_.sliced_bytes = split_.data_bytes;
    return std::move(split_);
  }

 private:
  static uint64_t Sum(std::span<const ByteRange> ranges) {
    uint64_t bytes = 0;
    for (const ByteRange& range : ranges) bytes += range.size();
    return bytes;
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
  void AddCandidates() {
    RangeList<cql::TokenRange> tokens;
    std::vector<RangeList<ByteRange>*> lists;
    bool touches = false;  // Whether nothing lies between the last candidate and the next part.
    for (size_t index = bounds_.first_part; index < bounds_.end_part; ++index) {
      const IdSet& candidates = selection_.slots[index];
      if (candidates.empty()) {
        touches = touches && selection_.sizes[index].shard_bytes == 0;
        continue;
      }
      const Layout::Part part = selection_.layout.Load(index);
      const Shard& shard = *part.shard;
      const uint32_t begin = shard.UpperBound(slice_.start);
      const uint32_t end = shard.UpperBound(slice_.end);
      const uint64_t count = candidates.Count(begin, end);
      // Evenly spread candidates start about this many ranges.
      const uint64_t runs = count - count * count / std::max(end - begin, 1U);
      tokens.Reserve(runs + runs / 16);
      lists.clear();
      for (const Shard::Member& member : shard.members()) {
        lists.push_back(&bytes_[member.source]);
        const uint64_t own = runs * (member.end - member.begin) / shard.size();
        if (own >= 16) lists.back()->Reserve(own + own / 8);
      }
      uint32_t next = touches ? 0 : ~0U;
      candidates.ForEachBatch(begin, end, [&](std::span<const uint32_t> slots) {
        next = AddSlots(shard, slots, next, tokens, lists);
      });
      touches = next == shard.size();
    }
    split_.token_ranges = tokens.Take();
  }

  // Keeps the gaps that hold the most bytes, which reads the least that so many ranges can.
  std::vector<cql::TokenRange> CappedRanges(uint64_t max_ranges) {
    std::vector<cql::TokenRange> exact;
    std::vector<uint64_t> gaps;  // The bytes before each range but the first.
    uint64_t part_start = 0;
    uint64_t last_end = 0;
    for (size_t index = bounds_.first_part; index < bounds_.end_part; ++index) {
      const Layout::Part part = selection_.layout.Load(index);
      const Shard& shard = *part.shard;
      uint32_t known = 0;
      Shard::Totals totals;
      const auto position = [&](uint32_t slot) {
        totals = shard.TotalsBefore(slot, std::exchange(known, slot), totals);
        return part_start + totals.bytes;
      };
      const auto add = [&](uint32_t head) {
        const cql::Token token = shard.TokenAt(head);
        const uint64_t gap = position(head) - last_end;
        if (!exact.empty() && gap > 0) gaps.push_back(gap);
        if (exact.empty() || gap > 0) exact.push_back({token - 1, token});
        exact.back().end = token;
        last_end = position(shard.NextHead(head));
      };
      shard.ForEachHead(selection_.slots[index], shard.UpperBound(slice_.start),
                        shard.UpperBound(slice_.end), add);
      part_start = position(shard.size());
    }
    if (exact.size() <= max_ranges) return exact;
    covers_samples_ = selection_.layout.is_sampled;
    std::vector<size_t> kept(gaps.size());
    std::iota(kept.begin(), kept.end(), 0);
    const auto limit = kept.begin() + static_cast<ptrdiff_t>(max_ranges - 1);
    std::nth_element(kept.begin(), limit, kept.end(), [&](size_t a, size_t b) {
      Checkpoint();
      return std::pair(gaps[b], a) < std::pair(gaps[a], b);
    });
    kept.erase(limit, kept.end());
    std::ranges::sort(kept, Checkpointed(std::less()));
    kept.push_back(gaps.size());
    std::vector<cql::TokenRange> capped;
    size_t first = 0;
    for (const size_t last : kept) {
      capped.push_back({exact[std::exchange(first, last + 1)].start, exact[last].end});
    }
    return capped;
  }

  // Takes every partition in `ranges`.
  void AddSpans(std::vector<cql::TokenRange> ranges) {
    covers_samples_ |= selection_.layout.is_sampled && selection_.is_everything();
    auto first = ranges.begin();
    for (size_t index = bounds_.first_part; index < bounds_.end_part; ++index) {
      const Layout::Part part = selection_.layout.Load(index);
      const Shard& shard = *part.shard;
      while (first != ranges.end() && first->end <= shard.range().start) ++first;
      for (auto range = first; range != ranges.end() && range->start < shard.range().end; ++range) {
        Checkpoint(shard.members().size());
        const cql::TokenRange span = range->Intersect(shard.range());
        split_.partitions += shard.TotalsBefore(shard.UpperBound(span.end)).heads -
                             shard.TotalsBefore(shard.UpperBound(span.start)).heads;
        for (const Shard::Member& member : shard.members()) {
          const Directory& directory = *member.directory;
          const ByteRange bytes =
              directory.BytesOf(directory.UpperBound(span.start), directory.UpperBound(span.end));
          if (bytes.size() > 0) bytes_[member.source].Add(bytes);
        }
      }
    }
    split_.token_ranges = std::move(ranges);
  }

  const Selection& selection_;
  cql::TokenRange slice_;
  const SplitBounds& bounds_;
  const ReplicaSet& replicas_;
  std::vector<RangeList<ByteRange>> bytes_;  // By source.
  bool covers_samples_ = false;              // Some entries stand for many partitions.
  cql::Token last_token_ = cql::kMinToken;
  Split split_;
};

}  // namespace

Split ResolveRanges(const Selection& selection, const SplitBounds& bounds, uint64_t max_ranges) {
  return Resolver(selection, bounds).Resolve(max_ranges);
}

}  // namespace saiplan::planner
