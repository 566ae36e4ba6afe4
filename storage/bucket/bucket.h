#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "storage/file/throttle.h"
#include "storage/listing/store.h"
#include "storage/request/location.h"
#include "storage/request/request.h"

namespace saiplan::storage {

// The bucket that `location` lies in: on S3, Google Cloud Storage or Azure.
absl::StatusOr<std::unique_ptr<Store>> BucketStore(const Context& context, const Location& location,
                                                   const BucketOptions& options,
                                                   std::shared_ptr<Throttle> throttle);

}  // namespace saiplan::storage
