#include "scanner/cursor.h"

#include <algorithm>

namespace saiplan::scanner {
namespace {

using sstable::ByteRange;

// The byte ranges, with each partial partition cut down to its header and blocks.
std::vector<ByteRange> CutToBlocks(const planner::SSTableRanges& planned) {
  std::vector<ByteRange> pieces;
  auto partial = planned.partial.begin();
  for (ByteRange rest : planned.byte_ranges) {
    for (; partial != planned.partial.end() && partial->partition.start < rest.end; ++partial) {
      pieces.push_back({rest.start, partial->header_end});
      for (const planner::RowBlock& block : partial->blocks) pieces.push_back(block.bytes);
      rest.start = partial->partition.end;
    }
    if (rest.size() > 0) pieces.push_back(rest);
  }
  return pieces;
}

}  // namespace

Cursor::Cursor(const Context& context, const SSTable& sstable,
               const planner::SSTableRanges& planned, size_t cursors)
    : pieces_(planned.byte_ranges), partial_(planned.partial) {
  if (!partial_.empty()) {
    block_pieces_ = CutToBlocks(planned);
    pieces_ = block_pieces_;
  }
  reader_ = sstable.Read(context, pieces_, cursors);
  next_piece_ = std::min<size_t>(pieces_.size(), 1);
}

bool Cursor::NextBlock() {
  const uint64_t position = reader_->stream().position();
  while (!partial_.empty() && partial_.front().partition.end <= position) {
    partial_ = partial_.subspan(1);
  }
  if (partial_.empty() || position < partial_.front().header_end) {
    return reader_->Fail("a partition runs past the end that the primary index gives it");
  }
  const std::vector<planner::RowBlock>& blocks = partial_.front().blocks;
  const auto block = std::ranges::partition_point(
      blocks, [&](const planner::RowBlock& b) { return b.bytes.start < position; });
  at_partition_end_ = block == blocks.end();
  if (at_partition_end_) return true;
  // Rows of other SSTables that sort before this block stay under the deletion of the last.
  deletion_at_item_ = block->open_deletion.value_or(sstable::kNoTimestamp);
  reader_->stream().Seek(pieces_[next_piece_++]);
  if (!reader_->ReadItem()) return false;
  at_partition_end_ = reader_->item().is_end();
  return true;
}

}  // namespace saiplan::scanner
