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
bool Beats(const Cell& cell, const Liveness& other, std::string_view other_value) {
  if (cell.liveness.timestamp != other.timestamp) [[likely]] {
    return cell.liveness.timestamp > other.timestamp;
  }
  const auto rank = [](const Liveness& liveness, std::string_view value) {
    return std::tuple(liveness.expiry != kNever, liveness.is_tombstone(), liveness.expiry,
                      -int64_t{liveness.ttl}, value);
  };
  return rank(cell.liveness, cell.value) > rank(other, other_value);
}

// The same for the liveness of a primary key.
bool Supersedes(const Liveness& a, const Liveness& b) {
  return std::tuple(a.timestamp, a.expiry != kNever, a.expiry) >
         std::tuple(b.timestamp, b.expiry != kNever, b.expiry);
}

const cql::Type& PathType(const cql::Type& type) {
  static const cql::TypePtr kListPath = cql::NativeType(cql::Kind::kTimeuuid);
  static const cql::TypePtr kFieldPath = cql::NativeType(cql::Kind::kSmallint);
  if (type.kind == cql::Kind::kList) return *kListPath;
  return type.kind == cql::Kind::kUdt ? *kFieldPath : *type.elements[0];
}

// Sorts the cells of several SSTables by path, and keeps the winner of each.
void MergeByPath(const cql::Type& path_type, std::vector<Cell>& cells) {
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

void AppendPart(std::string_view part, std::string& out) {
  AppendBig(static_cast<int32_t>(part.size()), out);
  out.append(part);
}

}  // namespace

Reconciler::Reconciler(const cql::Schema& schema, cql::ColumnRole role,
                       const std::vector<bool>& wanted, std::span<const Cursor> cursors, Row& row)
    : cursors_(cursors),
      row_(row),
      collections_(schema.columns.size()),
      wanted_(Select(schema, role, wanted)),
      all_(Select(schema, role, std::vector(wanted.size(), true))) {}

Reconciler::Columns Reconciler::Select(const cql::Schema& schema, cql::ColumnRole role,
                                       const std::vector<bool>& wanted) {
  Columns columns;
  for (size_t index = 0; index < schema.columns.size(); ++index) {
    const cql::Column& column = schema.columns[index];
    if (column.role != role || !wanted[index]) continue;
    columns.slots.push_back(&row_.slots[index]);
    if (!column.type->multi_cell) continue;
    columns.collections.push_back(static_cast<int>(index));
    collections_[index] = {column.type.get(), &row_.slots[index]};
  }
  for (const Cursor& cursor : cursors_) {
    const sstable::Header& header = cursor.reader().header();
    auto& [targets, complete_after] = columns.targets.emplace_back();
    size_t filled = 0;
    for (const sstable::StoredColumn& stored :
         role == cql::ColumnRole::kStatic ? header.static_columns : header.regular_columns) {
      Target& target = targets.emplace_back();
      const std::optional<int> index = schema.FindColumn(stored.name);
      if (!index || !wanted[*index]) continue;
      // It can differ so only if it was dropped, and added again.
      const cql::Column& column = schema.columns[*index];
      if (column.role != role || column.type->multi_cell != stored.multi_cell) continue;
      const auto drop = schema.drop_times.find(stored.name);
      target = {&row_.slots[*index], drop == schema.drop_times.end() ? kNoTimestamp : drop->second,
                stored.multi_cell ? *index : -1};
      complete_after = std::max(complete_after, target.dropped_at);
      ++filled;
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
  collection.slot->value = frozen;
  collection.slot->is_live = !cells.empty();
  cells.clear();
  collection.deletion = kNoTimestamp;
  return true;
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
  deletion = std::max(deletion, decoder.deletion());
  for (const uint32_t source : sources.subspan(1)) {
    const sstable::RowDecoder other = decoder_of(source);
    if (Supersedes(other.liveness(), key)) key = other.liveness();
    deletion = std::max(deletion, other.deletion());
  }
  const bool is_key_live = key.timestamp > deletion && key.IsLiveAt(row_.now);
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
    if (!Freeze(collections_[index], sources.size() == 1)) {
      cursors_[sources.front()].reader().Fail("a row has a field that the schema's type lacks");
      return Outcome::kMalformed;
    }
  }
  return is_key_live || std::ranges::any_of(columns.slots, &Slot::is_live) ? Outcome::kLive
                                                                           : Outcome::kDead;
}

}  // namespace saiplan::scanner
