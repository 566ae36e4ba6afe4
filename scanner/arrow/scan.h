#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/context.h"
#include "cql/filter.h"
#include "planner/model/split.h"
#include "scanner/type_options.h"
#include "table/table.h"

namespace arrow {
class RecordBatch;
class Schema;
}  // namespace arrow

namespace saiplan::scanner {

struct PrimaryKey {
  std::string partition_key;
  // Shorter than the table's clustering: after all rows with this prefix.
  std::vector<std::string> clustering;
  size_t null_clustering = 0;  // How many nulls follow those, as they may in a compact table.
};

struct ScanOptions {
  std::vector<cql::Operand> columns;  // May be empty, to count rows.
  cql::Filter filter;
  absl::Time reference_time;
  TypeOptions types;
  std::optional<uint64_t> limit;
  size_t batch_rows = 0;  // The most rows in a batch; 0 leaves it to the scan.
  std::optional<PrimaryKey> resume_after;
};

// Each field's metadata gives its CQL type under "cql.type".
absl::StatusOr<std::shared_ptr<arrow::Schema>> ArrowSchema(const cql::Schema& schema,
                                                           const ScanOptions& options);

struct Batch {
  std::shared_ptr<arrow::RecordBatch> rows;  // Null at the end; else never empty.
  PrimaryKey last_key;                       // Resuming after it gives the rows after these.
};

// Reads one split into reconciled, filtered rows, in token, key and clustering order.
class Scan {
 public:
  // `context` must outlive the scan.
  static absl::StatusOr<std::unique_ptr<Scan>> Open(const Context& context,
                                                    std::shared_ptr<const Table> table,
                                                    planner::Split split, ScanOptions options);
  virtual ~Scan() = default;

  // After a failure, every later call fails too.
  virtual absl::StatusOr<Batch> Next() = 0;
};

}  // namespace saiplan::scanner
