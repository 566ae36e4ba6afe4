#pragma once

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "saiplan/client.h"

namespace saiplan::cli {

struct Piece {
  size_t split = 0;
  std::shared_ptr<arrow::RecordBatch> rows;
  std::string bytes;
  uint64_t changed_values = 0;  // By the format.
};

// Reads and encodes splits side by side, and hands their pieces over in order on the calling
// thread, until `consume` gives false. What waits for its turn is bounded by about `max_bytes`.
absl::Status ReadInOrder(const RowSplits& splits, size_t threads, size_t max_bytes,
                         absl::FunctionRef<absl::Status(Piece&)> encode,
                         absl::FunctionRef<absl::StatusOr<bool>(Piece&)> consume);

}  // namespace saiplan::cli
