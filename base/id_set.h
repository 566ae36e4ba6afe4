#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"

namespace saiplan {

// A set of ids below `universe`: a sorted array when sparse, else a bitmap.
class IdSet {
 public:
  // Takes ids in any order, with repeats. Every id must be below the universe.
  class Builder {
   public:
    // `expected` is about how many will be added; it picks the representation.
    Builder(uint32_t universe, uint64_t expected);

    void Add(uint32_t id) {
      if (words_.empty()) {
        ids_.push_back(id);
      } else {
        words_[id / 64] |= uint64_t{1} << (id % 64);
      }
    }
    void Add(std::span<const uint32_t> ids);
    void Add(const IdSet& set);  // Of the same universe.
    // Whether it is a bitmap that has `id`.
    bool Shows(uint32_t id) const {
      return !words_.empty() && (words_[id / 64] >> (id % 64) & 1) != 0;
    }
    std::span<uint64_t> words() { return words_; }  // Empty unless it is a bitmap.
    IdSet Build() &&;

   private:
    uint32_t universe_;
    std::vector<uint32_t> ids_;
    std::vector<uint64_t> words_;
  };

  IdSet() = default;
  static IdSet OfSorted(uint32_t universe, std::vector<uint32_t> ids);  // With no repeats.

  // The most memory that a Builder gives a set of `count` ids.
  static uint64_t BytesFor(uint64_t count, uint64_t universe);

  uint32_t universe() const { return universe_; }
  uint64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  size_t memory() const { return ids_.size() * 4 + words_.size() * 8; }
  std::span<const uint64_t> words() const { return words_; }  // Empty unless it is a bitmap.

  bool Contains(uint32_t id) const {
    if (words_.empty()) return std::binary_search(ids_.begin(), ids_.end(), id);
    return (words_[id / 64] >> (id % 64) & 1) != 0;
  }

  // In the calls below, begin <= end <= universe.

  // The least id in [begin, end), else `end`.
  uint32_t First(uint32_t begin, uint32_t end) const {
    if (begin >= end) return end;
    if (words_.empty()) {
      const auto found = std::lower_bound(ids_.begin(), ids_.end(), begin);
      return found == ids_.end() ? end : std::min(*found, end);
    }
    uint32_t index = begin / 64;
    uint64_t word = words_[index] & ~uint64_t{0} << (begin % 64);
    for (const uint32_t last = (end - 1) / 64; word == 0; word = words_[++index]) {
      if (index == last) return end;
    }
    return std::min(index * 64 + std::countr_zero(word), end);
  }

  uint64_t Count(uint32_t begin, uint32_t end) const;

  // Visits the ids in [begin, end), ascending, in batches.
  static constexpr size_t kMaxBatch = 2048;
  void ForEachBatch(uint32_t begin, uint32_t end,
                    absl::FunctionRef<void(std::span<const uint32_t>)> visit) const;

  template <typename Visit>
  void ForEach(uint32_t begin, uint32_t end, Visit visit) const {
    ForEachBatch(begin, end, [&](std::span<const uint32_t> ids) {
      for (const uint32_t id : ids) visit(id);
    });
  }

  // The ids that `keep` accepts; it sees them in ascending order.
  template <typename Keep>
  IdSet Where(Keep keep) const {
    Builder kept(universe_, size_);
    ForEach(0, universe_, [&](uint32_t id) {
      if (keep(id)) kept.Add(id);
    });
    return std::move(kept).Build();
  }

  // Becomes an array if that is no larger, for a set that will be walked more than tested.
  void PreferArray();

  IdSet Intersect(const IdSet& other) const;  // Of the same universe.

  std::string Serialize() const;
  static std::optional<IdSet> Parse(std::string_view bytes);

 private:
  void List();

  uint32_t universe_ = 0;
  uint64_t size_ = 0;
  std::vector<uint32_t> ids_;
  std::vector<uint64_t> words_;
};

}  // namespace saiplan
