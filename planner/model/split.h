#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cql/token.h"
#include "sstable_index/encoding.h"

namespace saiplan::planner {

using sstable::ByteRange;

// Whole rows of one partition.
struct RowBlock {
  ByteRange bytes;
  std::optional<int64_t> open_deletion;  // The timestamp of a range tombstone open at its start.
};

// The parts of a large partition that hold every candidate row. The rest may be skipped.
struct PartitionBlocks {
  ByteRange partition;
  uint64_t header_end = 0;  // The key, deletion and static row end here.
  std::vector<RowBlock> blocks;

  uint64_t skipped_bytes() const {
    uint64_t skipped = partition.end - header_end;
    for (const RowBlock& block : blocks) skipped -= block.bytes.size();
    return skipped;
  }
};

struct SSTableRanges {
  size_t sstable = 0;                    // For Table::sstable.
  std::vector<ByteRange> byte_ranges;    // Uncompressed; exactly the whole partitions.
  std::vector<ByteRange> file_ranges;    // Whole chunks of the stored file that hold those.
  std::vector<PartitionBlocks> partial;  // Large partitions, in file order.
};

struct Split {
  cql::TokenRange slice;  // Planning this slice alone, as one split, gives this split.
  std::vector<std::string> replicas;
  std::string digest;  // Of the schema and the replicas' SSTables; the same on any server.
  std::vector<cql::TokenRange> token_ranges;
  std::vector<SSTableRanges> sstables;  // Only those with bytes to read.
  uint64_t partitions = 0;  // Distinct tokens; estimated where a large table is not pruned.
  uint64_t estimated_rows = 0;
  uint64_t data_bytes = 0;    // The sum of byte_ranges.
  uint64_t file_bytes = 0;    // The sum of file_ranges.
  uint64_t requests = 0;      // That fetch those, in pieces of the size that a scan asks for.
  uint64_t needed_bytes = 0;  // data_bytes, less what partial partitions skip.
};

}  // namespace saiplan::planner
