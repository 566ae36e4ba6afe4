#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/bytes.h"
#include "sstable_index/index_file.h"
#include "sstable_index/trie_node.h"

namespace saiplan::sstable {

// Visits the payloads of a trie in key order.
class TrieCursor {
 public:
  TrieCursor(std::string_view file, uint64_t root) : file_(file), root_(root) {}
  TrieCursor(const IndexFile& file, uint64_t root)
      : file_(file.bytes), fetched_(file.fetch ? &file : nullptr), root_(root) {}

  // Starts over. Next() then gives the keys that are prefixes of `bound`, and all that follow it.
  void Seek(std::string_view bound);

  // False at the end and on damage; status() tells which.
  bool Next();
  absl::Status status() const;

  std::string_view key() const { return {path_.data(), depth_ - 1}; }
  int payload_bits() const { return payload_bits_; }
  ByteReader payload() const { return ByteReader(file_, payload_position_); }

 private:
  struct Frame {
    TrieNode node;
    int next_slot = 0;
    bool on_bound = false;  // The path to it is a prefix of the bound.
  };
  bool Enter(uint64_t position, bool on_bound);

  std::string_view file_;
  const IndexFile* fetched_ = nullptr;  // Set if each node must be asked for.
  uint64_t root_;
  std::string bound_;
  std::vector<Frame> stack_;
  std::string path_;
  size_t depth_ = 0;
  uint64_t visits_left_ = 0;
  uint64_t payload_position_ = 0;
  int payload_bits_ = 0;
  bool started_ = false;
  bool damaged_ = false;
  uint64_t last_position_ = 0;
};

}  // namespace saiplan::sstable
