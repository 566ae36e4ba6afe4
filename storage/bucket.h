#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "storage/location.h"
#include "storage/store.h"
#include "storage/throttle.h"

namespace saiplan::storage {

// The bucket that `location` lies in: on S3, Google Cloud Storage or Azure.
absl::StatusOr<std::unique_ptr<Store>> BucketStore(const Context& context, const Location& location,
                                                   const BucketOptions& options,
                                                   std::shared_ptr<Throttle> throttle);

}  // namespace saiplan::storage
