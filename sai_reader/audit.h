#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/context.h"
#include "cql/schema.h"
#include "sai_reader/column_index.h"
#include "sai_reader/key_store.h"
#include "sai_reader/packed.h"
#include "sai_reader/terms.h"
#include "sstable_data/partition_reader.h"

namespace saiplan::sai {

// What an index leaves out of its SSTable. Each stored value is in the index, or is among
// `omissions`, or expires by `unindexed_until`; else the index is `broken`.
struct Audit {
  enum class Cause : uint8_t { kOversized, kEmpty, kSkippedByFlush, kUnpredicted };

  // A posting that the index lacks for a known cause.
  struct Omission {
    uint32_t row = 0;
    Cause cause = Cause::kOversized;
    bool is_prefix = false;  // `term` is only the start of the term.
    std::string term;

    bool MayBeIn(const TermRanges& ranges) const;
  };

  std::string broken;  // Why the index cannot be used at all; empty if it can.
  std::vector<Omission> omissions;
  int64_t unindexed_until = 0;  // Seconds.

  size_t memory() const;
  std::string Serialize() const;
  static std::optional<Audit> Parse(std::string_view bytes);
};

// How the shared files number an SSTable's rows. The two arrays have the same size.
struct RowNumbering {
  const PackedArray& tokens;
  const PackedArray& partitions;
  const KeyStore* clusterings;  // Null if the table has no clustering.
};

// An opened index, and what gives its terms their meaning.
struct IndexedColumn {
  int column = 0;
  const TermCodec* codec = nullptr;
  const ColumnIndex* index = nullptr;
};

// Compares indexes with every row of Data.db, in one pass; `reader` is set to read it whole. The
// results do not depend on the time. A damaged index fails alone.
absl::StatusOr<std::vector<absl::StatusOr<Audit>>> AuditIndexes(
    const Context& context, const cql::Schema& schema, std::span<const IndexedColumn> indexes,
    const RowNumbering& numbering, sstable::PartitionReader& reader);

// Some rows of Data.db, from the start of a partition.
struct Sample {
  uint32_t first_row = 0;  // The first id in that partition.
  uint64_t bytes = 0;
  std::optional<uint32_t> row_with_value;  // One that must hold a value, if it is among them.
};

// Nothing unless the index has each value of the sample, at whose start `reader` stands. Else the
// earliest time at which one of the rows with those values has expired altogether.
absl::StatusOr<std::optional<int64_t>> CheckSample(const cql::Schema& schema,
                                                   const IndexedColumn& indexed,
                                                   const RowNumbering& numbering,
                                                   const Sample& sample,
                                                   sstable::PartitionReader& reader);

struct LastValue {
  int64_t expiry = 0;
  uint64_t rows_after = 0;
};

// Reads Data.db from the start of a partition to its end. Nothing unless the last row that holds a
// value of the column has the id of the index's last posting, and every release indexes that value.
absl::StatusOr<std::optional<LastValue>> FindLastValue(const cql::Schema& schema,
                                                       const IndexedColumn& indexed,
                                                       const RowNumbering& numbering,
                                                       sstable::PartitionReader& reader);

}  // namespace saiplan::sai
