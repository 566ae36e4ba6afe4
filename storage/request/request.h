#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "cql/token.h"

// What a caller asks of storage, and the settings for reaching it.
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

}  // namespace saiplan::storage
