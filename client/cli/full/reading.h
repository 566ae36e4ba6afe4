#pragma once

#include <memory>
#include <string>

#include "client/cli/commands.h"
#include "client/cli/full/parquet.h"

// What the commands that write rows share.
namespace saiplan::cli {

// Refuses flags that contradict each other, and output that lies within a source.
absl::Status CheckOutput(const Flags& flags);

bool IsRemote(const Job& job);
uint64_t SplitsAtOnce(const Job& job);
// For splits that are read side by side, and whose rows are wanted in order.
uint64_t SplitBytes(const Job& job, std::optional<uint64_t> limit);

// The job's request for a pin, with the types and the splits that suit its format.
v1::PlanRequest ReadRequest(const Job& job, const std::string& pin);

ParquetOptions ParquetOptionsOf(const Job& job);

// Where the rows of one result go, as --format and --output say.
class RowOutput {
 public:
  // Fails before any work is done if the output cannot be written.
  static absl::StatusOr<RowOutput> Open(const Job& job);

  absl::Status Write(const RowSplits& splits);

 private:
  explicit RowOutput(const Job& job) : job_(&job) {}
  absl::Status WriteStream(const RowSplits& splits) const;

  const Job* job_;
  std::unique_ptr<ExportFolder> folder_;
};

}  // namespace saiplan::cli
