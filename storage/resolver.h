#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/context.h"
#include "storage/cache.h"
#include "storage/snapshot.h"

namespace saiplan::storage {

inline constexpr size_t kMaxSources = 10'000;

enum class Consistency : uint8_t {
  kLocalQuorum,
  kOne,
  kTwo,
  kThree,
  kQuorum,
  kLocalOne,
  kEachQuorum,
  kAll,
};

// Source prefixes that a caller may read.
struct Grant {
  bool everything = false;  // The command's own, in-process.
  std::vector<std::string> prefixes;
};

struct SourceRequest {
  std::vector<std::string> sources;
  std::string schema;     // CQL text; optional.
  std::string table;      // [KEYSPACE.]TABLE, where nothing else says which; optional.
  std::string token_map;  // JSON, for folders from several nodes; optional.
  std::string datacenter;
  Consistency consistency = Consistency::kLocalQuorum;
  absl::Duration snapshot_ttl = absl::Hours(6);
  // From an earlier Resolve: replaces all of the above. Untrusted, and checked like sources.
  std::string pin;
  cql::TokenRange slice;  // Only ranges that overlap it, and their nodes, need be resolved.
  // From a split's handle: read exactly these nodes for `slice`.
  std::optional<std::vector<std::string>> replicas;
};

struct Resolved {
  Snapshot snapshot;
  std::vector<std::string> sources;  // Canonical, each naming its snapshot.
  std::string pin;                   // From Pin::Encode.
  bool made_snapshot = false;        // For this request, so the caller must release the pin.
};

struct SidecarOptions {
  std::string ca_file;
  std::string cert_file;
  std::string key_file;
  std::string token_file;
  absl::Duration timeout = absl::Seconds(15);  // Of silence, before a request is sent again.
  std::vector<std::string> local_data;         // Data directories of the node beside this process.
};

// Secrets for reading buckets, beyond what the SDKs find for themselves.
struct BucketOptions {
  std::vector<std::string> sse_c_keys;  // Each is "s3://BUCKET[/PREFIX]=FILE".
  std::string azure_sas_token_file;
};

struct ResolverOptions {
  SidecarOptions sidecar;
  BucketOptions buckets;
  uint64_t disk_bytes_per_second = 0;  // 0 is unlimited.
  uint64_t disk_reads_per_second = 0;
  uint64_t download_bytes_per_second = 0;
};

// Turns sources into files. Thread-safe. Every call looks at the sources again.
class Resolver {
 public:
  static std::unique_ptr<Resolver> Create(const ResolverOptions& options, Cache& cache);
  virtual ~Resolver() = default;

  // PERMISSION_DENIED for anything outside `grant`, however it is spelled or linked.
  virtual absl::StatusOr<Resolved> Resolve(const Context& context, const SourceRequest& request,
                                           const Grant& grant) = 0;

  // Clears the snapshots that `pin` made, and no others.
  virtual absl::Status Release(const Context& context, std::string_view pin,
                               const Grant& grant) = 0;
};

}  // namespace saiplan::storage
