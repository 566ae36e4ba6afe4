#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/context.h"
#include "cql/filter.h"
#include "cql/token.h"
#include "planner/table.h"
#include "sstable_index/encoding.h"

namespace saiplan::planner {

inline constexpr uint64_t kMaxSplits = 1'000'000;

struct PlanOptions {
  absl::Time reference_time;
  cql::TokenRange slice;
  uint64_t max_ranges = 0;   // Per split; 0 is exact.
  uint64_t split_count = 0;  // Fewer if there are fewer candidates; more if replicas change.
  uint64_t split_bytes = 0;  // Used if split_count is 0. With neither, chosen by the plan's size.
  bool bypass_result_cache = false;
};

using sstable::ByteRange;

// Whole rows of one partition.
struct RowBlock {
  ByteRange bytes;
  std::optional<int64_t> open_deletion;  // The timestamp of a range tombstone open at its start.
};

// The parts of a large partition that hold every candidate row. The rest may be skipped.
struct PartitionSlices {
  ByteRange partition;
  uint64_t header_end = 0;  // The key, deletion and static row end here.
  std::vector<RowBlock> blocks;
};

struct SSTableRanges {
  size_t sstable = 0;                   // For Table::sstable.
  std::vector<ByteRange> byte_ranges;   // Uncompressed; exactly the whole partitions.
  std::vector<ByteRange> file_ranges;   // Whole chunks of the stored file that hold those.
  std::vector<PartitionSlices> slices;  // In file order.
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
  uint64_t sliced_bytes = 0;  // data_bytes, less what slices skip.
};

// One test of the filter, after bounds on the same column were merged.
struct LeafReport {
  std::string text;
  std::string method;  // "index", "token", "statistics" or "everything".
  std::string index;
  uint64_t hits = 0;  // Rows or tokens, over all SSTables.
};

// Something that makes the plan wider than the filter.
struct Fallback {
  std::string leaf;
  std::optional<size_t> sstable;  // Nothing if it concerns them all.
  std::string kind;               // A short label from a fixed set, fit for a metric.
  std::string reason;
};

struct PlanReport {
  std::vector<LeafReport> leaves;
  std::vector<Fallback> fallbacks;
  std::vector<Warning> warnings;  // About the filter and its indexes. The table has its own.
  uint64_t table_partitions = 0;  // Summed over SSTables.
  uint64_t table_data_bytes = 0;
  uint64_t table_file_bytes = 0;
};

// The candidates of one filter, cut into splits. Immutable and thread-safe.
class Plan {
 public:
  static absl::StatusOr<Plan> Make(const Context& context, std::shared_ptr<const Table> table,
                                   const cql::Filter& filter, const PlanOptions& options);

  const PlanReport& report() const;
  size_t split_count() const;  // 0 if nothing can match.

  absl::StatusOr<Split> Resolve(const Context& context, size_t split) const;

  // Resolves splits side by side, and hands them over in token order on the calling thread.
  absl::Status ForEachSplit(const Context& context,
                            absl::FunctionRef<absl::Status(Split&)> visit) const;

 private:
  struct State;
  explicit Plan(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

// What Split::digest is for the replicas of `slice`, whether or not it has candidates.
absl::StatusOr<std::string> DigestOf(const Table& table, cql::TokenRange slice);

// Visits the distinct serialized partition keys of a split, in token order.
absl::Status ForEachKey(const Context& context, const Table& table, const Split& split,
                        absl::FunctionRef<absl::Status(cql::Token, std::string_view)> visit);

}  // namespace saiplan::planner
