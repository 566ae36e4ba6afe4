#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/descriptor.h"
#include "storage/file/file.h"
#include "storage/file/throttle.h"

namespace saiplan::storage {

// What tells one version of a local file from any other. It leaves out ctime, which each new hard
// link changes, and has the birth time, since a copy may get both an old inode number and mtime.
struct FileVersion {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified_nanos = 0;
  int64_t born_nanos = 0;
  uint64_t type = 0;  // S_IFREG, S_IFDIR or S_IFLNK, for example.

  // Of `name` in an open directory, or of `descriptor` itself if `name` is empty. Follows no link.
  static std::optional<FileVersion> Of(int descriptor, const char* name = "");
  bool operator==(const FileVersion&) const = default;
};

struct LocalDirectory {
  std::string path;
  std::shared_ptr<Throttle> throttle;
};

// Holds no descriptor between reads. So any number can exist, each read notices a file that was
// replaced, and a cleared snapshot gives its disk space back.
class LocalFile final : public File {
 public:
  LocalFile(std::shared_ptr<const LocalDirectory> directory, std::string name, FileVersion version);

  const std::string& name() const override { return name_; }
  std::string location() const override;
  uint64_t size() const override { return version_.size; }
  bool is_local() const override { return true; }
  absl::Time modified() const override { return absl::FromUnixNanos(version_.modified_nanos); }
  absl::StatusOr<std::string> Identity(const Context& context) const override;
  uint64_t fingerprint() const override { return fingerprint_; }
  absl::Status ReadAt(const Context& context, uint64_t offset, std::span<char> out) const override;
  absl::Status ReadEach(const Context& context, std::span<const Read> reads) const override;
  void WillNeed(uint64_t offset, uint64_t size) const override;

  absl::StatusOr<Blob> Map(const Context& context) const;

 private:
  absl::StatusOr<Descriptor> Open() const;
  absl::Status CheckUnchanged(const Descriptor& descriptor) const;

  const std::shared_ptr<const LocalDirectory> directory_;
  const std::string name_;
  const FileVersion version_;
  const uint64_t fingerprint_;
};

// DATA_LOSS unless `file` has `size` bytes at `offset`: another file must have pointed there.
absl::Status CheckBounds(const File& file, uint64_t offset, uint64_t size);

// The error for a file that is no longer the version that was listed.
absl::Status Changed(std::string_view location);

}  // namespace saiplan::storage
