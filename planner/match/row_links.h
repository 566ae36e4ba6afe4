#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/layout/layout.h"
#include "planner/match/token_rows.h"

namespace saiplan::planner {

// One SSTable's version of a row.
struct RowVersion {
  uint32_t member = 0;  // Of a shard.
  uint32_t row = 0;
};

// Which rows of a shard's SSTables are versions of one another. It costs a pass over their
// clusterings, after which an AND by row reads none. A selective one is then three times as fast.
class RowLinks {
 public:
  static constexpr uint64_t kMostBytesPerRow = sizeof(RowVersion) + 1;

  // In these two, `keys` has an element for each SSTable of the table.
  static absl::StatusOr<RowLinks> Make(const Layout::Part& part, std::span<const RowKeys> keys);
  static std::string Key(const Layout::Part& part, std::span<const RowKeys> keys);

  // False, with no links, if some token's rows could not be paired.
  bool is_whole() const { return !members_.empty(); }
  size_t memory() const;

  // A row's versions form a ring. One with no other is its own next.
  RowVersion Next(RowVersion version) const {
    const Member& member = members_[version.member];
    const uint32_t place = version.row - member.begin_row;
    const Word word = member.words[place / kWordRows];
    const uint32_t bit = 1U << (place % kWordRows);
    if ((word.linked & bit) == 0) return version;
    return member.next[word.linked_before + std::popcount(word.linked & (bit - 1))];
  }

 private:
  static constexpr uint32_t kWordRows = 32;
  struct Word {
    uint32_t linked = 0;  // A bit for each row.
    uint32_t linked_before = 0;
  };
  struct Member {
    uint32_t begin_row = 0;
    std::vector<Word> words;
    std::vector<RowVersion> next;  // For each linked row.
  };

  // A member's rows must come in ascending order.
  void Link(std::span<const RowVersion> versions);

  std::vector<Member> members_;
};

}  // namespace saiplan::planner
