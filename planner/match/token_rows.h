#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/status.h"
#include "planner/layout/layout.h"
#include "sai_reader/key_store.h"
#include "sai_reader/packed.h"
#include "table/view.h"

namespace saiplan::planner {

// What tells one SSTable's rows apart. The pointers are null where they could not be read.
struct RowKeys {
  static absl::StatusOr<RowKeys> Open(const View& view, const SSTable& sstable) {
    RowKeys keys;
    ASSIGN_OR_RETURN(keys.clusterings, sstable.OpenKeys(view, sai::SharedPart::kClusterings));
    ASSIGN_OR_RETURN(keys.partitions, sstable.OpenArray(view, sai::SharedPart::kPartitions));
    for (const sai::SharedPart part :
         {sai::SharedPart::kClusterings, sai::SharedPart::kPartitions}) {
      ASSIGN_OR_RETURN(keys.key, KeyOf(view, keys.key, sai::FilesOf(sstable.files(), part)));
    }
    return keys;
  }

  std::shared_ptr<const sai::KeyStore> clusterings;
  std::shared_ptr<const sai::PackedArray> partitions;
  std::string key;  // Their content identity.
};

// The rows that a shard's SSTables have under one token, and their clusterings.
class TokenRows {
 public:
  // One SSTable's rows.
  struct Piece {
    uint32_t member = 0;
    uint32_t begin = 0;
    uint32_t end = 0;
    uint64_t bytes = 0;
  };

  // `keys` has an element for each SSTable of the table.
  TokenRows(const Layout::Part& part, std::span<const RowKeys> keys)
      : shard_(*part.shard), members_(shard_.members().size()) {
    for (size_t member = 0; member < members_.size(); ++member) {
      const RowKeys& own = keys[part.SSTableOf(shard_.members()[member])];
      members_[member].partitions = own.partitions.get();
      if (own.clusterings != nullptr) members_[member].clusterings.emplace(*own.clusterings);
    }
  }

  void MoveTo(uint32_t head) {
    pieces_.clear();
    for (uint32_t slot = head, last = shard_.NextHead(head); slot < last; ++slot) {
      const auto [begin, end] = shard_.RowsAt(slot);
      if (begin < end) pieces_.push_back({shard_.MemberAt(slot), begin, end, shard_.SizeAt(slot)});
    }
  }
  std::span<const Piece> pieces() const { return pieces_; }

  // Whether each piece's clusterings can be read, and ascend. They do within one partition key, but
  // several keys may share a token.
  bool AreSorted() const {
    return std::ranges::all_of(pieces_, [&](const Piece& piece) {
      const auto& [partitions, clusterings] = members_[piece.member];
      return clusterings && partitions != nullptr && piece.end <= partitions->size() &&
             (*partitions)[piece.begin] == (*partitions)[piece.end - 1];
    });
  }

  // Only for a member with a piece, and if they are sorted.
  sai::KeyStore::Cursor& clusterings(uint32_t member) { return *members_[member].clusterings; }

 private:
  struct Member {
    const sai::PackedArray* partitions = nullptr;
    std::optional<sai::KeyStore::Cursor> clusterings;
  };

  const Shard& shard_;
  std::vector<Member> members_;
  std::vector<Piece> pieces_;
};

}  // namespace saiplan::planner
