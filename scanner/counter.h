#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace saiplan::scanner {

// Adds up a counter. Each version of its cell holds a shard for every node that has changed it, and
// versions of one node's shard stand in for each other.
class Counter {
 public:
  // The total of a counter that has just this version. Nothing if it is malformed.
  static std::optional<int64_t> TotalOf(std::string_view stored);

  // `stored` must last until Total. False if it is malformed.
  bool Add(std::string_view stored);
  // Leaves it empty.
  int64_t Total();

 private:
  struct Shard {
    // Cassandra 2.0 wrote the first two. A later one beats an earlier one.
    enum class Kind : uint8_t { kRemote, kLocal, kGlobal };

    void Merge(const Shard& other);

    std::string_view node;
    Kind kind = Kind::kRemote;
    int64_t clock = 0;
    int64_t count = 0;
  };

  std::vector<Shard> shards_;  // By node.
};

}  // namespace saiplan::scanner
