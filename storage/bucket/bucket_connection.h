#pragma once

#include <arrow/result.h>

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/context.h"
#include "base/status.h"
#include "storage/request/location.h"
#include "storage/request/request.h"

namespace arrow::fs {
class FileSystem;
}

// Reaches S3, Google Cloud Storage and Azure through Arrow. Credentials and endpoints come from the
// environment, and nothing is set up before the first call.
namespace saiplan::storage {

using FileSystemPtr = std::shared_ptr<arrow::fs::FileSystem>;

struct BucketPath {
  FileSystemPtr file_system;
  std::string path;  // "BUCKET/KEY"
};
absl::StatusOr<BucketPath> OpenBucket(const Context& context, const Location& location,
                                      const BucketOptions& options);

// The code says whether a retry can help. The message is free of credentials.
absl::Status BucketError(const arrow::Status& status);

// Arrow's calls cannot be interrupted, so they run elsewhere, and `call` must own all that it uses.
absl::Status AwaitCall(const Context& context, std::function<arrow::Status()> call);

template <typename T>
absl::StatusOr<T> Await(const Context& context, std::function<arrow::Result<T>()> call) {
  const auto result = std::make_shared<T>();
  RETURN_IF_ERROR(
      AwaitCall(context, [result, call = std::move(call)] { return call().Value(result.get()); }));
  return std::move(*result);
}

}  // namespace saiplan::storage
