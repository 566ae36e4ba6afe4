#pragma once

#include <utility>

#include "base/single_flight.h"
#include "base/status.h"
#include "storage/cache/cache.h"
#include "storage/file/local_file.h"
#include "storage/file/mapping.h"

namespace saiplan::storage {

// A Data.db that will be read whole, and again later. If it is remote and not large, the first read
// loads it through the cache.
class CachedFile final : public File {
 public:
  CachedFile(Cache& cache, FilePtr file) : cache_(cache), file_(std::move(file)) {}

  const std::string& name() const override { return file_->name(); }
  std::string location() const override { return file_->location(); }
  uint64_t size() const override { return file_->size(); }
  bool is_local() const override { return file_->is_local(); }
  const Link* link() const override { return file_->link(); }
  absl::StatusOr<std::string> Identity(const Context& context) const override {
    return file_->Identity(context);
  }

  absl::Status ReadAt(const Context& context, uint64_t offset, std::span<char> out) const override {
    if (is_local() || size() > kLargestKept) return file_->ReadAt(context, offset, out);
    RETURN_IF_ERROR(CheckBounds(*this, offset, out.size()));
    ASSIGN_OR_RETURN(const Blob blob,
                     blob_.Keep(context, [&] { return cache_.Load(context, *file_); }));
    blob.bytes.copy(out.data(), out.size(), offset);
    return blob.mapping ? blob.mapping->Check() : absl::OkStatus();
  }

 private:
  // Larger ones would push the indexes out.
  static constexpr uint64_t kLargestKept = 64 << 20;

  Cache& cache_;
  const FilePtr file_;
  mutable SingleFlight<Blob> blob_;
};

}  // namespace saiplan::storage
