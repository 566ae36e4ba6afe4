#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/context.h"
#include "storage/file/file.h"

namespace saiplan::storage {

struct CacheOptions {
  std::string directory;  // Empty: $XDG_CACHE_HOME/saiplan.
  uint64_t max_bytes = uint64_t{10} << 30;
};

struct CacheStats {
  std::string directory;
  uint64_t max_bytes = 0;
  uint64_t files = 0;  // Downloads and large values.
  uint64_t file_bytes = 0;
  uint64_t values = 0;  // Small values, in the database.
  uint64_t value_bytes = 0;
};

// Downloaded files and derived data, kept between runs. Thread-safe, and several processes may
// share it. Any fault of the cache costs time, never an answer.
class Cache {
 public:
  static std::unique_ptr<Cache> Open(const CacheOptions& options);
  virtual ~Cache() = default;

  // A whole file: mapped if it is local, else downloaded once however many callers ask.
  virtual absl::StatusOr<Blob> Load(const Context& context, const File& file) = 0;

  // Makes a later Load quick, and reads nothing that the cache has already.
  virtual absl::Status Fetch(const Context& context, const File& file) {
    return Load(context, file).status();
  }

  // Whether a remote file has been downloaded, and is still here.
  virtual bool Has(const Context& /*context*/, const File& /*file*/) { return false; }
  virtual bool WouldKeep(const File& /*file*/) { return true; }

  // Derived data. `key` must name everything that shaped it. Get gives exactly what Put was given,
  // as one blob, or nothing.
  virtual std::optional<Blob> Get(const Context& context, std::string_view key) = 0;
  virtual void Put(std::string_view key, std::span<const std::string_view> parts) = 0;

  // A private folder for files that have no name and do not count as entries. Empty if none.
  virtual std::string ScratchFolder() { return ""; }

  // Walks the whole cache.
  virtual CacheStats Stats() = 0;
  // Removes all that saiplan put in the directory, and nothing else. Safe beside running servers.
  virtual absl::Status Clear() = 0;
};

// Makes the cache's folder, or says why nothing can be kept there. A Cache would go on in silence.
absl::Status CheckCache(const CacheOptions& options);

}  // namespace saiplan::storage
