#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "storage/request/request.h"

namespace arrow::io {
class OutputStream;
}

namespace saiplan::cli {

// A local folder or a bucket's prefix, whose files appear only at Commit, beside a _SUCCESS file.
// Dropped without Commit, it leaves the place as it was.
class ExportFolder {
 public:
  // What _SUCCESS may say, so that a later run can tell that it has nothing to do.
  struct Receipt {
    std::string fingerprint;  // Of all that shaped the files.
    uint64_t rows = 0;
  };

  static absl::StatusOr<std::unique_ptr<ExportFolder>> Open(const std::string& path, bool overwrite,
                                                            const storage::BucketOptions& secrets);
  virtual ~ExportFolder() = default;

  virtual std::string name() const = 0;

  // Fails unless the place is empty, or holds only what an interrupted run left. With `overwrite`
  // it may hold an earlier export, but nothing else.
  virtual absl::Status CheckFree() const = 0;

  // If the place has all the files of an export with this fingerprint.
  virtual std::optional<uint64_t> RowsIfDone(const std::string& fingerprint) const = 0;

  // `stem` may have a folder before it, and has no extension. Thread-safe.
  virtual absl::StatusOr<std::shared_ptr<arrow::io::OutputStream>> Create(
      const std::string& stem) = 0;
  virtual absl::Status Commit(const std::optional<Receipt>& receipt) = 0;
};

}  // namespace saiplan::cli
