#include "planner/match/token_rows.h"

#include <algorithm>

#include "base/status.h"

namespace saiplan::planner {

absl::StatusOr<RowKeys> RowKeys::Open(const View& view, const SSTable& sstable) {
  RowKeys keys;
  ASSIGN_OR_RETURN(keys.clusterings, sstable.OpenKeys(view, sai::SharedPart::kClusterings));
  ASSIGN_OR_RETURN(keys.partitions, sstable.OpenArray(view, sai::SharedPart::kPartitions));
  for (const sai::SharedPart part : {sai::SharedPart::kClusterings, sai::SharedPart::kPartitions}) {
    ASSIGN_OR_RETURN(keys.key, KeyOf(view, keys.key, sai::FilesOf(sstable.files(), part)));
  }
  return keys;
}

TokenRows::TokenRows(const Layout::Part& part, std::span<const RowKeys> keys)
    : shard_(*part.shard), members_(shard_.members().size()) {
  for (size_t member = 0; member < members_.size(); ++member) {
    const RowKeys& own = keys[part.SSTableOf(shard_.members()[member])];
    members_[member].partitions = own.partitions.get();
    if (own.clusterings != nullptr) members_[member].clusterings.emplace(*own.clusterings);
  }
}

void TokenRows::MoveTo(uint32_t head) {
  pieces_.clear();
  for (uint32_t slot = head, last = shard_.NextHead(head); slot < last; ++slot) {
    const auto [begin, end] = shard_.RowsAt(slot);
    if (begin < end) pieces_.push_back({shard_.MemberAt(slot), begin, end, shard_.SizeAt(slot)});
  }
}

bool TokenRows::AreSorted() const {
  return std::ranges::all_of(pieces_, [&](const Piece& piece) {
    const auto& [partitions, clusterings] = members_[piece.member];
    return clusterings && partitions != nullptr && piece.end <= partitions->size() &&
           (*partitions)[piece.begin] == (*partitions)[piece.end - 1];
  });
}

}  // namespace saiplan::planner
