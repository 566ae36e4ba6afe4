#pragma once

#include <memory>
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
  // With `overwrite`, the place may hold an earlier export, but nothing else.
  static absl::StatusOr<std::unique_ptr<ExportFolder>> Open(const std::string& path, bool overwrite,
                                                            const storage::BucketOptions& secrets);
  virtual ~ExportFolder() = default;

  virtual std::string name() const = 0;

  // `stem` may have a folder before it, and has no extension. Thread-safe.
  virtual absl::StatusOr<std::shared_ptr<arrow::io::OutputStream>> Create(
      const std::string& stem) = 0;
  virtual absl::Status Commit() = 0;
};

}  // namespace saiplan::cli
