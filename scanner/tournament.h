#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <vector>

namespace saiplan::scanner {

// Finds the least of many keys. Tokens interleave at random, so it compares without branches.
class Tournament {
 public:
  static constexpr uint64_t kOut = std::numeric_limits<uint64_t>::max();

  // Starts again with `players`, all of them out.
  void Reset(size_t players) {
    width_ = std::bit_ceil(std::max<size_t>(players, 1));
    keys_.assign(2 * width_, kOut);
    winners_.resize(2 * width_);
  }

  void Set(size_t player, uint64_t key) {
    uint64_t* const keys = keys_.data();
    uint32_t* const winners = winners_.data();
    size_t node = width_ + player;
    keys[node] = key;
    winners[node] = player;
    for (; node > 1; node /= 2) {
      const uint64_t other = keys[node ^ 1];
      winners[node / 2] = winners[node ^ static_cast<size_t>(other < key)];
      key = std::min(key, other);
      keys[node / 2] = key;
    }
  }

  uint64_t least() const { return keys_[1]; }

  // Writes the players that hold the least key, which must not be kOut, and gives their end.
  uint32_t* Winners(uint32_t* players) const {
    bool is_tied = false;
    for (size_t node = width_ + winners_[1]; node > 1; node /= 2)
      is_tied |= keys_[node ^ 1] == least();
    if (is_tied) [[unlikely]]
      return Descend(1, players);
    *players = winners_[1];
    return players + 1;
  }

 private:
  uint32_t* Descend(size_t node, uint32_t* players) const {
    while (node < width_) {
      const uint64_t left = keys_[2 * node];
      const uint64_t right = keys_[2 * node + 1];
      if (left == right) players = Descend(2 * node, players);
      node = 2 * node + static_cast<size_t>(right <= left);
    }
    *players = static_cast<uint32_t>(node - width_);
    return players + 1;
  }

  size_t width_ = 1;
  std::vector<uint64_t> keys_;     // A complete binary tree; each node is the least below it.
  std::vector<uint32_t> winners_;  // For each node, a player with its key.
};

}  // namespace saiplan::scanner
