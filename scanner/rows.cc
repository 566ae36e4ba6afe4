#include "scanner/rows.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "cql/format.h"

namespace saiplan::scanner {
namespace {

using Outcome = Reconciler::Outcome;

std::vector<Cursor> OpenCursors(const Context& context, const Table& table,
                                const planner::Split& split) {
  std::vector<Cursor> cursors;
  cursors.reserve(split.sstables.size());
  for (const planner::SSTableRanges& planned : split.sstables) {
    cursors.emplace_back(context, table.sstable(planned.sstable), planned, split.sstables.size());
  }
  return cursors;
}

Row BlankRow(size_t columns, std::span<const int> timed, absl::Time reference_time) {
  Row row{.slots = std::vector<Slot>(columns), .now = absl::ToUnixSeconds(reference_time)};
  row.cell_times.resize(columns);
  for (const int column : timed) row.cell_times[column].emplace();
  return row;
}

// No key has the least token, which leaves room for kOut.
uint64_t RankOf(const Cursor& cursor) {
  if (cursor.is_done()) return Tournament::kOut;
  return static_cast<uint64_t>(cursor.token()) + std::numeric_limits<int64_t>::max();
}

}  // namespace

absl::Status CheckReadable(const cql::Schema& schema, const std::vector<bool>& wanted) {
  for (size_t index = 0; const cql::Column& column : schema.columns) {
    const cql::Type& type = *column.type;
    const bool has_sorted_cells = wanted[index++] && type.multi_cell &&
                                  (type.kind == cql::Kind::kSet || type.kind == cql::Kind::kMap);
    if (!has_sorted_cells && column.role != cql::ColumnRole::kClustering) continue;
    const cql::Type* custom = (has_sorted_cells ? *type.elements[0] : type).FindCustom();
    if (custom == nullptr) continue;
    return absl::UnimplementedError(
        absl::StrCat("column ", cql::QuoteIdentifier(column.name), " is sorted by the custom type ",
                     custom->name, ", whose order saiplan does not know, so it cannot merge ",
                     has_sorted_cells ? "its cells; name the other columns" : "the table's rows"));
  }
  return absl::OkStatus();
}

Rows::Rows(const Context& context, const Table& table, const planner::Split& split,
           absl::Time reference_time, const std::vector<bool>& wanted, std::span<const int> timed)
    : schema_(table.schema()),
      order_(schema_),
      token_ranges_(split.token_ranges),
      cursors_(OpenCursors(context, table, split)),
      row_(BlankRow(wanted.size(), timed, reference_time)),
      statics_(table, cql::ColumnRole::kStatic, wanted, cursors_, row_),
      regulars_(table, cql::ColumnRole::kRegular, wanted, cursors_, row_),
      lists_(3 * cursors_.size()),
      members_(std::span(lists_).first(cursors_.size())),
      winners_(std::span(lists_).subspan(cursors_.size(), 0)),
      sources_(std::span(lists_).subspan(2 * cursors_.size(), 0)),
      key_(std::numeric_limits<uint16_t>::max(), '\0'),
      static_values_(wanted.size()) {
  for (size_t index = 0; index < wanted.size(); ++index) {
    const cql::ColumnRole role = schema_.columns[index].role;
    row_.slots[index].is_live = role == cql::ColumnRole::kPartitionKey;
    if (role == cql::ColumnRole::kStatic && wanted[index]) wanted_statics_.push_back(index);
  }
  has_statics_ = std::ranges::any_of(cursors_, [](const Cursor& cursor) {
    return !cursor.reader().header().static_columns.empty();
  });
}

absl::Status Rows::status() const {
  for (const Cursor& cursor : cursors_) {
    if (!cursor.reader().status().ok()) return cursor.reader().status();
  }
  return refusal_;
}

[[gnu::noinline]] bool Rows::RefuseUndecided() {
  refusal_ = absl::FailedPreconditionError(absl::StrCat(
      schema_.keyspace, ".", schema_.table,
      " is a materialized view, and only its base table's key can "
      "tell whether a row at token ",
      row_.token, " is live. Give --schema a file with what `DESCRIBE KEYSPACE ",
      cql::QuoteIdentifier(schema_.keyspace),
      "` prints, or read it from a data directory that has the base table's snapshot too"));
  return false;
}

// Thrift could add cells to a compact table with no clustering column. CQL does not show those.
[[gnu::noinline]] bool Rows::SkipItems() {
  for (const uint32_t member : members_) {
    do {
      if (!cursors_[member].NextItem()) return false;
    } while (!cursors_[member].at_partition_end());
  }
  items_.Reset(members_.size());
  for (uint32_t member = 0; member < members_.size(); ++member)
    items_.Set(member, Tournament::kOut);
  return true;
}

[[gnu::noinline]] bool Rows::Start() {
  partitions_.Reset(cursors_.size());
  std::iota(members_.begin(), members_.end(), 0);
  return ClosePartition();
}

inline bool Rows::ClosePartition() {
  for (const uint32_t member : members_) {
    Cursor& cursor = cursors_[member];
    if (!cursor.NextPartition()) return false;
    partitions_.Set(member, RankOf(cursor));
  }
  return true;
}

// Different keys may share a token.
[[gnu::noinline]] void Rows::KeepLeastKey() {
  const auto key_of = [&](uint32_t member) { return cursors_[member].reader().key(); };
  const std::string_view least = key_of(std::ranges::min(members_, {}, key_of));
  const auto others =
      std::ranges::remove_if(members_, [&](uint32_t member) { return key_of(member) != least; });
  members_ = members_.first(members_.size() - others.size());
}

inline bool Rows::ReadKey(const Cursor& cursor) {
  row_.token = cursor.token();
  while (!token_ranges_.empty() && token_ranges_.front().end < row_.token) {
    token_ranges_ = token_ranges_.subspan(1);
  }
  if (token_ranges_.empty() || row_.token <= token_ranges_.front().start) [[unlikely]] {
    return cursor.reader().Fail("the partition is not the one that the primary index puts there");
  }
  key_size_ = cursor.reader().key().copy(key_.data(), key_.size());
  if (schema_.partition_key_size == 1) {
    row_.slots[0].value = partition_key();
    return true;
  }
  if (!cql::SplitPartitionKey(partition_key(), schema_.partition_key_size, key_parts_)) {
    return cursor.reader().Fail("a partition key does not fit the schema");
  }
  for (size_t index = 0; index < key_parts_.size(); ++index) {
    row_.slots[index].value = key_parts_[index];
  }
  return true;
}

[[gnu::noinline]] bool Rows::ReadStatics() {
  sources_ = sources_.first(0);
  for (const uint32_t member : members_) {
    sstable::PartitionReader& reader = cursors_[member].reader();
    if (reader.header().static_columns.empty()) continue;
    if (!reader.ReadItem()) return false;
    if (reader.item().is_end() || !reader.item().is_static()) {
      return reader.Fail("a partition lacks its static row");
    }
    sources_ = {sources_.data(), sources_.size() + 1};
    sources_.back() = member;
  }
  const Outcome outcome =
      sources_.empty() ? Outcome::kDead : statics_.Merge(sources_, partition_deletion_);
  owes_static_row_ = outcome == Outcome::kLive;
  for (const size_t index : wanted_statics_) {
    Slot& slot = row_.slots[index];
    slot.is_live = slot.is_live && owes_static_row_;
    if (slot.is_live) slot.value = static_values_[index].assign(slot.value);
  }
  return outcome != Outcome::kMalformed;
}

inline void Rows::Enter(uint32_t member) {
  const Cursor& cursor = cursors_[members_[member]];
  items_.Set(member,
             cursor.at_partition_end() ? Tournament::kOut : order_.Abbreviate(cursor.item()));
}

inline bool Rows::OpenPartition() {
  if (partitions_.least() == Tournament::kOut) return false;
  members_ = {members_.data(), partitions_.Winners(members_.data())};
  if (members_.size() > 1) KeepLeastKey();
  if (!ReadKey(cursors_[members_.front()])) return false;
  partition_deletion_ = sstable::kNoTimestamp;
  for (const uint32_t member : members_) {
    partition_deletion_ =
        std::max(partition_deletion_, cursors_[member].reader().partition_deletion());
  }
  deletion_ = partition_deletion_;
  if (has_statics_ && !ReadStatics()) return false;
  if (schema_.is_static_compact) return SkipItems();
  if (members_.size() == 1) return cursors_[members_.front()].NextItem();
  items_.Reset(members_.size());
  for (uint32_t member = 0; member < members_.size(); ++member) {
    if (!cursors_[members_[member]].NextItem()) return false;
    Enter(member);
  }
  return true;
}

// Items with the same abbreviation may differ.
[[gnu::noinline]] void Rows::KeepLeastItem() {
  size_t kept = 1;
  uint32_t* const sources = sources_.data();
  for (const uint32_t winner : winners_.subspan(1)) {
    const int order = order_.Compare(cursors_[members_[winner]].item(), cursors_[*sources].item());
    if (order > 0) continue;
    if (order < 0) kept = 0;
    winners_[kept] = winner;
    sources[kept++] = members_[winner];
  }
  winners_ = winners_.first(kept);
  sources_ = {sources, kept};
}

// Finds the cursors at the partition's next item. False if it has no more.
inline bool Rows::FindSources() {
  if (members_.size() == 1) return !cursors_[members_.front()].at_partition_end();
  if (items_.least() == Tournament::kOut) return false;
  winners_ = {winners_.data(), items_.Winners(winners_.data())};
  sources_ = {sources_.data(), 1};
  sources_.front() = members_[winners_.front()];
  if (winners_.size() > 1) KeepLeastItem();
  return true;
}

inline bool Rows::AdvanceSources() {
  if (members_.size() == 1) return cursors_[members_.front()].NextItem();
  for (const uint32_t winner : winners_) {
    if (!cursors_[members_[winner]].NextItem()) return false;
    Enter(winner);
  }
  return true;
}

inline void Rows::SetClustering(std::span<const cql::Value> values) {
  clustering_ = values;
  Slot* slot = &row_.slots[schema_.partition_key_size];
  for (const cql::Value& value : values) {
    slot->is_live = value.has_value();
    (slot++)->value = value.value_or(std::string_view());
  }
}

[[gnu::flatten]] bool Rows::Next() {
  if (state_ != State::kAtRow) [[unlikely]] {
    if (!(state_ == State::kNew ? Start() : ClosePartition()) || !OpenPartition()) return false;
    state_ = State::kAtRow;
  } else if (!AdvanceSources()) {
    return false;
  }
  while (true) {
    if (!FindSources()) {
      if (owes_static_row_) [[unlikely]]
        break;
      if (!ClosePartition() || !OpenPartition()) return false;
      continue;
    }
    const std::span<const uint32_t> sources = members_.size() == 1 ? members_ : sources_;
    bool has_changed = false;
    for (const uint32_t source : sources) has_changed |= cursors_[source].Reach();
    if (has_changed) [[unlikely]] {
      deletion_ = partition_deletion_;
      for (const uint32_t member : members_) {
        deletion_ = std::max(deletion_, cursors_[member].open_deletion());
      }
    }
    const Cursor& first = cursors_[sources.front()];
    if (first.item().kind == sstable::PrefixKind::kRow) [[likely]] {
      const Outcome outcome = regulars_.Merge(sources, deletion_);
      if (outcome == Outcome::kLive) {
        SetClustering(first.item().clustering);
        owes_static_row_ = false;
        return true;
      }
      if (outcome != Outcome::kDead) return outcome == Outcome::kUndecided && RefuseUndecided();
    } else if (first.item().is_static()) {
      return first.reader().Fail("a static row is out of place");
    }
    if (!AdvanceSources()) return false;
  }
  // As in CQL, a partition with static values and no rows gives one row.
  for (size_t index = schema_.partition_key_size; index < row_.slots.size(); ++index) {
    if (schema_.columns[index].role != cql::ColumnRole::kStatic) row_.slots[index].is_live = false;
  }
  clustering_ = {};
  state_ = State::kAtStaticRow;
  return true;
}

}  // namespace saiplan::scanner
