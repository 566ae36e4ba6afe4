#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cql/token.h"
#include "sstable_index/index_file.h"
#include "sstable_index/statistics.h"

namespace saiplan::sstable {

// A partition as the primary index knows it. BTI keeps only as much of a token as tells it from its
// neighbours, so the token is known to lie in [low, high].
struct IndexedPartition {
  cql::Token low = 0;
  cql::Token high = 0;
  uint64_t offset = 0;
};

// The blocks of a large partition.
struct RowIndex {
  struct Block {
    // Byte-comparable: above every row of the blocks before, and at most this block's first.
    std::string separator;
    uint64_t offset = 0;                   // In Data.db.
    int64_t open_deletion = kNoTimestamp;  // The range tombstone open at `offset`.
  };
  std::vector<Block> blocks;
  uint64_t end = 0;  // Of the partition, with or without the byte that ends it.
};

// Maps tokens to Data.db offsets. These files carry no checksum, so callers cross-check the
// answers.
class PrimaryIndex {
 public:
  using TokenFinder = absl::FunctionRef<absl::StatusOr<cql::Token>(const IndexedPartition&)>;
  using Visitor = absl::FunctionRef<absl::Status(std::span<const IndexedPartition>)>;

  virtual ~PrimaryIndex() = default;

  // Visits every partition in order, in batches. The files must be whole.
  virtual absl::Status ForEach(Visitor visit) const = 0;

  // For each of `tokens`, which ascend, where the partitions with greater tokens start, by seeks.
  // `find` gives the exact token of a partition where that decides.
  virtual absl::StatusOr<std::vector<uint64_t>> OffsetsAfter(std::span<const cql::Token> tokens,
                                                             uint64_t data_size,
                                                             TokenFinder find) const = 0;

  // Of the first partition with `token`, which starts at `offset`; nothing if it has no row index.
  virtual absl::StatusOr<std::optional<RowIndex>> RowIndexOf(cql::Token token, uint64_t offset,
                                                             const Header& header) const = 0;

  static constexpr size_t kBatchSize = 4096;
};

// Without `summary` it cannot seek.
std::unique_ptr<PrimaryIndex> OpenBigIndex(IndexFile index, IndexFile summary);
absl::StatusOr<std::unique_ptr<PrimaryIndex>> OpenBtiIndex(IndexFile partitions, IndexFile rows);

// The span of tokens that Summary.db states. It has no checksum, so it must not prune.
absl::StatusOr<cql::TokenRange> TokensOfSummary(const IndexFile& summary);

}  // namespace saiplan::sstable
