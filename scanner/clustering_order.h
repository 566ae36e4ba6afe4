#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/bytes.h"
#include "cql/scalar.h"
#include "cql/schema.h"
#include "cql/value.h"
#include "sstable_data/partition_reader.h"

namespace saiplan::scanner {

// The order of rows and range tombstone markers within a partition.
class ClusteringOrder {
 public:
  explicit ClusteringOrder(const cql::Schema& schema)
      : columns_(
            std::span(schema.columns).subspan(schema.partition_key_size, schema.clustering_size)) {}

  // Compares the values that both prefixes have.
  int ComparePrefixes(std::span<const cql::Value> a, std::span<const cql::Value> b) const {
    for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
      const cql::Value& left = a[i];
      const cql::Value& right = b[i];
      if (left == right) continue;
      if (!left || !right) return left ? 1 : -1;
      const int order = cql::CompareStored(*columns_[i].type, *left, *right);
      if (order != 0) return (order < 0) == columns_[i].descending ? 1 : -1;
    }
    return 0;
  }

  int Compare(const sstable::Item& a, const sstable::Item& b) const {
    if (const int order = ComparePrefixes(a.clustering, b.clustering); order != 0) return order;
    if (a.clustering.size() < b.clustering.size()) return SideOf(a.kind);
    if (a.clustering.size() > b.clustering.size()) return -SideOf(b.kind);
    return SideOf(a.kind) - SideOf(b.kind);
  }

  // A number below 2^64 - 1 that never falls as items ascend, and mostly tells them apart.
  uint64_t Abbreviate(const sstable::Item& item) const {
    constexpr uint64_t kLast = ~uint64_t{1};
    if (item.clustering.empty()) return SideOf(item.kind) > 0 ? kLast : 0;
    const cql::Value& first = item.clustering.front();
    if (!first) return 0;
    const uint64_t ascending = AbbreviateValue(*columns_[0].type, *first);
    return std::min(columns_[0].descending ? ~ascending : ascending, kLast);
  }

 private:
  static uint64_t AbbreviateValue(const cql::Type& type, std::string_view value) {
    using enum cql::Kind;
    constexpr uint64_t kSign = uint64_t{1} << 63;
    if (value.empty() || type.legacy != cql::Legacy::kNone) return 0;
    uint64_t start = 0;
    if (value.size() >= 8) {
      start = LoadBig<uint64_t>(value.data());
    } else if (value.size() == 4) {
      start = uint64_t{LoadBig<uint32_t>(value.data())} << 32;
    } else {
      start = ByteReader(value).BigSized(value.size()) << (64 - 8 * value.size());
    }
    switch (type.kind) {
      case kTinyint:
      case kSmallint:
      case kInt:
      case kBigint:
      case kTimestamp:
        return start ^ kSign;
      case kAscii:
      case kText:
      case kBlob:
      case kDate:
      case kTime:
        return start;
      case kUuid:
      case kTimeuuid:
        return value.size() == 16 ? cql::UuidSortKey(type.kind, value).first : 0;
      default:
        return 0;
    }
  }

  std::span<const cql::Column> columns_;
};

}  // namespace saiplan::scanner
