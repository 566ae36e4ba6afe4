#include "planner/splits/keys.h"

#include <queue>
#include <utility>

#include "base/gallop.h"
#include "base/status.h"
#include "cql/comparable.h"
#include "planner/layout/offset_table_source.h"

namespace saiplan::planner {
namespace {

// One SSTable's keys in some byte ranges: from SAI's key store if it has one, else from Data.db.
class KeyCursor {
 public:
  absl::Status Open(const View& view, const Table& table, const SSTableRanges& ranges,
                    size_t cursors) {
    const SSTable& sstable = table.sstable(ranges.sstable);
    ranges_ = ranges.byte_ranges;
    ASSIGN_OR_RETURN(offsets_, FullOffsetTable(view, sstable, table.is_small()));
    shares_tokens_ = offsets_->size() != sstable.statistics().partitions;
    store_ = sstable.OpenKeys(view, sai::SharedPart::kPartitionKeys).value_or(nullptr);
    if (store_ != nullptr && store_->size() == offsets_->size() && !shares_tokens_) {
      keys_.emplace(*store_);
    } else {
      const bool is_narrow =
          sstable.statistics().max_partition_bytes < sstable.chunks().chunk_size();
      reader_ = sstable.Read(view, is_narrow ? ranges_ : ranges_.first(0), cursors);
      reader_->stream().Seek({});
    }
    return absl::OkStatus();
  }

  // False at the end.
  absl::StatusOr<bool> Next() {
    if (!shares_tokens_ || reader_->stream().at_limit()) {
      if (!NextEntry()) return false;
    }
    key_.clear();
    if (keys_) {
      cql::UnescapeBytes(keys_->At(entry_ - 1), key_);
    } else {
      if (!reader_->ReadPartitionHeader()) return reader_->status();
      key_ = reader_->key();
      // Another key with the same token may follow.
      for (bool more = shares_tokens_; more; more = !reader_->item().is_end()) {
        if (!reader_->ReadItem()) return reader_->status();
      }
    }
    if (cql::TokenOf(key_) != token_) return Damaged("a key does not have the token ", token_);
    return true;
  }

  std::pair<cql::Token, std::string_view> key() const { return {token_, key_}; }

 private:
  bool NextEntry() {
    const auto entries = offsets_->entries;
    if (!ranges_.empty() && entries[entry_].offset >= ranges_.front().end)
      ranges_ = ranges_.subspan(1);
    if (ranges_.empty()) return false;
    entry_ = Gallop(entry_, offsets_->size(),
                    [&](size_t entry) { return entries[entry].offset < ranges_.front().start; });
    if (entry_ == offsets_->size()) return false;
    token_ = entries[entry_].token;
    if (reader_ != nullptr) reader_->stream().Seek(offsets_->BytesOf(entry_, entry_ + 1));
    ++entry_;
    return true;
  }

  std::span<const ByteRange> ranges_;
  std::shared_ptr<const OffsetTable> offsets_;
  std::shared_ptr<const sai::KeyStore> store_;
  std::optional<sai::KeyStore::Cursor> keys_;
  std::unique_ptr<sstable::PartitionReader> reader_;
  bool shares_tokens_ = false;
  uint32_t entry_ = 0;  // The next.
  cql::Token token_ = 0;
  std::string key_;
};

absl::Status MergeKeys(const View& view, const Table& table, const Split& split,
                       absl::FunctionRef<absl::Status(cql::Token, std::string_view)> visit) {
  std::vector<KeyCursor> cursors(split.sstables.size());
  RETURN_IF_ERROR(view.pool(table.is_local()).ForEach(cursors.size(), [&](size_t i) {
    return cursors[i].Open(view, table, split.sstables[i], cursors.size());
  }));
  const auto later = [](const KeyCursor* a, const KeyCursor* b) { return a->key() > b->key(); };
  std::priority_queue<KeyCursor*, std::vector<KeyCursor*>, decltype(later)> waiting;
  const auto advance = [&](KeyCursor* cursor) -> absl::Status {
    ASSIGN_OR_RETURN(const bool more, cursor->Next());
    if (more) waiting.push(cursor);
    return absl::OkStatus();
  };
  for (KeyCursor& cursor : cursors) RETURN_IF_ERROR(advance(&cursor));
  while (!waiting.empty()) {
    Checkpoint();
    KeyCursor* first = waiting.top();
    waiting.pop();
    if (waiting.empty() || waiting.top()->key() != first->key()) {
      RETURN_IF_ERROR(visit(first->key().first, first->key().second));
    }
    RETURN_IF_ERROR(advance(first));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ForEachKey(const View& view, const Table& table, const Split& split,
                        absl::FunctionRef<absl::Status(cql::Token, std::string_view)> visit) {
  return view.Run([&] { return MergeKeys(view, table, split, visit); });
}

}  // namespace saiplan::planner
