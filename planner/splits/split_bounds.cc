#include "planner/splits/split_bounds.h"

#include <algorithm>

#include "absl/numeric/int128.h"
#include "base/status.h"

namespace saiplan::planner {
namespace {

constexpr uint64_t kUsualChunkBytes = uint64_t{16} << 10;
constexpr uint64_t kLeastParallelSplits = 256;

uint64_t Scale(uint64_t value, uint64_t times, uint64_t per) {
  return absl::Uint128Low64(absl::uint128(value) * times / per);
}

// One replica range's bytes, dealt into equal shares. A candidate goes where its middle falls.
struct Shares {
  uint64_t bytes = 0;
  uint64_t count = 1;

  uint64_t Of(uint64_t position) const { return Scale(position, count, bytes); }
  uint64_t EndOf(uint64_t share) const {
    return absl::Uint128Low64((absl::uint128(share + 1) * bytes + count - 1) / count);
  }
};

// The first candidate of a share, within one part.
struct Start {
  uint64_t share = 0;
  cql::Token after = 0;  // The token before it.
};

// Where the layout holds its shards, a share may start at any candidate. Else it starts at a mark.
std::vector<Start> StartsIn(const Candidates& candidates, size_t part, uint64_t before,
                            Shares shares) {
  const std::vector<Candidates::Mark>& marks = candidates.sizes[part].marks;
  if (marks.empty()) return {};
  if (shares.Of(before) == shares.Of(before + marks.back().bytes_before - 1)) {
    return {{shares.Of(before), marks.front().token_before}};
  }
  const Shard* const shard = candidates.layout->parts[part].shard.get();
  std::vector<Start> starts;
  uint64_t share_end = 0;
  uint64_t position = 0;
  const auto deal = [&](uint64_t size, auto token_before) {
    if (position + size / 2 >= share_end) {
      starts.push_back({shares.Of(position + size / 2), token_before()});
      share_end = shares.EndOf(starts.back().share);
    }
    position += size;
  };
  for (size_t mark = 0; mark + 1 < marks.size(); ++mark) {
    const uint64_t end_position = before + marks[mark + 1].bytes_before;
    if (end_position <= share_end) continue;
    position = before + marks[mark].bytes_before;
    if (shard == nullptr) {
      deal(end_position - position, [&] { return marks[mark].token_before; });
      continue;
    }
    shard->ForEachHead(
        candidates.slots[part], marks[mark].head, marks[mark + 1].head, [&](uint32_t head) {
          if (end_position <= share_end) return;
          uint64_t size = 0;
          for (uint32_t slot = head, end = shard->NextHead(head); slot < end; ++slot) {
            size += shard->SizeAt(slot);
          }
          deal(size, [&] { return shard->TokenBefore(head); });
        });
  }
  return starts;
}

}  // namespace

absl::StatusOr<std::vector<SplitBounds>> CutSplits(const View& view, const Candidates& candidates,
                                                   const PlanOptions& options) {
  const std::vector<Layout::Part>& parts = candidates.layout->parts;
  const std::vector<storage::ReplicaRange>& ranges = candidates.table->snapshot().ranges;
  std::vector<Shares> shares(ranges.size());
  std::vector<uint64_t> before(parts.size());
  uint64_t bytes = 0;
  uint64_t effort = 0;
  for (size_t part = 0; part < parts.size(); ++part) {
    const uint64_t own_bytes = candidates.sizes[part].bytes;
    before[part] = shares[parts[part].range].bytes;
    shares[parts[part].range].bytes += own_bytes;
    bytes += own_bytes;
    effort += std::min(candidates.sizes[part].shard.bytes,
                       own_bytes + candidates.sizes[part].tokens * kUsualChunkBytes);
  }
  const uint64_t count = SplitCount(options, bytes, effort, candidates.table->is_local());
  if (count > kMaxSplits) {
    return Invalid("the plan would have ", count, " splits; the limit is ", kMaxSplits);
  }
  for (Shares& own : shares) {
    if (own.bytes > 0)
      own.count = std::max<uint64_t>((Scale(own.bytes, 2 * count, bytes) + 1) / 2, 1);
  }

  std::vector<std::vector<Start>> starts(parts.size());
  RETURN_IF_ERROR(
      view.pool().ForEachIf(count >= kLeastParallelSplits, parts.size(), [&](size_t part) {
        starts[part] = StartsIn(candidates, part, before[part], shares[parts[part].range]);
        return view.Check();
      }));

  std::vector<SplitBounds> splits;
  for (size_t first = 0, end = 0; first < parts.size(); first = end) {
    const size_t range = parts[first].range;
    while (end < parts.size() && parts[end].range == range) ++end;
    if (shares[range].bytes == 0 && !candidates.is_everything()) continue;
    splits.push_back({ranges[range].range.Intersect(candidates.slice), first, end});
    std::optional<uint64_t> share;
    for (size_t part = first; part < end; ++part) {
      for (const Start& start : starts[part]) {
        if (share && share != start.share) {
          const cql::Token last = std::exchange(splits.back().slice.end, start.after);
          splits.back().end_part = part + 1;
          splits.push_back({{start.after, last}, part, end});
        }
        share = start.share;
      }
    }
  }
  return splits;
}

}  // namespace saiplan::planner
