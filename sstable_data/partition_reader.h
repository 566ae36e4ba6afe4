#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/bytes.h"
#include "cql/value.h"
#include "sstable_data/data_stream.h"
#include "sstable_index/encoding.h"
#include "sstable_index/statistics.h"

namespace saiplan::sstable {

// A row or a range tombstone marker, with its cells still encoded.
struct Item {
  static constexpr uint8_t kEndsPartition = 0x01;
  static constexpr uint8_t kIsMarker = 0x02;
  static constexpr uint8_t kHasTimestamp = 0x04;
  static constexpr uint8_t kHasTtl = 0x08;
  static constexpr uint8_t kHasDeletion = 0x10;
  static constexpr uint8_t kHasAllColumns = 0x20;
  static constexpr uint8_t kHasCollectionDeletions = 0x40;
  static constexpr uint8_t kHasExtendedFlags = 0x80;
  static constexpr uint8_t kIsStatic = 0x01;
  static constexpr uint8_t kIsShadowable = 0x02;

  bool is_end() const { return (flags & kEndsPartition) != 0; }
  bool is_marker() const { return (flags & kIsMarker) != 0; }
  bool is_static() const { return kind == PrefixKind::kStatic; }
  // Views before 3.0.15 and 3.11.1 wrote deletions that count only until the key is written again.
  bool has_shadowable_deletion() const {
    return (flags & kHasExtendedFlags) != 0 && (extended_flags & kIsShadowable) != 0;
  }

  uint8_t flags = kEndsPartition;
  uint8_t extended_flags = 0;  // Set only with kHasExtendedFlags.
  PrefixKind kind = PrefixKind::kRow;
  std::vector<cql::Value> clustering;
  std::string_view body;
  int64_t open_deletion = kNoTimestamp;  // For a marker: what is open after it.
};

// Splits Data.db into partitions and items. Views last until the next call that reads.
//
// Reads return false on failure and leave the cause in status(), to keep Status off the path that
// every row takes.
class PartitionReader {
 public:
  // `header` must outlive the reader. The stream is built in place from `stream_arguments`.
  template <typename... Arguments>
  explicit PartitionReader(const Header& header, Arguments&&... stream_arguments)
      : header_(&header), stream_(std::forward<Arguments>(stream_arguments)...) {}

  const Header& header() const { return *header_; }
  DataStream& stream() { return stream_; }
  const absl::Status& status() const { return status_; }

  // At the start of a partition: reads its key and deletion.
  bool ReadPartitionHeader() {
    return Parse([this](ByteReader& reader) {
      key_ = reader.ShortPrefixed();
      if (key_.empty()) reader.Fail();  // Cassandra refuses it, and no range holds its token.
      partition_deletion_ = ReadDeletion(reader, header_->format);
    });
  }
  std::string_view key() const { return key_; }
  int64_t partition_deletion() const { return partition_deletion_; }

  // Reads the static row, which comes first if the header has static columns, or the next row or
  // marker, or the partition's end.
  bool ReadItem() {
    return Parse([this](ByteReader& reader) { ParseItem(reader); });
  }
  const Item& item() const { return item_; }

  // Records a fault that the caller found at this place. Always false.
  bool Fail(std::string_view what) {
    status_ = stream_.Malformed(what);
    return false;
  }

 private:
  // Runs `parse` on the window, and again on a wider one until it fits.
  template <typename Parser>
  bool Parse(Parser parse) {
    while (true) {
      ByteReader reader(stream_.window());
      wanted_ = 0;
      parse(reader);
      if (reader.ok()) [[likely]] {
        stream_.Consume(reader.position());
        return true;
      }
      if (!Widen()) return false;
    }
  }

  void ParseItem(ByteReader& reader) {
    item_.flags = reader.Byte();
    if (item_.is_end()) return;
    if ((item_.flags & (Item::kIsMarker | Item::kHasExtendedFlags)) == 0) [[likely]] {
      item_.kind = PrefixKind::kRow;
      if (!header_->clustering_sizes.empty()) {
        ReadClustering(reader, header_->clustering_sizes, item_.clustering);
      }
      ParseBody(reader);
    } else {
      reader = ParseRareItem(reader);
    }
  }

  void ParseBody(ByteReader& reader) {
    const uint64_t size = reader.VInt();
    if (reader.ok()) wanted_ = reader.position() + size;
    item_.body = reader.Bytes(size);
  }

  ByteReader ParseRareItem(ByteReader reader);
  bool Widen();

  const Header* header_;
  DataStream stream_;
  absl::Status status_;
  uint64_t wanted_ = 0;  // The size of the item being parsed, once known.
  std::string_view key_;
  int64_t partition_deletion_ = kNoTimestamp;
  Item item_;
};

}  // namespace saiplan::sstable
