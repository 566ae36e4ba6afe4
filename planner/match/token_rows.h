#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/layout/layout.h"
#include "sai_reader/key_store.h"
#include "sai_reader/packed.h"
#include "table/view.h"

namespace saiplan::planner {

// What tells one SSTable's rows apart. The pointers are null where they could not be read.
struct RowKeys {
  static absl::StatusOr<RowKeys> Open(const View& view, const SSTable& sstable);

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
  TokenRows(const Layout::Part& part, std::span<const RowKeys> keys);

  void MoveTo(uint32_t head);
  std::span<const Piece> pieces() const { return pieces_; }

  // Whether each piece's clusterings can be read, and ascend. They do within one partition key, but
  // several keys may share a token.
  bool AreSorted() const;
  // Only for a member with a piece, and if they are sorted.
  sai::KeyStore::Cursor& clusterings(uint32_t member) {
    return *members_[member].clusterings;  // NOLINT(bugprone-unchecked-optional-access)
  }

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
