#include "sstable_data/column_walker.h"

#include <algorithm>
#include <string>
#include <vector>

#include "cql/token.h"
#include "cql/value.h"

namespace saiplan::sstable {
namespace {

class Walker {
 public:
  Walker(PartitionReader& reader, const cql::Schema& schema, int column)
      : reader_(reader), schema_(schema), column_(schema.columns[column]) {
    for (const bool is_static : {false, true}) {
      const Header& header = reader.header();
      const auto& stored = is_static ? header.static_columns : header.regular_columns;
      Layout& layout = is_static ? static_ : regular_;
      for (const StoredColumn& candidate : stored) {
        const auto drop = schema.drop_times.find(candidate.name);
        layout.dropped_at.push_back(drop == schema.drop_times.end() ? kNoTimestamp : drop->second);
        if (candidate.name == column_.name) layout.wanted = layout.dropped_at.size();
      }
    }
  }

  absl::Status Run(absl::FunctionRef<void(const ColumnRow&)> visit, uint64_t enough) {
    row_.item = &reader_.item();
    for (; !reader_.stream().at_limit(); ++row_.partition) {
      if (!reader_.ReadPartitionHeader() || !StartPartition()) return reader_.status();
      while (true) {
        if (!reader_.ReadItem()) return reader_.status();
        if (reader_.item().is_end()) break;
        if (reader_.item().is_marker()) continue;
        if (!ReadRow()) return reader_.stream().Malformed("a row is malformed");
        row_.cells = cells_;
        visit(row_);
        if (reader_.stream().position() > enough) return absl::OkStatus();
      }
    }
    return absl::OkStatus();
  }

 private:
  struct Layout {
    std::vector<int64_t> dropped_at;
    size_t wanted = 0;  // The column's place in the header, plus one.
  };

  bool StartPartition() {
    row_.token = cql::TokenOf(reader_.key());
    if (column_.role != cql::ColumnRole::kPartitionKey) return true;
    if (!cql::SplitPartitionKey(reader_.key(), schema_.partition_key_size, key_parts_)) {
      return reader_.Fail("a partition key does not fit the schema");
    }
    key_value_ = key_parts_[column_.position];
    return true;
  }

  bool ReadRow() {
    const Item& item = reader_.item();
    const Layout& layout = item.is_static() ? static_ : regular_;
    RowDecoder decoder(reader_.header(), item);
    row_.has_deletion = decoder.deletion() != kNoTimestamp;
    cells_.clear();
    const bool is_key = column_.role <= cql::ColumnRole::kClustering;
    Liveness longest = decoder.liveness();
    bool was_live = longest.timestamp != kNoTimestamp;
    const auto on_cell = [&](size_t index, const Cell& cell) {
      if (cell.liveness.is_tombstone() || cell.liveness.timestamp <= layout.dropped_at[index])
        return;
      if (!is_key && index + 1 == layout.wanted) cells_.push_back(cell);
      if (!was_live || cell.liveness.expiry > longest.expiry) longest = cell.liveness;
      was_live = true;
    };
    const size_t limit = is_key ? layout.dropped_at.size() : layout.wanted;
    if (!decoder.ForEachCell(limit, on_cell, [](size_t, int64_t) {})) return false;
    if (!is_key || !was_live) return true;
    if (column_.role == cql::ColumnRole::kPartitionKey) {
      cells_.push_back({longest, {}, key_value_});
    } else if (!item.is_static()) {
      if (const cql::Value value = item.clustering[column_.position]) {
        cells_.push_back({longest, {}, *value});
      }
    }
    return true;
  }

  PartitionReader& reader_;
  const cql::Schema& schema_;
  const cql::Column& column_;
  Layout static_;
  Layout regular_;
  ColumnRow row_;
  std::vector<Cell> cells_;
  std::vector<std::string_view> key_parts_;
  std::string key_value_;
};

}  // namespace

absl::Status WalkColumn(PartitionReader& reader, const cql::Schema& schema, int column,
                        absl::FunctionRef<void(const ColumnRow&)> visit, uint64_t enough) {
  return Walker(reader, schema, column).Run(visit, enough);
}

}  // namespace saiplan::sstable
