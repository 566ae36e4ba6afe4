#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/full/export_folder.h"
#include "saiplan/client.h"

namespace saiplan::cli {

struct ParquetOptions {
  size_t threads = 1;
  uint64_t memory_bytes = 0;
  std::optional<int64_t> limit;
  std::string partition_by;  // As Partitioning reads it.
  // Told the splits and rows that are done, by one thread at a time.
  std::function<void(size_t, uint64_t)> on_progress;
};

// Writes a file for each split that has rows, side by side, and gives the number of rows.
absl::StatusOr<uint64_t> WriteParquet(const RowSplits& splits, ExportFolder& folder,
                                      const ParquetOptions& options);

}  // namespace saiplan::cli
