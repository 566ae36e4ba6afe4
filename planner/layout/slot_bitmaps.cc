#include "planner/layout/slot_bitmaps.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <bit>

namespace saiplan::planner {

#ifdef __x86_64__

// The first two generations of Zen take hundreds of cycles for it.
bool CanDepositBits() { return __builtin_cpu_supports("bmi2") && !__builtin_cpu_is("amdfam17h"); }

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

void FoldFollowers(std::span<const uint64_t> followers, std::span<uint64_t> slots) {
  uint64_t carry = 0;  // A hit that the word after passes down to this one's last slot.
  for (size_t word = slots.size(); word-- > 0;) {
    uint64_t hits = slots[word] | carry << 63;
    // Each step doubles how far hits have moved down their runs of followers.
    uint64_t runs = followers[word];
    for (int distance = 1; distance == 1 || runs != 0; distance *= 2) {
      hits |= (hits & runs) >> distance;
      runs &= runs << distance;
    }
    carry = hits & followers[word] & 1;
    slots[word] = hits & ~followers[word];
  }
}

}  // namespace saiplan::planner
