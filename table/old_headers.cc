#include "table/old_headers.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "sstable_data/row_decoder.h"

namespace saiplan {
namespace {

using sstable::Header;
using sstable::Item;
using sstable::StoredColumn;

// The verdict of a pass over Data.db.
struct Finding {
  std::string bytes;

  size_t memory() const { return bytes.size(); }
  std::string Serialize() const { return bytes; }
  static std::optional<Finding> Parse(std::string_view bytes) {
    return Finding{std::string(bytes)};
  }
};

// Calls `visit` for each partition's header, with null, and then for each of its items, until that
// gives false.
absl::Status WalkItems(sstable::PartitionReader& reader,
                       absl::FunctionRef<bool(const Item*)> visit) {
  while (!reader.stream().at_limit()) {
    if (!reader.ReadPartitionHeader()) return reader.status();
    if (!visit(nullptr)) break;
    while (true) {
      if (!reader.ReadItem()) return reader.status();
      if (reader.item().is_end()) break;
      if (!visit(&reader.item())) return absl::OkStatus();
    }
  }
  return absl::OkStatus();
}

std::vector<StoredColumn>& ColumnsOf(Header& header, bool is_static) {
  return is_static ? header.static_columns : header.regular_columns;
}

void FreezeFirst(size_t count, std::vector<StoredColumn>& columns) {
  for (StoredColumn& column : std::span(columns).first(count)) column.multi_cell = false;
}

// A header lists the columns of one cell by name, and then the others by name. Gives each count of
// the former that agrees with that and with the schema.
std::vector<size_t> PossibleSimpleCounts(const std::vector<StoredColumn>& columns,
                                         const cql::Schema& schema) {
  size_t least = 0;
  size_t most = columns.size();
  for (size_t index = 0; index < columns.size(); ++index) {
    const StoredColumn& stored = columns[index];
    bool multi_cell = stored.multi_cell;
    if (multi_cell && stored.type->kind == cql::Kind::kUdt) {
      const std::optional<int> declared = schema.FindColumn(stored.name);
      if (!declared || schema.drop_times.contains(stored.name) || !schema.undefined_base.empty())
        continue;
      multi_cell = schema.columns[*declared].type->multi_cell;
    }
    if (multi_cell) most = std::min(most, index);
    if (!multi_cell) least = index + 1;
  }
  std::vector<size_t> counts;
  for (size_t count = least; count <= most; ++count) counts.push_back(count);
  return counts;
}

// Reads rows until they decode under just one of `counts`. If none tells, none has such a column.
absl::StatusOr<size_t> CountByRows(const View& view, const SSTable& sstable, bool is_static,
                                   std::span<const size_t> counts) {
  std::vector<std::pair<size_t, Header>> guesses;
  for (const size_t count : counts) {
    FreezeFirst(count, ColumnsOf(guesses.emplace_back(count, sstable.header()).second, is_static));
  }
  const size_t width = ColumnsOf(guesses.front().second, is_static).size();
  const auto reader = sstable.ReadAll(view);
  RETURN_IF_ERROR(WalkItems(*reader, [&](const Item* item) {
    if (item == nullptr || item->is_marker() || item->is_static() != is_static) return true;
    std::erase_if(guesses, [&](const auto& guess) {
      return !sstable::RowDecoder(guess.second, *item)
                  .ForEachCell(width, [](size_t, const sstable::Cell&) {}, [](size_t, int64_t) {});
    });
    return guesses.size() > 1;
  }));
  if (guesses.empty()) return reader->stream().Malformed("a row is malformed");
  return guesses.back().first;
}

absl::Status SettleUserTypes(const View& view, const cql::Schema& schema, SSTable& sstable) {
  Header header = sstable.header();
  for (const bool is_static : {true, false}) {
    std::vector<size_t> counts = PossibleSimpleCounts(ColumnsOf(header, is_static), schema);
    if (counts.empty()) continue;  // The schema does not fit, and its own check says how.
    if (counts.size() > 1) {
      const auto find = [&](const View& maker) -> absl::StatusOr<Finding> {
        ASSIGN_OR_RETURN(const size_t count, CountByRows(maker, sstable, is_static, counts));
        return Finding{BigBytes<uint64_t>(count)};
      };
      const std::string key = absl::StrCat("frozen", is_static, "-", counts.front(), "-",
                                           counts.back(), sstable.metadata_key());
      ASSIGN_OR_RETURN(const auto found, view.Derive<Finding>(key, find));
      counts = {std::min<size_t>(ByteReader(found->bytes).Big<uint64_t>(), counts.back())};
    }
    FreezeFirst(counts.front(), ColumnsOf(header, is_static));
  }
  sstable.set_header(std::move(header));
  return absl::OkStatus();
}

// A changed bound leaves out what attained it, and a changed base moves every time past a bound.
class BoundsCheck {
 public:
  explicit BoundsCheck(const SSTable& sstable)
      : header_(sstable.header()), statistics_(sstable.statistics()) {}

  bool holds() const { return holds_; }

  void AddTimestamp(int64_t timestamp) {
    holds_ &= timestamp == sstable::kNoTimestamp ||
              (timestamp >= statistics_.min_timestamp && timestamp <= statistics_.max_timestamp);
  }

  void Add(const Item& item) {
    if (item.is_marker()) return AddTimestamp(item.open_deletion);
    if (!item.clustering.empty()) AddClustering(item.clustering.front().value_or(""));
    sstable::RowDecoder row(header_, item);
    AddTimestamp(row.deletion());
    Add(row.liveness());
    const size_t width =
        (item.is_static() ? header_.static_columns : header_.regular_columns).size();
    const bool is_whole = row.ForEachCell(
        width, [&](size_t, const sstable::Cell& cell) { Add(cell.liveness); },
        [](size_t, int64_t) {});
    holds_ &= is_whole;
  }

 private:
  void Add(const sstable::Liveness& liveness) {
    AddTimestamp(liveness.timestamp);
    // A time past 2038 was stored as a negative one, which the bounds then are too.
    if (liveness.ttl == 0 || liveness.expiry > INT32_MAX) return;
    holds_ &=
        (liveness.expiry >= statistics_.first_expiry || statistics_.first_expiry > INT32_MAX) &&
        liveness.expiry <= statistics_.last_expiry && statistics_.has_ttl;
  }

  void AddClustering(std::string_view value) {
    const cql::MarshalType& type = header_.clustering_types.front();
    const auto is_beyond = [&](const std::optional<std::string>& bound, int side) {
      if (!bound || bound->empty() || value.empty()) return false;
      const int order = cql::CompareStored(*type.type, value, *bound);
      return order != 0 && (order > 0) == ((side > 0) != type.reversed);
    };
    // Such columns never prune, and we may not know their order.
    if (type.type->IsNested() || type.type->HoldsLegacy()) return;
    holds_ &=
        !is_beyond(statistics_.first_clustering, -1) && !is_beyond(statistics_.last_clustering, 1);
  }

  const Header& header_;
  const sstable::Statistics& statistics_;
  bool holds_ = true;
};

absl::StatusOr<Finding> CheckBounds(const View& view, const SSTable& sstable, uint64_t bytes) {
  BoundsCheck check(sstable);
  const auto reader = sstable.ReadAll(view);
  RETURN_IF_ERROR(WalkItems(*reader, [&](const Item* item) {
    item == nullptr ? check.AddTimestamp(reader->partition_deletion()) : check.Add(*item);
    return check.holds() && reader->stream().position() < bytes;
  }));
  if (check.holds()) return Finding();
  return Damaged(sstable.files().Find("Statistics.db")->location(),
                 " does not agree with Data.db before uncompressed offset ",
                 reader->stream().position());
}

}  // namespace

absl::Status SettleOldHeader(const View& view, const cql::Schema& schema, uint64_t checked_bytes,
                             SSTable& sstable) {
  const sstable::Format& format = sstable.files().format();
  if (!format.marks_frozen_user_types) RETURN_IF_ERROR(SettleUserTypes(view, schema, sstable));
  if (format.has_statistics_checksums || checked_bytes == 0) return absl::OkStatus();
  const auto check = [&](const View& maker) { return CheckBounds(maker, sstable, checked_bytes); };
  return view.Derive<Finding>(absl::StrCat("bounds", checked_bytes, sstable.metadata_key()), check)
      .status();
}

}  // namespace saiplan
