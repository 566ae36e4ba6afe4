#pragma once

#include <cstdint>
#include <span>

namespace saiplan::planner {

// Whether the processor has an instruction that deposits bits, which DepositRows needs.
bool CanDepositBits();

// Maps a bitmap of rows to a bitmap of slots, 64 at a time. The set bits of `row_slots` stand for
// the rows just before `end_row`, in order. It adds to `slots` those that `rows` has.
void DepositRows(std::span<const uint64_t> rows, uint32_t end_row,
                 std::span<const uint64_t> row_slots, std::span<uint64_t> slots);

// Replaces each of `slots` by the last slot at or before it that is not among `followers`.
void FoldFollowers(std::span<const uint64_t> followers, std::span<uint64_t> slots);

}  // namespace saiplan::planner
