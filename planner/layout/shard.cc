#include "planner/layout/shard.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "base/checkpoint.h"

namespace saiplan::planner {
namespace {

// A pass over each member's bitmap of slots pays only while members are few and matches are dense.
constexpr size_t kMaxDepositMembers = 16;
constexpr uint64_t kSlotsPerDepositedRow = 256;
// Entries are sorted so many at a time, which stay in the processor's cache.
constexpr size_t kSortedAtOnce = 4096;

struct Placed {
  cql::Token token;
  uint32_t entry;
  uint32_t member;
};

// Tokens are hashes, so dealing them into more buckets than there are tokens nearly sorts them, at
// a cost that does not grow with the number of SSTables. Equal tokens keep their order.
class TokenSorter {
 public:
  std::span<const Placed> Sort(std::span<const Placed> unsorted, cql::TokenRange range,
                               size_t members) {
    const auto distance = [&](cql::Token token) {
      return static_cast<uint64_t>(token) - static_cast<uint64_t>(range.start);
    };
    const int shift = std::max<int>(
        std::bit_width(distance(range.end)) - std::bit_width(2 * unsorted.size() | 1), 0);
    starts_.assign((distance(range.end) >> shift) + 2, 0);
    uint32_t fullest = 0;
    for (const Placed& placed : unsorted) {
      fullest = std::max(fullest, ++starts_[(distance(placed.token) >> shift) + 1]);
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    sorted_.resize(std::max(sorted_.size(), unsorted.size()));
    const std::span<Placed> sorted(sorted_.data(), unsorted.size());
    for (const Placed& placed : unsorted)
      sorted[starts_[distance(placed.token) >> shift]++] = placed;
    if (fullest > 32 + 4 * members) {
      std::ranges::stable_sort(sorted, {}, &Placed::token);
      return sorted;
    }
    for (size_t i = 1; i < sorted.size(); ++i) {
      const Placed moved = sorted[i];
      if (sorted[i - 1].token <= moved.token) continue;
      size_t to = i;
      for (; to > 0 && sorted[to - 1].token > moved.token; --to) sorted[to] = sorted[to - 1];
      sorted[to] = moved;
    }
    return sorted;
  }

 private:
  std::vector<uint32_t> starts_;
  std::vector<Placed> sorted_;
};

// Visits the members' entries in token order, in batches that keep equal tokens together.
template <typename Visit>
void Interleave(std::span<const Shard::Member> members, cql::TokenRange range, size_t total,
                Visit visit) {
  const uint64_t width = range.width();
  const uint64_t step = width / (total / std::max(kSortedAtOnce, 64 * members.size()) + 1) | 1;
  std::vector<uint32_t> next;
  for (const Shard::Member& member : members) next.push_back(member.begin);
  std::vector<Placed> batch;
  TokenSorter sorter;
  for (uint64_t done = 0; done < width;) {
    const auto start = static_cast<cql::Token>(range.start + done);
    done += std::min(step, width - done);
    const auto end = static_cast<cql::Token>(range.start + done);
    batch.clear();
    for (uint32_t index = 0; index < members.size(); ++index) {
      const std::span<const OffsetTable::Entry> entries = members[index].offsets->entries;
      uint32_t entry = next[index];
      for (; entry < members[index].end && entries[entry].token <= end; ++entry) {
        batch.push_back({entries[entry].token, entry, index});
      }
      next[index] = entry;
    }
    visit(sorter.Sort(batch, {start, end}, members.size()));
  }
}

#ifdef __x86_64__

// Whether the processor has an instruction that deposits bits, which DepositRows needs. The first
// two generations of Zen take hundreds of cycles for it.
bool CanDepositBits() { return __builtin_cpu_supports("bmi2") && !__builtin_cpu_is("amdfam17h"); }

// Maps a bitmap of rows to a bitmap of slots, 64 at a time. The set bits of `row_slots` stand for
// the rows just before `end_row`, in order. It adds to `slots` those that `rows` has.
[[gnu::target("bmi2,popcnt")]] void DepositRows(std::span<const uint64_t> rows, uint32_t end_row,
                                                std::span<const uint64_t> row_slots,
                                                std::span<uint64_t> slots) {
  const size_t last = rows.size() - 1;
  for (size_t word = slots.size(); word-- > 0;) {
    end_row -= std::popcount(row_slots[word]);
    const size_t first = std::min<size_t>(end_row / 64, last);
    const uint64_t bits = rows[first] >> (end_row % 64) | rows[std::min(first + 1, last)]
                                                              << 1 << (63 - end_row % 64);
    slots[word] |= _pdep_u64(bits, row_slots[word]);
  }
}

#else

bool CanDepositBits() { return false; }

void DepositRows(std::span<const uint64_t> /*rows*/, uint32_t /*end_row*/,
                 std::span<const uint64_t> /*row_slots*/, std::span<uint64_t> /*slots*/) {}

#endif

// Replaces each of `slots` by the last slot at or before it that is not among `followers`.
void FoldFollowers(std::span<const uint64_t> followers, std::span<uint64_t> slots) {
  uint64_t carry = 0;  // A match that the word after passes down to this one's last slot.
  for (size_t word = slots.size(); word-- > 0;) {
    uint64_t matched = slots[word] | carry << 63;
    // Each step doubles how far matches have moved down their runs of followers.
    uint64_t runs = followers[word];
    for (int distance = 1; distance == 1 || runs != 0; distance *= 2) {
      matched |= (matched & runs) >> distance;
      runs &= runs << distance;
    }
    carry = matched & followers[word] & 1;
    slots[word] = matched & ~followers[word];
  }
}

bool HasSingleRows(const OffsetTable& offsets, uint32_t begin, uint32_t end) {
  if (!offsets.has_rows || offsets.first_rows.empty()) return offsets.has_rows;
  uint32_t all = 0;
  for (; begin < end; ++begin) all |= offsets.first_rows[begin + 1] - offsets.first_rows[begin];
  return all <= 1;
}

}  // namespace

absl::StatusOr<Shard> Shard::Make(const View& view, cql::TokenRange range,
                                  const OffsetTables& offset_tables) {
  Shard shard;
  shard.range_ = range;
  size_t total = 0;
  for (uint32_t source = 0; source < offset_tables.size(); ++source) {
    const auto& offsets = offset_tables[source];
    if (offsets == nullptr) continue;
    const uint32_t begin = offsets->UpperBound(range.start);
    const uint32_t end = offsets->UpperBound(range.end);
    if (begin == end) continue;
    view.Hold(offsets->mapping);
    shard.members_.push_back({source, begin, end, offsets->FirstRow(begin), offsets->FirstRow(end),
                              offsets, HasSingleRows(*offsets, begin, end)});
    total += end - begin;
  }
  RETURN_IF_ERROR(shard.Allocate(view, total));
  shard.Fill();
  return shard;
}

absl::Status Shard::Allocate(const View& view, size_t slots) {
  const size_t words = (slots + 2) / 64 + 1;
  const size_t checkpoints = slots / kCheckpointSpacing + 1;
  const bool deposits = members_.size() <= kMaxDepositMembers && CanDepositBits();
  const size_t bitmaps =
      1 + (deposits ? std::ranges::count_if(members_, &Member::has_single_rows) : 0);
  ASSIGN_OR_RETURN(
      arrays_, view.Allocate(slots * (sizeof(Place) + 3 * sizeof(uint32_t)) +
                             bitmaps * words * sizeof(uint64_t) + checkpoints * sizeof(Totals)));
  const auto bitmap = [&] {
    const std::span<uint64_t> bits = arrays_.Take<uint64_t>(words);
    std::ranges::fill(bits, 0);
    return bits;
  };
  places_ = arrays_.Take<Place>(slots);
  checkpoints_ = arrays_.Take<Totals>(checkpoints);
  followers_ = bitmap();
  for (Member& member : members_) {
    if (deposits && member.has_single_rows) member.row_slots = bitmap();
  }
  sizes_ = arrays_.Take<uint32_t>(slots);
  for (Member& member : members_) member.heads = arrays_.Take<uint32_t>(member.end - member.begin);
  rows_ = arrays_.Take<uint32_t>(slots);
  return absl::OkStatus();
}

void Shard::Fill() {
  // What the loop needs of a member, in one place.
  struct Source {
    const OffsetTable::Entry* entries;
    const uint32_t* first_rows;
    uint32_t* next_head;
    uint64_t* row_slots;
    bool has_rows;
    bool has_single_rows;
  };
  std::vector<Source> sources;
  for (const Member& member : members_) {
    const OffsetTable& offsets = *member.offsets;
    sources.push_back(
        {offsets.entries.data(), offsets.first_rows.empty() ? nullptr : offsets.first_rows.data(),
         member.heads.data(), member.row_slots.data(), offsets.has_rows, member.has_single_rows});
  }
  Totals totals;
  uint32_t slot = 0;
  Interleave(members_, range_, size(), [&](std::span<const Placed> sorted) {
    Checkpoint(sorted.size());
    cql::Token last = cql::kMinToken;
    uint32_t head = 0;
    for (const auto [token, entry, member] : sorted) {
      if (slot % kCheckpointSpacing == 0) checkpoints_[slot / kCheckpointSpacing] = totals;
      Source& source = sources[member];
      const bool follows = std::exchange(last, token) == token;
      const uint64_t size = source.entries[entry + 1].offset - source.entries[entry].offset;
      head = follows ? head : slot;
      places_[slot] = {token, source.entries[entry].offset, member};
      sizes_[slot] = std::min<uint64_t>(size, kHugeSize);
      followers_[slot / 64] |= static_cast<uint64_t>(follows) << (slot % 64);
      uint32_t number = source.has_rows ? entry : kNoRow;
      if (source.has_single_rows && source.first_rows != nullptr) {
        number = source.first_rows[entry];
        if (source.first_rows[entry + 1] == number) number = kNoRow;
      }
      rows_[slot] = number;
      if (number != kNoRow) {
        *source.next_head++ = head;
        if (source.row_slots != nullptr) source.row_slots[slot / 64] |= uint64_t{1} << (slot % 64);
      }
      totals.bytes += size;
      totals.heads += follows ? 0 : 1;
      ++slot;
    }
  });
  if (slot % kCheckpointSpacing == 0) checkpoints_.back() = totals;
  totals_ = totals;
}

uint64_t Shard::HugeSizeAt(uint32_t slot) const {
  const OffsetTable& offsets = *members_[MemberAt(slot)].offsets;
  const uint32_t end = offsets.UpperBound(TokenAt(slot));
  return offsets.BytesOf(end - 1, end).size();
}

uint32_t Shard::UpperBound(cql::Token token) const {
  if (token <= range_.start) return 0;
  if (token >= range_.end) return size();
  return std::ranges::upper_bound(places_, token, {}, &Place::token) - places_.begin();
}

IdSet Shard::SlotsOf(IdSet heads) const {
  heads.PreferArray();
  if (heads.words().empty()) {
    std::vector<uint32_t> slots(heads.size() + heads.size() / 2 + 2);
    size_t used = 0;
    heads.ForEach(0, size(), [&](uint32_t slot) {
      if (used + members_.size() + 1 > slots.size()) slots.resize(2 * used + members_.size() + 1);
      // Whether a second SSTable has the token is unpredictable, so that takes no branch.
      slots[used] = slot;
      slots[used + 1] = slot + 1;
      const uint32_t more = IsFollower(slot + 1) ? 1 : 0;
      used += 1 + more;
      for (slot += 1 + more; IsFollower(slot); ++slot) slots[used++] = slot;
    });
    slots.resize(used);
    return IdSet::OfSorted(size(), std::move(slots));
  }
  IdSet::Builder slots(size(), size());
  uint64_t carry = 0;
  for (size_t word = 0; const uint64_t own : heads.words()) {
    // Adding one at the start of a run of followers clears just that run.
    const uint64_t followers = followers_[word];
    const uint64_t all = own | (followers & ~(followers + ((own << 1 | carry) & followers)));
    slots.words()[word++] = all;
    carry = all >> 63;
  }
  return std::move(slots).Build();
}

void Shard::AddRows(std::span<const IdSet* const> rows, IdSet::Builder& heads) const {
  bool has_deposited = false;
  for (size_t index = 0; index < rows.size(); ++index) {
    if (rows[index] == nullptr || rows[index]->empty()) continue;
    const IdSet& own = *rows[index];
    const Member& member = members_[index];
    const uint32_t begin = member.begin_row;
    const uint32_t end = member.end_row;
    if (!member.row_slots.empty() && !own.words().empty() && !heads.words().empty() &&
        own.size() * (end - begin) / own.universe() * kSlotsPerDepositedRow > size()) {
      DepositRows(own.words(), end, member.row_slots, heads.words());
      has_deposited = true;
    } else if (member.has_single_rows) {
      std::array<uint32_t, IdSet::kMaxBatch> mapped;
      own.ForEachBatch(begin, end, [&](std::span<const uint32_t> batch) {
        for (size_t i = 0; i < batch.size(); ++i) mapped[i] = member.heads[batch[i] - begin];
        heads.Add({mapped.data(), batch.size()});
      });
    } else {
      AddRowsWhere(member, own, [](uint32_t /*row*/) { return true; }, heads);
    }
  }
  if (has_deposited) FoldFollowers(followers_, heads.words());
}

void Shard::AddMembers(const std::vector<bool>& is_taken, IdSet::Builder& heads) const {
  for (uint32_t slot = 0, head = 0; slot < size(); ++slot) {
    head = IsFollower(slot) ? head : slot;
    if (is_taken[MemberAt(slot)]) heads.Add(head);
  }
}

Shard::Totals Shard::TotalsBefore(uint32_t slot, uint32_t from, Totals known) const {
  if (const uint32_t nearest = slot - slot % kCheckpointSpacing; nearest > from) {
    from = nearest;
    known = checkpoints_[slot / kCheckpointSpacing];
  }
  for (; from < slot; ++from) {
    known.bytes += SizeAt(from);
    known.heads += IsFollower(from) ? 0 : 1;
  }
  return known;
}

}  // namespace saiplan::planner
