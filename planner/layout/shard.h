#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/id_set.h"
#include "base/large_array.h"
#include "cql/token.h"
#include "planner/layout/offset_table.h"
#include "table/table.h"

namespace saiplan::planner {

// How the offset tables of several SSTables interleave within a stretch of the ring. It numbers
// their entries in token order, as slots. The first with each token is that token's "head", so a
// set of tokens is a set of heads, and unions across SSTables and lookups of offsets are array
// work.
class Shard {
 public:
  // One SSTable's part.
  struct Member {
    uint32_t source = 0;  // Its place among the offset tables that the shard was made from.
    uint32_t begin = 0;   // Entries of the offset table.
    uint32_t end = 0;
    uint32_t begin_row = 0;  // If the offset table has rows.
    uint32_t end_row = 0;
    std::shared_ptr<const OffsetTable> offsets;
    bool has_single_rows = false;  // No entry has more than one row.
    // The head of each row if it has single rows, else of each entry.
    std::span<uint32_t> heads;
    std::span<uint64_t> row_slots;  // A bitmap of the slots that hold its single rows; optional.
  };
  // Sums over the slots before some slot.
  struct Totals {
    uint64_t bytes = 0;
    uint64_t heads = 0;
  };

  static absl::StatusOr<Shard> Make(const View& view, cql::TokenRange range,
                                    const OffsetTables& offset_tables);

  cql::TokenRange range() const { return range_; }
  uint32_t size() const { return places_.size(); }
  Totals totals() const { return totals_; }
  std::span<const Member> members() const { return members_; }
  size_t memory() const { return members_.size() * sizeof(Member); }

  uint32_t MemberAt(uint32_t slot) const { return places_[slot].member; }
  cql::Token TokenAt(uint32_t slot) const { return places_[slot].token; }
  cql::Token TokenBefore(uint32_t head) const {
    return head == 0 ? range_.start : TokenAt(head - 1);
  }
  uint64_t SizeAt(uint32_t slot) const {
    return sizes_[slot] != kHugeSize ? sizes_[slot] : HugeSizeAt(slot);
  }
  sstable::ByteRange BytesAt(uint32_t slot) const {
    return {places_[slot].offset, places_[slot].offset + SizeAt(slot)};
  }
  // Its SAI row ids [first, second); none if its offset table has no rows.
  std::pair<uint32_t, uint32_t> RowsAt(uint32_t slot) const {
    const uint32_t number = rows_[slot];
    if (number == kNoRow) return {0, 0};
    const Member& member = members_[MemberAt(slot)];
    if (member.has_single_rows) return {number, number + 1};
    return {member.offsets->FirstRow(number), member.offsets->FirstRow(number + 1)};
  }
  void PrefetchBytes(uint32_t slot) const {
    __builtin_prefetch(&places_[slot]);
    __builtin_prefetch(&sizes_[slot]);
  }
  void PrefetchRows(uint32_t slot) const {
    __builtin_prefetch(&places_[slot]);
    __builtin_prefetch(&rows_[slot]);
  }

  bool IsFollower(uint32_t slot) const { return (followers_[slot / 64] >> (slot % 64) & 1) != 0; }
  // The end of the slots that share the token of `head`: the next head, or size().
  uint32_t NextHead(uint32_t head) const {
    while (IsFollower(++head)) continue;
    return head;
  }
  uint32_t UpperBound(cql::Token token) const;  // The first head with a greater token, or size().

  IdSet SlotsOf(IdSet heads) const;

  // Visits the heads among `slots` in [begin, end).
  template <typename Visit>
  void ForEachHead(const IdSet& slots, uint32_t begin, uint32_t end, Visit visit) const {
    slots.ForEach(begin, end, [&](uint32_t slot) {
      if (!IsFollower(slot)) visit(slot);
    });
  }

  // Adds the tokens that hold one of `rows` that `accepts`. They are a member's row ids.
  template <typename Accepts>
  void AddRowsWhere(const Member& member, const IdSet& rows, Accepts accepts,
                    IdSet::Builder& heads) const {
    const std::span<const uint32_t> first_rows = member.offsets->first_rows;
    const uint64_t matched_rows =
        rows.size() * (member.end_row - member.begin_row) / rows.universe();
    if (!member.has_single_rows && !rows.words().empty() &&
        matched_rows * kEntriesPerRow > member.end - member.begin) {
      for (uint32_t entry = member.begin; entry < member.end; ++entry) {
        const uint32_t head = member.heads[entry - member.begin];
        if (heads.Shows(head)) continue;
        const uint32_t end = first_rows[entry + 1];
        uint32_t row = rows.First(first_rows[entry], end);
        while (row < end && !accepts(row)) row = rows.First(row + 1, end);
        if (row < end) heads.Add(head);
      }
      return;
    }
    uint32_t entry = member.begin;
    uint32_t next = 0;  // The least row whose token is not yet added.
    rows.ForEach(member.begin_row, member.end_row, [&](uint32_t row) {
      if (row < next || !accepts(row)) return;
      if (member.has_single_rows) return heads.Add(member.heads[row - member.begin_row]);
      entry = EntryOf(row, first_rows, entry, member.end);
      heads.Add(member.heads[entry - member.begin]);
      next = first_rows[entry + 1];
    });
  }

  // Adds the tokens that hold some of `rows`, which has a set or null for each member.
  void AddRows(std::span<const IdSet* const> rows, IdSet::Builder& heads) const;
  // Adds all tokens of the members that `is_taken` marks.
  void AddMembers(const std::vector<bool>& is_taken, IdSet::Builder& heads) const;

  // `known` are the totals before slot `from`, at most `slot`; a near one saves work.
  Totals TotalsBefore(uint32_t slot, uint32_t from = 0, Totals known = {0, 0}) const;

 private:
  struct Place {
    cql::Token token;
    uint64_t offset : 44;
    uint64_t member : 20;
  };
  static_assert(kMaxDataBytes == uint64_t{1} << 44 && Table::kMaxSSTables == 1 << 20);
  // Finding the entry of one row costs about as much as looking into this many.
  static constexpr uint64_t kEntriesPerRow = 4;
  static constexpr uint32_t kCheckpointSpacing = 64;
  static constexpr uint32_t kHugeSize = ~uint32_t{0};
  static constexpr uint32_t kNoRow = ~uint32_t{0};

  // The last entry in [entry, end) that starts at or before `row`; it is mostly a near one.
  static uint32_t EntryOf(uint32_t row, std::span<const uint32_t> first_rows, uint32_t entry,
                          uint32_t end) {
    const auto starts_by = [&](uint32_t at) { return first_rows[std::min(at, end)] <= row; };
    uint32_t step = 32;
    for (; starts_by(entry + step); step *= 2) entry += step;
    for (step /= 2; step > 0; step /= 2) entry += starts_by(entry + step) ? step : 0;
    return entry;
  }
  uint64_t HugeSizeAt(uint32_t slot) const;
  absl::Status Allocate(const View& view, size_t slots);
  void Fill();

  cql::TokenRange range_;
  std::vector<Member> members_;
  Totals totals_;
  LargeArrays arrays_;
  std::span<Place> places_;
  std::span<uint64_t> followers_;  // A bitmap of the slots that are no heads, and some spare bits.
  std::span<Totals> checkpoints_;
  std::span<uint32_t> sizes_;
  std::span<uint32_t> rows_;  // The row if the member has single rows, else the entry.
};

}  // namespace saiplan::planner
