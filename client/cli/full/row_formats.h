#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/flags.h"
#include "client/cli/full/ordered.h"
#include "client/cli/output.h"

namespace saiplan::cli {

// Rows as one stream of bytes.
class RowFormat {
 public:
  // "json" takes batches in the JSON rendering, "arrow" typed ones, and the others text.
  static std::unique_ptr<RowFormat> Create(const Flags& flags,
                                           const std::shared_ptr<arrow::Schema>& schema);
  virtual ~RowFormat() = default;

  virtual absl::StatusOr<std::string> Head() { return ""; }
  // Fills `piece.bytes`. Runs on many threads at once.
  virtual absl::Status Encode(Piece& /*piece*/) const { return absl::OkStatus(); }
  virtual absl::Status Write(const Piece& piece, Output& output) {
    return output.Write(piece.bytes);
  }
  // What ends a whole stream, and what ends a failed one so that it does not read as whole.
  virtual std::string Tail(uint64_t /*rows*/) { return ""; }
  virtual std::string BrokenTail() const { return ""; }
};

}  // namespace saiplan::cli
