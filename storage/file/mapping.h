#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/descriptor.h"
#include "storage/file/file.h"

namespace saiplan::storage {

// A mapped file. If the file is cut short, what is gone reads as zeros and the process lives. So
// whoever reads a mapping must check it before using what was read.
class Mapping {
 public:
  // Maps the first `size` bytes of the file at `path`. With `watches_writes`, a later write to it
  // counts as a cut.
  static absl::StatusOr<Blob> Make(const Descriptor& file, uint64_t size, std::string path,
                                   bool watches_writes = false);
  ~Mapping();

  // UNAVAILABLE, naming the file, once it has been cut.
  absl::Status Check() const;

 private:
  bool WasWritten() const;

  std::string path_;
  std::span<char> bytes_;
  std::string tail_;                                        // A copy of the last bytes.
  std::optional<std::pair<uint64_t, absl::Time>> written_;  // The inode and its time, if watched.
  std::optional<size_t> slot_;
};

// A blob in memory that the budget counts, which `fill` writes.
absl::StatusOr<Blob> FillBlob(const Context& context, uint64_t size,
                              absl::FunctionRef<absl::Status(std::span<char>)> fill);

// All of a file, as such a blob.
absl::StatusOr<Blob> ReadWhole(const Context& context, const File& file);

}  // namespace saiplan::storage
