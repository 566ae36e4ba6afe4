#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/descriptor.h"
#include "base/digest.h"
#include "storage/file/file.h"

namespace saiplan::storage {

// One line of the cache's catalogue.
struct CacheEntry {
  std::string name;
  uint64_t bytes = 0;
  absl::Time used;
  bool is_file = false;
};

// The cache's large entries, a file each: the bytes, then their checksum, seeded with the name.
// A file's access time is its last use. Nothing is synced: the checksum catches a torn write.
class CacheFiles {
 public:
  // An entry being written. While it lives, no thread or process can write the same name.
  class Writer {
   public:
    Writer(std::string path, std::string_view name, Descriptor locked);
    ~Writer();

    bool Append(std::string_view bytes);
    bool Publish();
    absl::StatusOr<Blob> Map() const;

   private:
    const std::string path_;
    const Descriptor file_;
    RunningChecksum checksum_;
    uint64_t size_ = 0;
    bool published_ = false;
  };

  explicit CacheFiles(std::string directory) : directory_(std::move(directory)) {}

  // What an entry of `size` bytes takes on disk.
  static uint64_t Footprint(uint64_t size) { return (size + 8 + 4095) / 4096 * 4096; }

  bool Has(const std::string& name) const;  // Whole or damaged.
  std::optional<Blob> Read(const Context& context, const std::string& name) const;
  // Null if the cache cannot be written; `busy` then says whether another writer is the cause.
  std::unique_ptr<Writer> Write(const std::string& name, bool& busy) const;
  void Remove(const std::string& name) const;
  // Also removes what dead writers left.
  std::vector<CacheEntry> List() const;

 private:
  std::string PathOf(std::string_view name) const;

  const std::string directory_;
};

}  // namespace saiplan::storage
