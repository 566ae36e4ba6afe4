#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "sstable_data/partition_reader.h"
#include "sstable_index/statistics.h"

namespace saiplan::sstable {

// When something was written, and when it stops being live.
struct Liveness {
  int64_t timestamp = kNoTimestamp;
  int64_t expiry = kNever;  // For a tombstone, when it was made.
  uint32_t ttl = 0;

  bool is_tombstone() const { return ttl == 0 && expiry != kNever; }
  bool IsLiveAt(int64_t now) const { return expiry == kNever || (ttl != 0 && now < expiry); }
};

struct Cell {
  Liveness liveness;
  std::string_view path;  // Within a collection or UDT.
  std::string_view value;
};

// Decodes the body of one row.
class RowDecoder {
 public:
  [[gnu::always_inline]] RowDecoder(const Header& header, const Item& item)
      : header_(header),
        columns_(item.is_static() ? header.static_columns : header.regular_columns),
        flags_(item.flags),
        reader_(item.body) {
    reader_.VInt();  // The size of the item before.
    if ((flags_ & Item::kHasTimestamp) != 0) liveness_.timestamp = ReadTimestamp();
    if ((flags_ & Item::kHasTtl) != 0) {
      liveness_.ttl = ReadTtl();
      liveness_.expiry = ReadExpiry();
      if (liveness_.ttl == kWithdrawnTtl) liveness_.ttl = 0;  // Which makes it a tombstone.
    }
    if ((flags_ & Item::kHasDeletion) != 0) deletion_ = ReadDeletionTime();
  }

  // Of the primary key. Its timestamp is kNoTimestamp if only UPDATEs wrote the row.
  const Liveness& liveness() const { return liveness_; }
  int64_t deletion() const { return deletion_; }

  // Calls on_cell(column, cell) for the cells of the header's first `limit` columns, and
  // on_deletion(column, timestamp) before those of a collection that was overwritten. Call it once.
  // False if the row is malformed.
  template <typename OnCell, typename OnDeletion>
  [[gnu::always_inline]] bool ForEachCell(size_t limit, OnCell on_cell, OnDeletion on_deletion) {
    const uint64_t missing = (flags_ & Item::kHasAllColumns) != 0 ? 0 : reader_.VInt();
    std::vector<bool> present;
    const bool listed = missing != 0 && columns_.size() >= 64;
    if (listed) [[unlikely]]
      reader_ = ReadLargeSubset(reader_, columns_.size(), missing, present);
    for (size_t index = 0; index < limit; ++index) {
      if (missing != 0 && (listed ? !present[index] : (missing >> index & 1) != 0)) continue;
      const StoredColumn& column = columns_[index];
      if (!column.multi_cell) [[likely]] {
        on_cell(index, ReadCell<false>(column.stored_size));
        continue;
      }
      if ((flags_ & Item::kHasCollectionDeletions) != 0) on_deletion(index, ReadDeletionTime());
      for (uint64_t count = reader_.VInt(); count > 0 && reader_.ok(); --count) {
        on_cell(index, ReadCell<true>(-1));
      }
    }
    return reader_.ok() && (limit < columns_.size() || reader_.empty());
  }

  // The same for a row as an INSERT leaves it: each of those columns has one cell with a value, and
  // with the key's liveness. Calls on_value(column, value). False for any other row, perhaps after
  // some calls; ForEachCell can then still read it.
  template <typename OnValue>
  [[gnu::always_inline]] bool ForEachInsertedValue(size_t limit, OnValue on_value) const {
    if ((flags_ & Item::kHasAllColumns) == 0) return false;
    const uint8_t plain = kUsesRowTimestamp | (liveness_.ttl != 0 ? kIsExpiring | kUsesRowTtl : 0);
    ByteReader reader = reader_;
    for (size_t index = 0; index < limit; ++index) {
      const StoredColumn& column = columns_[index];
      if (column.multi_cell || reader.Byte() != plain) return false;
      on_value(index, ReadValue(reader, column.stored_size));
    }
    return reader.ok() && (limit < columns_.size() || reader.empty());
  }

 private:
  static constexpr uint8_t kIsDeleted = 0x01;
  static constexpr uint8_t kIsExpiring = 0x02;
  static constexpr uint8_t kHasEmptyValue = 0x04;
  static constexpr uint8_t kUsesRowTimestamp = 0x08;
  static constexpr uint8_t kUsesRowTtl = 0x10;

  // From 64 columns on, a row lists those that it has or those that it lacks, whichever are fewer.
  static ByteReader ReadLargeSubset(ByteReader reader, size_t columns, uint64_t missing,
                                    std::vector<bool>& present);

  int64_t ReadTimestamp() { return static_cast<int64_t>(reader_.VInt() + header_.base_timestamp); }
  uint32_t ReadExpiry() { return static_cast<uint32_t>(reader_.VInt() + header_.base_expiry); }
  uint32_t ReadTtl() { return static_cast<uint32_t>(reader_.VInt() + header_.base_ttl); }
  int64_t ReadDeletionTime() {
    const int64_t timestamp = ReadTimestamp();
    ReadExpiry();
    return timestamp;
  }

  template <bool kHasPath>
  [[gnu::always_inline]] Cell ReadCell(int stored_size) {
    const uint8_t flags = reader_.Byte();
    Cell cell;
    cell.liveness.timestamp =
        (flags & kUsesRowTimestamp) != 0 ? liveness_.timestamp : ReadTimestamp();
    if ((flags & kUsesRowTtl) != 0) {
      cell.liveness.expiry = liveness_.expiry;
      cell.liveness.ttl = liveness_.ttl;
    } else if ((flags & (kIsDeleted | kIsExpiring)) != 0) {
      cell.liveness.expiry = ReadExpiry();
      if ((flags & kIsExpiring) != 0) cell.liveness.ttl = ReadTtl();
    }
    if (kHasPath) cell.path = reader_.VIntPrefixed();
    if ((flags & kHasEmptyValue) == 0) cell.value = ReadValue(reader_, stored_size);
    return cell;
  }

  const Header& header_;
  std::span<const StoredColumn> columns_;
  uint8_t flags_;
  ByteReader reader_;
  Liveness liveness_;
  int64_t deletion_ = kNoTimestamp;
};

}  // namespace saiplan::sstable
