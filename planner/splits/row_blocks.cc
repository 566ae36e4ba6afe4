#include "planner/splits/row_blocks.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "planner/layout/data_check.h"

namespace saiplan::planner {
namespace {

using Block = sstable::RowIndex::Block;

// A row index has no checksum, so one that is not plausible is not used.
bool IsPlausible(const sstable::RowIndex& index, ByteRange partition, const SSTable& sstable) {
  const sstable::Statistics& statistics = sstable.statistics();
  const auto is_stray = [&](const Block& block) {
    return block.open_deletion != sstable::kNoTimestamp &&
           (block.open_deletion < statistics.min_timestamp ||
            block.open_deletion > statistics.max_timestamp);
  };
  const auto is_unordered = [](const Block& a, const Block& b) {
    return a.offset >= b.offset || a.separator > b.separator;
  };
  return !index.blocks.empty() && partition.end - index.end <= 1 &&
         index.blocks.front().offset > partition.start &&
         index.blocks.back().offset < partition.end &&
         std::ranges::none_of(index.blocks, is_stray) &&
         std::ranges::adjacent_find(index.blocks, is_unordered) == index.blocks.end();
}

PartitionBlocks PickBlocks(const sstable::RowIndex& index, ByteRange partition,
                           std::span<const std::string> rows) {
  const std::vector<Block>& blocks = index.blocks;
  PartitionBlocks picked = {partition, blocks.front().offset};
  int64_t open_deletion = sstable::kNoTimestamp;  // At the end of the last block picked.
  for (const std::string& row : rows) {
    // A row before the first separator is not in this SSTable, but a range tombstone that covers
    // it would start before it, and so be in a block.
    const auto after = std::ranges::upper_bound(blocks, row, {}, &Block::separator);
    if (after == blocks.begin()) continue;
    auto first = after - 1;
    // The row may sort before its block's first item, and a reader knows no separators. It takes
    // a block's open deletion to start at that item, so it needs the block before if that matters.
    const bool is_new = picked.blocks.empty() || picked.blocks.back().bytes.end < first->offset;
    if (is_new && first != blocks.begin() && first->open_deletion != open_deletion) --first;
    if (picked.blocks.empty() || picked.blocks.back().bytes.end < first->offset) {
      picked.blocks.push_back({{first->offset, first->offset}});
      if (first->open_deletion != sstable::kNoTimestamp) {
        picked.blocks.back().open_deletion = first->open_deletion;
      }
    }
    const bool is_last = after == blocks.end();
    picked.blocks.back().bytes.end = is_last ? partition.end : after->offset;
    open_deletion = is_last ? sstable::kNoTimestamp : after->open_deletion;
  }
  return picked;
}

absl::StatusOr<std::optional<PartitionBlocks>> BlocksOf(const View& view, const Table& table,
                                                        const SSTable& sstable, cql::Token token,
                                                        ByteRange partition,
                                                        std::span<const std::string> rows) {
  ASSIGN_OR_RETURN(const auto primary, sstable.OpenPrimaryIndex(view));
  ASSIGN_OR_RETURN(const std::optional<sstable::RowIndex> index,
                   primary->RowIndexOf(token, partition.start, sstable.header()));
  if (!index || !IsPlausible(*index, partition, sstable)) return std::nullopt;
  if (table.is_local()) RETURN_IF_ERROR(CheckRowIndexAt(view, sstable, partition, *index, rows));
  return PickBlocks(*index, partition, rows);
}

}  // namespace

absl::Status AddRowBlocks(const View& view, const Candidates& candidates, const Layout::Part& part,
                          const IdSet& slots, cql::TokenRange slice,
                          std::span<std::vector<PartitionBlocks>> partial) {
  const Table& table = *candidates.table;
  if (candidates.row_keys.empty() || !MayReadByBlock(table, part.replicas->sstables))
    return absl::OkStatus();
  const Shard& shard = *part.shard;
  RowMatcher matcher(candidates.root, candidates.query, candidates.results, part,
                     candidates.row_keys);
  absl::Status status;
  shard.ForEachHead(
      slots, shard.UpperBound(slice.start), shard.UpperBound(slice.end), [&](uint32_t head) {
        std::optional<std::vector<std::string>> rows;
        for (uint32_t at = head, end = shard.NextHead(head); at < end && status.ok(); ++at) {
          const Shard::Member& member = shard.members()[shard.MemberAt(at)];
          const SSTable& sstable = table.sstable(part.SSTableOf(member));
          const ByteRange partition = shard.BytesAt(at);
          if (partition.size() < LeastBytesReadByBlock(sstable)) continue;
          if (!rows) rows = matcher.MatchingRows(head, sstable.chunks().chunk_size());
          if (!rows) return;
          // Without a usable row index the partition is read whole.
          auto blocks = BlocksOf(view, table, sstable, shard.TokenAt(at), partition, *rows)
                            .value_or(std::nullopt);
          status = view.Check();
          if (blocks && blocks->skipped_bytes() > 0)
            partial[member.source].push_back(*std::move(blocks));
        }
      });
  return status;
}

}  // namespace saiplan::planner
