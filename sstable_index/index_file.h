#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "storage/file/file.h"

namespace saiplan::sstable {

// A file of the primary index. With `fetch`, its bytes are zeros until they have been asked for.
struct IndexFile : storage::Blob {
  IndexFile() = default;
  IndexFile(storage::Blob whole) : Blob(std::move(whole)) {}  // NOLINT(google-explicit-constructor)

  // Makes sure of those of these bytes that the file has. False if they cannot be read.
  bool Need(uint64_t offset, uint64_t size) const { return !fetch || fetch(offset, size); }

  std::function<bool(uint64_t offset, uint64_t size)> fetch;
};

}  // namespace saiplan::sstable
