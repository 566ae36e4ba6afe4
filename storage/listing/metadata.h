#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/small_cache.h"
#include "cql/schema.h"
#include "storage/cache/cache.h"
#include "storage/listing/documents.h"

namespace saiplan::storage {

// Reads the small files that describe a snapshot, once for each version of each. Thread-safe.
class Metadata {
 public:
  template <typename T>
  using Result = absl::StatusOr<std::shared_ptr<const T>>;

  explicit Metadata(Cache& cache) : cache_(cache) {}

  Result<std::string> ReadText(const Context& context, const File& file);
  Result<Manifest> ReadManifest(const Context& context, const File& file);
  Result<TokenMap> ReadTokenMap(const Context& context, const File& file);
  Result<std::vector<BackupTable>> ReadBackupManifest(const Context& context, const File& file);
  Result<cql::Schema> ParseSchema(std::string_view text, std::string_view keyspace = {},
                                  std::string_view table = {});

 private:
  static constexpr size_t kMemoBytes = 32 << 20;

  template <typename T, typename Parse>
  Result<T> Read(const Context& context, const File& file, SmallCache<T>& memo, Parse parse);

  Cache& cache_;
  SmallCache<std::string> texts_{kMemoBytes};
  SmallCache<Manifest> manifests_{kMemoBytes};
  SmallCache<TokenMap> token_maps_{kMemoBytes};
  SmallCache<std::vector<BackupTable>> backup_manifests_{kMemoBytes};
  SmallCache<cql::Schema> schemas_{kMemoBytes};
};

// A table's folder, "<table>-<id>", taken apart. Both are empty for any other name.
struct TableFolder {
  explicit TableFolder(std::string_view name);
  std::string table;
  std::string id;  // 32 hex digits.
};

}  // namespace saiplan::storage
