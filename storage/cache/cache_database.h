#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "storage/cache/cache_files.h"
#include "storage/file/file.h"

namespace saiplan::storage {

// The cache's small values and their catalogue, in RocksDB, which is opened on first need, and for
// reading only until there is something to write: that is several times quicker. One process at a
// time may write it; the others read what it held when they came. A database that reports damage
// is started afresh.
class CacheDatabase {
 public:
  explicit CacheDatabase(std::string directory) : directory_(std::move(directory)) {}

  // What a value of `size` bytes takes on disk, with its keys and its line of the catalogue.
  static uint64_t Footprint(uint64_t size) { return size + 128; }

  std::optional<Blob> Read(const std::string& name);
  bool Write(const std::string& name, std::string value);
  bool IsWritable() { return ForWriting() != nullptr; }
  void Remove(std::span<const std::string> names);
  std::vector<CacheEntry> List();
  void Close();

 private:
  class Session;
  // Null if there is no database, or if it cannot be written.
  std::shared_ptr<Session> ForReading();
  std::shared_ptr<Session> ForWriting();
  void DropIfStale() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string directory_;
  Mutex mutex_;
  std::shared_ptr<Session> session_ ABSL_GUARDED_BY(mutex_);
  absl::Time next_review_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  absl::Time next_claim_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace saiplan::storage
