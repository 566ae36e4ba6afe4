#include "sstable_data/partition_reader.h"

#include <algorithm>

namespace saiplan::sstable {
namespace {

// Cassandra holds a row in one Java array.
constexpr uint64_t kMaxRowBytes = uint64_t{1} << 31;
// Each clustering value is at most 64 KiB.
constexpr uint64_t kMaxPrefixBytes = uint64_t{4} << 20;

// A marker holds the deletion that it closes, the one that it opens, or both.
int64_t ReadOpenDeletion(ByteReader& body, PrefixKind kind, const Header& header) {
  body.VInt();  // The size of the item before.
  if (kind == PrefixKind::kExclusiveEnd || kind == PrefixKind::kInclusiveEnd) return kNoTimestamp;
  if (kind != PrefixKind::kInclusiveStart && kind != PrefixKind::kExclusiveStart) {
    body.VInt();
    body.VInt();
  }
  return static_cast<int64_t>(body.VInt() + header.base_timestamp);
}

}  // namespace

ByteReader PartitionReader::ParseRareItem(ByteReader reader) {
  item_.extended_flags = (item_.flags & Item::kHasExtendedFlags) != 0 ? reader.Byte() : 0;
  if (item_.is_marker()) {
    item_.kind = ReadPrefix(reader, header_->clustering_sizes, item_.clustering);
    ParseBody(reader);
    ByteReader body(item_.body);
    item_.open_deletion = ReadOpenDeletion(body, item_.kind, *header_);
    if (!body.ok() || item_.kind == PrefixKind::kRow) reader.Fail();
    return reader;
  }
  if ((item_.extended_flags & Item::kIsStatic) != 0) {
    item_.kind = PrefixKind::kStatic;
    item_.clustering.clear();
  } else {
    item_.kind = PrefixKind::kRow;
    ReadClustering(reader, header_->clustering_sizes, item_.clustering);
  }
  ParseBody(reader);
  return reader;
}

bool PartitionReader::Widen() {
  const uint64_t held = stream_.window().size();
  if (wanted_ == 0 ? held > kMaxPrefixBytes : wanted_ <= held || wanted_ > kMaxRowBytes) {
    return Fail("a row is malformed");
  }
  status_ = stream_.Require(std::max(wanted_, held + 1));
  return status_.ok();
}

}  // namespace saiplan::sstable
