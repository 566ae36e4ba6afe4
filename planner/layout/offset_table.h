#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cql/token.h"
#include "sstable_index/encoding.h"
#include "storage/file/file.h"

namespace saiplan::planner {

// One SSTable as a row of entries, each holding the partitions from the entry before's token to its
// own. A full offset table has an entry per token. A sampled one has entries only between given
// cuts.
struct OffsetTable {
  struct Entry {
    cql::Token token;
    uint64_t offset;  // In Data.db.
  };

  uint32_t size() const { return entries.size() - 1; }
  sstable::ByteRange BytesOf(uint32_t begin, uint32_t end) const {
    return {entries[begin].offset, entries[end].offset};
  }
  // The first entry with a greater token.
  uint32_t UpperBound(cql::Token token) const {
    return std::ranges::upper_bound(entries.first(size()), token, {}, &Entry::token) -
           entries.begin();
  }

  // The first SAI row id of an entry, or the number of rows for size(). Needs has_rows.
  uint32_t FirstRow(uint32_t entry) const { return first_rows.empty() ? entry : first_rows[entry]; }

  static size_t memory() { return 0; }

  std::span<const Entry> entries;        // The last only holds the end of the file.
  std::span<const uint32_t> first_rows;  // Empty if each entry has exactly one row.
  bool has_rows = false;                 // False if SAI's shared files are of no use.
  std::string key;                       // Its content identity; empty if sampled.
  std::array<std::shared_ptr<const void>, 2> owners;
  std::shared_ptr<const storage::Mapping> mapping;  // Set if it lies in a file of the cache.
};

using OffsetTables = std::vector<std::shared_ptr<const OffsetTable>>;

}  // namespace saiplan::planner
