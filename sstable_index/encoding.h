#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "cql/comparable.h"
#include "cql/value.h"
#include "sstable_index/files.h"

// Encodings that Data.db, the primary indexes and Statistics.db share.
namespace saiplan::sstable {

// The timestamp of no write and of no deletion.
inline constexpr int64_t kNoTimestamp = std::numeric_limits<int64_t>::min();
// The expiry of a cell that is neither deleted nor has a TTL.
inline constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

// A view marks the key of a row that has left it with this TTL. Such a key is never live.
inline constexpr uint32_t kWithdrawnTtl = std::numeric_limits<int32_t>::max();

struct ByteRange {
  uint64_t start = 0;
  uint64_t end = 0;  // Exclusive.

  uint64_t size() const { return end - start; }
  bool operator==(const ByteRange&) const = default;
};

// Reads a deletion time in its fixed form, and gives its timestamp.
inline int64_t ReadDeletion(ByteReader& reader, const Format& format) {
  if (!format.has_unsigned_times) {
    reader.Skip(4);
    return reader.Big<int64_t>();
  }
  if (reader.rest().starts_with('\x80')) {
    reader.Skip(1);
    return kNoTimestamp;
  }
  const auto timestamp = reader.Big<int64_t>();
  reader.Skip(4);
  return timestamp;
}

inline std::string_view ReadValue(ByteReader& reader, int stored_size) {
  return reader.Bytes(stored_size >= 0 ? stored_size : reader.VInt());
}

// Reads one value for each of `sizes`, the columns' Type::StoredSize().
inline void ReadClustering(ByteReader& reader, std::span<const int> sizes,
                           std::vector<cql::Value>& values) {
  values.resize(sizes.size());
  uint64_t flags = 0;  // Two bits a value: empty, null.
  for (size_t i = 0; i < sizes.size(); ++i, flags >>= 2) {
    if (i % 32 == 0) flags = reader.VInt();
    if ((flags & 2) != 0) {
      values[i] = std::nullopt;
    } else {
      values[i] = (flags & 1) != 0 ? std::string_view() : ReadValue(reader, sizes[i]);
    }
  }
}

// The kinds of clustering prefix, by their stored ordinals.
enum class PrefixKind : uint8_t {
  kExclusiveEnd,
  kInclusiveStart,
  kExclusiveEndInclusiveStart,
  kStatic,
  kRow,
  kInclusiveEndExclusiveStart,
  kInclusiveEnd,
  kExclusiveStart,
};

// -1 if a prefix sorts before the rows that start with it, 1 if after, and 0 for a row.
inline int SideOf(PrefixKind kind) {
  if (kind == PrefixKind::kRow) return 0;
  return kind < PrefixKind::kRow ? -1 : 1;
}

// Reads a prefix that starts with its kind: a row's clustering, or a bound.
inline PrefixKind ReadPrefix(ByteReader& reader, std::span<const int> sizes,
                             std::vector<cql::Value>& values) {
  const auto kind = static_cast<PrefixKind>(reader.Byte());
  const size_t count = kind == PrefixKind::kRow ? sizes.size() : reader.Big<uint16_t>();
  if (kind > PrefixKind::kExclusiveStart || kind == PrefixKind::kStatic || count > sizes.size()) {
    reader.Fail();
  } else {
    ReadClustering(reader, sizes.first(count), values);
  }
  return kind;
}

// Replaces `out` with the prefix's byte-comparable form.
inline void ToComparable(std::span<const cql::MarshalType> types,
                         std::span<const cql::Value> values, PrefixKind kind, std::string& out) {
  uint8_t terminator = SideOf(kind) < 0 ? cql::kBeforePrefix : cql::kAfterPrefix;
  if (kind == PrefixKind::kRow) terminator = cql::kExactClustering;
  if (kind == PrefixKind::kStatic) terminator = cql::kStaticClustering;
  out.clear();
  cql::AppendComparableClustering(types, values, terminator, out);
}

}  // namespace saiplan::sstable
