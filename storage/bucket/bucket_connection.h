#pragma once

#include <arrow/result.h>

#include <any>
#include <functional>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/context.h"
#include "storage/bucket/object_store.h"
#include "storage/file/link.h"
#include "storage/request/location.h"
#include "storage/request/request.h"

// Reaches S3, Google Cloud Storage and Azure. Credentials and endpoints come from the environment,
// and nothing is set up before the first call.
namespace saiplan::storage {

using FileSystemPtr = std::shared_ptr<arrow::fs::FileSystem>;

// For reading. A process has one for each bucket.
struct BucketConnection {
  std::shared_ptr<const ObjectStore> objects;
  std::shared_ptr<Link> link;
};
absl::StatusOr<BucketConnection> ConnectToRead(const Context& context, const Location& location,
                                               const BucketOptions& options);

struct BucketPath {
  FileSystemPtr file_system;
  std::string path;  // "BUCKET/KEY"
};
absl::StatusOr<BucketPath> ConnectToWrite(const Location& location, const BucketOptions& options);

// The code says whether a retry can help. The message is free of credentials.
absl::Status BucketError(const arrow::Status& status);

// The SDKs' calls cannot be interrupted, so they run on other threads, and must own all that they
// use.
using BucketCall = std::function<arrow::Result<std::any>()>;

// Makes a request that only reads, of about `bytes`, when `link` has room. If it is slow, it is
// sent again, and the first answer counts. `prepare` gives the call for each of those tries.
absl::StatusOr<std::any> AskBucket(const Context& context, const std::shared_ptr<Link>& link,
                                   uint64_t bytes,
                                   absl::FunctionRef<absl::StatusOr<BucketCall>()> prepare);

}  // namespace saiplan::storage
