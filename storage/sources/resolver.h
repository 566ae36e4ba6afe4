#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/context.h"
#include "storage/cache/cache.h"
#include "storage/listing/catalog.h"
#include "storage/request/request.h"
#include "storage/request/resolved.h"

namespace saiplan::storage {

class Store;
class Throttle;
struct Location;
using OpenBucketStore = absl::StatusOr<std::unique_ptr<Store>>(const Context&, const Location&,
                                                               const BucketOptions&,
                                                               std::shared_ptr<Throttle>);

struct ResolverOptions {
  OpenBucketStore* open_bucket = nullptr;  // BucketStore, in a program that links Arrow.
  SidecarOptions sidecar;
  BucketOptions buckets;
  uint64_t disk_bytes_per_second = 0;  // 0 is unlimited.
  uint64_t disk_reads_per_second = 0;
  uint64_t download_bytes_per_second = 0;
};

// Whether Resolve failed just because the sources hold several tables, which are there to be
// pinned.
bool IsOfSeveralTables(const absl::Status& status);

// Turns sources into files. Thread-safe. Every call looks at the sources again, except that a pin
// may get the remote files that were listed for it in the last seconds.
class Resolver {
 public:
  static std::unique_ptr<Resolver> Create(const ResolverOptions& options, Cache& cache);
  virtual ~Resolver() = default;

  // PERMISSION_DENIED for anything outside `grant`, however it is spelled or linked.
  virtual absl::StatusOr<Resolved> Resolve(const Context& context, const SourceRequest& request,
                                           const Grant& grant) = 0;

  // The `wanted` tables of the sources, as far as `grant` allows, with their snapshots.
  virtual absl::StatusOr<Catalog> List(const Context& context, std::span<const std::string> sources,
                                       std::span<const TableName> wanted, const Grant& grant) = 0;

  // The sources of each `wanted` table, all in one snapshot or backup.
  virtual absl::StatusOr<Choice> Choose(const Context& context,
                                        std::span<const std::string> sources,
                                        std::span<const TableName> wanted, const Grant& grant) = 0;

  // Clears the snapshots that `pin` made, and no others.
  virtual absl::Status Release(const Context& context, std::string_view pin,
                               const Grant& grant) = 0;
};

}  // namespace saiplan::storage
