#include "sstable_data/column_walker.h"

#include <algorithm>
#include <string>
#include <vector>

#include "cql/token.h"
#include "cql/value.h"

namespace saiplan::sstable {
namespace {

// Takes one column from the rows that a reader comes to.
class ColumnPicker {
 public:
  ColumnPicker(PartitionReader& reader, const cql::Schema& schema, int column,
               bool reads_whole_rows)
      : reader_(reader),
        schema_(schema),
        column_(schema.columns[column]),
        reads_whole_rows_(reads_whole_rows) {
    row_.item = &reader.item();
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

  bool StartPartition(uint64_t number) {
    row_.partition = number;
    row_.token = cql::TokenOf(reader_.key());
    if (column_.role != cql::ColumnRole::kPartitionKey) return true;
    if (!cql::SplitPartitionKey(reader_.key(), schema_.partition_key_size, key_parts_)) {
      return reader_.Fail("a partition key does not fit the schema");
    }
    key_value_ = key_parts_[column_.position];
    return true;
  }

  // Null if the row is malformed.
  const ColumnRow* ReadRow() {
    const Item& item = reader_.item();
    const Layout& layout = item.is_static() ? static_ : regular_;
    RowDecoder decoder(reader_.header(), item);
    row_.has_deletion = decoder.deletion() != kNoTimestamp;
    cells_.clear();
    const bool is_key = column_.role <= cql::ColumnRole::kClustering;
    Liveness longest = decoder.liveness();
    bool was_live = longest.timestamp != kNoTimestamp;
    int64_t last_expiry = was_live ? longest.expiry : 0;
    const auto on_cell = [&](size_t index, const Cell& cell) {
      if (cell.liveness.is_tombstone()) return;
      last_expiry = std::max(last_expiry, cell.liveness.expiry);
      if (cell.liveness.timestamp <= layout.dropped_at[index]) return;
      if (!is_key && index + 1 == layout.wanted) cells_.push_back(cell);
      if (!was_live || cell.liveness.expiry > longest.expiry) longest = cell.liveness;
      was_live = true;
    };
    const size_t limit = is_key || reads_whole_rows_ ? layout.dropped_at.size() : layout.wanted;
    if (!decoder.ForEachCell(limit, on_cell, [](size_t, int64_t) {})) return nullptr;
    if (reads_whole_rows_) row_.last_expiry = last_expiry;
    if (was_live && column_.role == cql::ColumnRole::kPartitionKey) {
      cells_.push_back({longest, {}, key_value_});
    } else if (was_live && is_key && !item.is_static()) {
      if (const cql::Value value = item.clustering[column_.position]) {
        cells_.push_back({longest, {}, *value});
      }
    }
    row_.cells = cells_;
    return &row_;
  }

 private:
  struct Layout {
    std::vector<int64_t> dropped_at;
    size_t wanted = 0;  // The column's place in the header, plus one.
  };

  PartitionReader& reader_;
  const cql::Schema& schema_;
  const cql::Column& column_;
  const bool reads_whole_rows_;
  Layout static_;
  Layout regular_;
  ColumnRow row_;
  std::vector<Cell> cells_;
  std::vector<std::string_view> key_parts_;
  std::string key_value_;
};

}  // namespace

absl::Status WalkColumns(PartitionReader& reader, const cql::Schema& schema, const Walk& walk,
                         absl::FunctionRef<void(size_t, const ColumnRow&)> visit) {
  std::vector<ColumnPicker> pickers;
  pickers.reserve(walk.columns.size());
  for (const int column : walk.columns)
    pickers.emplace_back(reader, schema, column, walk.reads_whole_rows);
  for (uint64_t partition = 0; !reader.stream().at_limit(); ++partition) {
    if (!reader.ReadPartitionHeader()) return reader.status();
    for (ColumnPicker& picker : pickers) {
      if (!picker.StartPartition(partition)) return reader.status();
    }
    while (true) {
      if (!reader.ReadItem()) return reader.status();
      if (reader.item().is_end()) break;
      if (reader.item().is_marker()) continue;
      for (size_t place = 0; place < pickers.size(); ++place) {
        const ColumnRow* row = pickers[place].ReadRow();
        if (row == nullptr) return reader.stream().Malformed("a row is malformed");
        visit(place, *row);
      }
      if (reader.stream().position() > walk.enough) return absl::OkStatus();
    }
  }
  return absl::OkStatus();
}

}  // namespace saiplan::sstable
