#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/context.h"
#include "cql/token.h"
#include "planner/model/split.h"
#include "sstable_data/partition_reader.h"
#include "table/sstable.h"

namespace saiplan::scanner {

// Walks what a split names of one SSTable. Moves return false on failure; see reader().status().
class Cursor {
 public:
  // The arguments must outlive the cursor. `cursors` share one budget for reading ahead.
  Cursor(const Context& context, const SSTable& sstable, const planner::SSTableRanges& planned,
         size_t cursors);

  sstable::PartitionReader& reader() const { return *reader_; }

  // At first, and after a partition's end.
  bool NextPartition() {
    if (reader_->stream().at_limit()) [[unlikely]] {
      if (next_piece_ == pieces_.size()) {
        is_done_ = true;
        return true;
      }
      reader_->stream().Seek(pieces_[next_piece_++]);
    }
    if (!reader_->ReadPartitionHeader()) return false;
    const cql::Token token = cql::TokenOf(reader_->key());
    if (token < token_) [[unlikely]]
      return reader_->Fail("partitions are out of order");
    token_ = token;
    open_deletion_ = deletion_at_item_ = sstable::kNoTimestamp;
    return true;
  }
  bool is_done() const { return is_done_; }
  cql::Token token() const { return token_; }

  // Moves past the current row or marker.
  bool NextItem() {
    if (reader_->stream().at_limit()) [[unlikely]]
      return NextBlock();
    if (!reader_->ReadItem()) return false;
    at_partition_end_ = reader_->item().is_end();
    return true;
  }
  bool at_partition_end() const { return at_partition_end_; }
  const sstable::Item& item() const { return reader_->item(); }

  // The range tombstone over rows that sort before the current item or, after Reach, from it on.
  int64_t open_deletion() const { return open_deletion_; }
  // Says that the merge has come to the current item. True if open_deletion() changed.
  bool Reach() {
    if (item().is_marker()) deletion_at_item_ = item().open_deletion;
    return std::exchange(open_deletion_, deletion_at_item_) != deletion_at_item_;
  }

 private:
  bool NextBlock();

  std::vector<sstable::ByteRange> block_pieces_;
  std::span<const sstable::ByteRange> pieces_;         // All that is read, in order.
  std::span<const planner::PartitionBlocks> partial_;  // From the current partition on.
  std::unique_ptr<sstable::PartitionReader> reader_;
  size_t next_piece_ = 1;
  cql::Token token_ = cql::kMinToken;
  int64_t open_deletion_ = sstable::kNoTimestamp;
  int64_t deletion_at_item_ = sstable::kNoTimestamp;
  bool at_partition_end_ = false;
  bool is_done_ = false;
};

}  // namespace saiplan::scanner
