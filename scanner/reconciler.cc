#include "scanner/reconciler.h"

#include <algorithm>
#include <limits>
#include <tuple>

#include "base/bytes.h"
#include "base/checkpoint.h"

namespace saiplan::scanner {
namespace {

using sstable::Cell;
using sstable::kNever;
using sstable::kNoTimestamp;
using sstable::Liveness;

// At equal timestamps a tombstone beats an expiring cell, which beats a lasting one. Then the later
// expiry wins, the shorter TTL, and at last the greater bytes.
auto TieRank(const Liveness& liveness, std::string_view value) {
  return std::tuple(liveness.expiry != kNever, liveness.is_tombstone(), liveness.expiry,
                    -int64_t{liveness.ttl}, value);
}

// In Cassandra 3, what is dead by now wins, then the greater signed bytes, then the later expiry.
[[gnu::noinline]] bool WinsOldTie(Cell cell, const Liveness& other, std::string_view other_value,
                                  int64_t now) {
  if (cell.liveness.IsLiveAt(now) != other.IsLiveAt(now)) return other.IsLiveAt(now);
  if (cell.value == other_value) return cell.liveness.expiry > other.expiry;
  const auto as_signed = [](char byte) { return static_cast<int8_t>(byte); };
  return std::ranges::lexicographical_compare(other_value, cell.value, {}, as_signed, as_signed);
}

// Which liveness of a primary key counts.
bool Supersedes(const Liveness& a, const Liveness& b) {
  return std::tuple(a.timestamp, a.is_tombstone(), a.expiry != kNever, a.expiry) >
         std::tuple(b.timestamp, b.is_tombstone(), b.expiry != kNever, b.expiry);
}

const cql::Type& PathType(const cql::Type& type) {
  static const cql::TypePtr kListPath = cql::NativeType(cql::Kind::kTimeuuid);
  static const cql::TypePtr kFieldPath = cql::NativeType(cql::Kind::kSmallint);
  if (type.kind == cql::Kind::kList) return *kListPath;
  return type.kind == cql::Kind::kUdt ? *kFieldPath : *type.elements[0];
}

// The fields of a user type have been checked.
void ListTimes(const cql::Type& type, std::span<const Cell> cells, std::vector<Liveness>& times) {
  const bool is_by_field = type.kind == cql::Kind::kUdt;
  times.assign(is_by_field ? type.elements.size() : cells.size(), Liveness());
  for (size_t index = 0; index < cells.size(); ++index) {
    times[is_by_field ? LoadBig<uint16_t>(cells[index].path.data()) : index] =
        cells[index].liveness;
  }
}

// Whether all of a column's cells are needed before its value is known.
bool IsGathered(const cql::Type& type) {
  return type.multi_cell || type.kind == cql::Kind::kCounter;
}

void AppendPart(std::string_view part, std::string& out) {
  AppendBig(static_cast<int32_t>(part.size()), out);
  out.append(part);
}

}  // namespace

Reconciler::Reconciler(const Table& table, cql::ColumnRole role, const std::vector<bool>& wanted,
                       std::span<const Cursor> cursors, Row& row)
    : cursors_(cursors),
      row_(row),
      row_liveness_(table.schema().row_liveness),
      breaks_ties_as_cassandra_3_(table.is_of_cassandra_3()),
      collections_(wanted.size()),
      wanted_(Select(table.schema(), role, wanted)),
      all_(Select(table.schema(), role, std::vector(wanted.size(), true))) {}

[[gnu::always_inline]] inline bool Reconciler::Beats(const Cell& cell, const Liveness& other,
                                                     std::string_view other_value) const {
  if (cell.liveness.timestamp != other.timestamp) [[likely]] {
    return cell.liveness.timestamp > other.timestamp;
  }
  if (breaks_ties_as_cassandra_3_) return WinsOldTie(cell, other, other_value, row_.now);
  return TieRank(cell.liveness, cell.value) > TieRank(other, other_value);
}

// Sorts the cells of several SSTables by path, and keeps the winner of each.
void Reconciler::MergeByPath(const cql::Type& path_type, std::vector<Cell>& cells) const {
  const auto before = [&](const Cell& a, const Cell& b) {
    return cql::CompareStored(path_type, a.path, b.path) < 0;
  };
  std::ranges::sort(cells, Checkpointed(before));
  size_t kept = 0;
  for (const Cell& cell : cells) {
    if (kept == 0 || before(cells[kept - 1], cell)) {
      cells[kept++] = cell;
    } else if (Beats(cell, cells[kept - 1].liveness, cells[kept - 1].value)) {
      cells[kept - 1] = cell;
    }
  }
  cells.resize(kept);
}

Reconciler::Columns Reconciler::Select(const cql::Schema& schema, cql::ColumnRole role,
                                       const std::vector<bool>& wanted) {
  Columns columns;
  for (size_t index = 0; index < schema.columns.size(); ++index) {
    const cql::Column& column = schema.columns[index];
    if (column.role != role || !wanted[index]) continue;
    columns.slots.push_back(&row_.slots[index]);
    if (!IsGathered(*column.type)) continue;
    columns.collections.push_back(static_cast<int>(index));
    auto& times = row_.cell_times[index];
    collections_[index] = {column.type.get(), &row_.slots[index], times ? &*times : nullptr};
  }
  const bool has_marker = schema.compact_storage && role == cql::ColumnRole::kRegular &&
                          columns.slots.empty() &&
                          schema.columns.back().role < cql::ColumnRole::kStatic;
  if (has_marker) columns.slots.push_back(&marker_);
  for (const Cursor& cursor : cursors_) {
    const sstable::Header& header = cursor.reader().header();
    auto& [targets, complete_after] = columns.targets.emplace_back();
    size_t filled = 0;
    for (const sstable::StoredColumn& stored :
         role == cql::ColumnRole::kStatic ? header.static_columns : header.regular_columns) {
      Target& target = targets.emplace_back();
      if (has_marker) target.slot = &marker_;
      const std::optional<int> index = schema.FindColumn(stored.name);
      if (!index || !wanted[*index]) continue;
      // It can differ so only if it was dropped, and added again.
      const cql::Column& column = schema.columns[*index];
      if (column.role != role || column.type->multi_cell != stored.multi_cell) continue;
      const auto drop = schema.drop_times.find(stored.name);
      target = {&row_.slots[*index], drop == schema.drop_times.end() ? kNoTimestamp : drop->second,
                IsGathered(*column.type) ? *index : -1};
      complete_after = std::max(complete_after, target.dropped_at);
      filled += column.type->kind == cql::Kind::kCounter ? 0 : 1;
    }
    if (filled != columns.slots.size()) complete_after = std::numeric_limits<int64_t>::max();
    while (!targets.empty() && targets.back().slot == nullptr) targets.pop_back();
  }
  return columns;
}

[[gnu::always_inline]] inline bool Reconciler::Collect(uint32_t source,
                                                       sstable::RowDecoder& decoder,
                                                       const Columns& columns, int64_t deletion) {
  const std::span<const Target> targets = columns.targets[source].columns;
  const int64_t now = row_.now;
  const auto on_cell = [&](size_t index, const Cell& cell) __attribute__((always_inline)) {
    const Target& target = targets[index];
    if (target.slot == nullptr ||
        cell.liveness.timestamp <= std::max(deletion, target.dropped_at)) {
      return;
    }
    Slot& slot = *target.slot;
    if (target.collection >= 0) [[unlikely]] {
      collections_[target.collection].cells.push_back(Cell(cell));
    } else if (Beats(cell, slot.liveness, slot.value)) {
      slot.value = cell.value;
      slot.liveness = cell.liveness;
      slot.is_live = cell.liveness.IsLiveAt(now);
    }
  };
  const auto on_deletion = [&](size_t index, int64_t timestamp) {
    const Target& target = targets[index];
    if (target.slot == nullptr) return;
    int64_t& latest = collections_[target.collection].deletion;
    latest = std::max(latest, timestamp);
  };
  return decoder.ForEachCell(targets.size(), on_cell, on_deletion) ||
         cursors_[source].reader().Fail("a row is malformed");
}

// False if a cell names a field that the type lacks.
[[gnu::noinline]] bool Reconciler::Freeze(Collection& collection, bool is_sorted) const {
  const cql::Type& type = *collection.type;
  std::vector<Cell>& cells = collection.cells;
  if (!is_sorted) MergeByPath(PathType(type), cells);
  std::erase_if(cells, [&](const Cell& cell) {
    return cell.liveness.timestamp <= collection.deletion || !cell.liveness.IsLiveAt(row_.now);
  });
  std::string& frozen = collection.frozen;
  frozen.clear();
  if (type.kind == cql::Kind::kUdt) {
    size_t field = 0;
    for (const Cell& cell : cells) {
      const size_t next = ByteReader(cell.path).Big<uint16_t>();
      if (cell.path.size() != 2 || next < field || next >= type.elements.size()) return false;
      for (; field < next; ++field) AppendBig(int32_t{-1}, frozen);
      AppendPart(cell.value, frozen);
      ++field;
    }
  } else {
    AppendBig(static_cast<int32_t>(cells.size()), frozen);
    for (const Cell& cell : cells) {
      if (type.kind != cql::Kind::kList) AppendPart(cell.path, frozen);
      if (type.kind != cql::Kind::kSet) AppendPart(cell.value, frozen);
    }
  }
  for (const Cell& cell : cells) {
    int64_t& latest = collection.slot->liveness.timestamp;
    latest = std::max(latest, cell.liveness.timestamp);
  }
  if (collection.times != nullptr) ListTimes(type, cells, *collection.times);
  collection.slot->value = frozen;
  collection.slot->is_live = !cells.empty();
  cells.clear();
  collection.deletion = kNoTimestamp;
  return true;
}

// A counter that was deleted stays so, however late it is changed again. False if it is malformed.
[[gnu::noinline]] bool Reconciler::Count(Collection& versions) {
  Slot& slot = *versions.slot;
  bool is_whole = true;
  std::optional<int64_t> only;  // Most have one version, and merging it would slow a scan by 8%.
  slot.is_live = !versions.cells.empty();
  for (const Cell& cell : versions.cells) {
    slot.liveness.timestamp = std::max(slot.liveness.timestamp, cell.liveness.timestamp);
    if (cell.liveness.is_tombstone()) {
      slot.is_live = false;
    } else if (versions.cells.size() == 1) {
      only = Counter::TotalOf(cell.value);
      is_whole = only.has_value();
    } else {
      is_whole &= counter_.Add(cell.value);
    }
  }
  versions.cells.clear();
  versions.frozen.clear();
  AppendBig(only ? *only : counter_.Total(), versions.frozen);
  slot.value = versions.frozen;
  return is_whole;
}

// The latest deletion of a row counts for nothing if it is shadowable, and the key is newer.
[[gnu::noinline]] int64_t Reconciler::DeletionOfView(std::span<const uint32_t> sources,
                                                     const Liveness& key) const {
  std::pair latest(kNoTimestamp, /*is_final=*/true);
  for (const uint32_t source : sources) {
    const Cursor& cursor = cursors_[source];
    const sstable::RowDecoder row(cursor.reader().header(), cursor.item());
    latest = std::max(latest, {row.deletion(), !cursor.item().has_shadowable_deletion()});
  }
  return latest.second || key.timestamp <= latest.first ? latest.first : kNoTimestamp;
}

// Most rows have one version, which an INSERT wrote and nothing hides.
inline bool Reconciler::TakeInserted(uint32_t source, int64_t deletion) {
  const Cursor& cursor = cursors_[source];
  const sstable::RowDecoder decoder(cursor.reader().header(), cursor.item());
  const Targets& own = wanted_.targets[source];
  const std::span<const Target> targets = own.columns;
  const Liveness key = decoder.liveness();
  return key.timestamp > std::max({deletion, decoder.deletion(), own.complete_after}) &&
         key.IsLiveAt(row_.now) &&
         decoder.ForEachInsertedValue(targets.size(), [&](size_t index, std::string_view value) {
           Slot* const slot = targets[index].slot;
           if (slot == nullptr) return;
           slot->value = value;
           slot->liveness = key;
           slot->is_live = true;
         });
}

[[gnu::flatten]] Reconciler::Outcome Reconciler::Merge(std::span<const uint32_t> sources,
                                                       int64_t deletion) {
  if (sources.size() == 1 && TakeInserted(sources.front(), deletion)) return Outcome::kLive;
  return Reconcile(sources, deletion);
}

[[gnu::flatten, gnu::noinline]] Reconciler::Outcome Reconciler::Reconcile(
    std::span<const uint32_t> sources, int64_t deletion) {
  const auto decoder_of = [&](uint32_t source) __attribute__((always_inline)) {
    return sstable::RowDecoder(cursors_[source].reader().header(), cursors_[source].item());
  };
  sstable::RowDecoder decoder = decoder_of(sources.front());
  Liveness key = decoder.liveness();
  int64_t own_deletion = decoder.deletion();
  uint8_t flags = cursors_[sources.front()].item().flags;
  for (const uint32_t source : sources.subspan(1)) {
    const sstable::RowDecoder other = decoder_of(source);
    if (Supersedes(other.liveness(), key)) key = other.liveness();
    own_deletion = std::max(own_deletion, other.deletion());
    flags |= cursors_[source].item().flags;
  }
  if (own_deletion != kNoTimestamp && (flags & sstable::Item::kHasExtendedFlags) != 0)
      [[unlikely]] {
    own_deletion = DeletionOfView(sources, key);
  }
  deletion = std::max(deletion, own_deletion);
  const bool is_key_live = key.timestamp > deletion && key.IsLiveAt(row_.now);
  if (!is_key_live && row_liveness_ == cql::RowLiveness::kByKey) return Outcome::kDead;
  const Columns& columns = is_key_live ? wanted_ : all_;
  for (Slot* slot : columns.slots) {
    slot->liveness.timestamp = kNoTimestamp;
    slot->is_live = false;
  }
  if (!Collect(sources.front(), decoder, columns, deletion)) return Outcome::kMalformed;
  for (const uint32_t source : sources.subspan(1)) {
    sstable::RowDecoder other = decoder_of(source);
    if (!Collect(source, other, columns, deletion)) return Outcome::kMalformed;
  }
  for (const int index : columns.collections) {
    Collection& gathered = collections_[index];
    const bool is_counter = gathered.type->kind == cql::Kind::kCounter;
    if (is_counter ? Count(gathered) : Freeze(gathered, sources.size() == 1)) continue;
    cursors_[sources.front()].reader().Fail(
        is_counter ? "a counter is malformed" : "a row has a field that the schema's type lacks");
    return Outcome::kMalformed;
  }
  if (is_key_live) return Outcome::kLive;
  if (std::ranges::none_of(columns.slots, &Slot::is_live)) return Outcome::kDead;
  return row_liveness_ == cql::RowLiveness::kUnknown ? Outcome::kUndecided : Outcome::kLive;
}

}  // namespace saiplan::scanner
