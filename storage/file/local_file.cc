#include "storage/file/local_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cerrno>

#include "base/digest.h"
#include "base/status.h"
#include "storage/file/mapping.h"

namespace saiplan::storage {
namespace {

int64_t Nanos(const statx_timestamp& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

std::string_view BytesOf(const FileVersion& version) {
  static_assert(std::has_unique_object_representations_v<FileVersion>);
  return {reinterpret_cast<const char*>(&version), sizeof version};
}

}  // namespace

std::optional<FileVersion> FileVersion::Of(int descriptor, const char* name) {
  struct statx status{};
  if (statx(descriptor, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW,
            STATX_TYPE | STATX_INO | STATX_SIZE | STATX_MTIME | STATX_BTIME, &status) != 0) {
    return std::nullopt;
  }
  return FileVersion{.device = makedev(status.stx_dev_major, status.stx_dev_minor),
                     .inode = status.stx_ino,
                     .size = status.stx_size,
                     .modified_nanos = Nanos(status.stx_mtime),
                     .born_nanos = (status.stx_mask & STATX_BTIME) ? Nanos(status.stx_btime) : 0,
                     .type = static_cast<uint64_t>(status.stx_mode & S_IFMT)};
}

absl::Status CheckBounds(const File& file, uint64_t offset, uint64_t size) {
  if (offset <= file.size() && size <= file.size() - offset) return absl::OkStatus();
  return Damaged(file.location(), ": ", size, " bytes are needed at offset ", offset,
                 ", but the file ends at ", file.size());
}

absl::Status Changed(std::string_view location) {
  return absl::FailedPreconditionError(
      absl::StrCat(location, " was changed or deleted while it was being read"));
}

LocalFile::LocalFile(std::shared_ptr<const LocalDirectory> directory, std::string name,
                     FileVersion version)
    : directory_(std::move(directory)),
      name_(std::move(name)),
      version_(version),
      fingerprint_(Checksum(BytesOf(version), Checksum(name_, Checksum(directory_->path))) | 1) {}

std::string LocalFile::location() const { return absl::StrCat(directory_->path, "/", name_); }

absl::StatusOr<std::string> LocalFile::Identity(const Context&) const {
  return absl::StrCat(BytesOf(version_), name_);
}

absl::StatusOr<Descriptor> LocalFile::Open() const {
  Descriptor descriptor = Descriptor::Open(location(), O_RDONLY);
  if (descriptor) return descriptor;
  const int error = errno;
  return error == ENOENT ? Changed(location()) : absl::ErrnoToStatus(error, location());
}

absl::Status LocalFile::CheckUnchanged(const Descriptor& descriptor) const {
  return FileVersion::Of(descriptor.number()) == version_ ? absl::OkStatus() : Changed(location());
}

absl::Status LocalFile::ReadAt(const Context& context, uint64_t offset, std::span<char> out) const {
  const Read read = {offset, out};
  return ReadEach(context, {&read, 1});
}

absl::Status LocalFile::ReadEach(const Context& context, std::span<const Read> reads) const {
  for (const Read& read : reads) {
    RETURN_IF_ERROR(CheckBounds(*this, read.offset, read.out.size()));
    RETURN_IF_ERROR(directory_->throttle->Take(context, read.out.size()));
  }
  ASSIGN_OR_RETURN(const Descriptor descriptor, Open());
  const auto fill = [&](const Read& read) { return descriptor.Read(read.offset, read.out); };
  const int error = std::ranges::all_of(reads, fill) ? 0 : errno;
  RETURN_IF_ERROR(CheckUnchanged(descriptor));
  return error == 0 ? absl::OkStatus() : absl::ErrnoToStatus(error, location());
}

void LocalFile::WillNeed(uint64_t offset, uint64_t size) const {
  // The kernel cuts a longer hint down to the disk's read-ahead, of which this is the usual least.
  constexpr uint64_t kLongestHint = 128 << 10;
  // The disk would read ahead of the budget.
  if (directory_->throttle->Cost(size) > absl::ZeroDuration()) return;
  const Descriptor descriptor = Descriptor::Open(location(), O_RDONLY);
  for (uint64_t done = 0; done < size; done += kLongestHint) {
    posix_fadvise(descriptor.number(), static_cast<off_t>(offset + done),
                  static_cast<off_t>(std::min(size - done, kLongestHint)), POSIX_FADV_WILLNEED);
  }
}

absl::StatusOr<Blob> LocalFile::Map(const Context& context) const {
  // Which pages will be touched is unknown, so all count against the budget.
  RETURN_IF_ERROR(directory_->throttle->Take(context, size()));
  ASSIGN_OR_RETURN(const Descriptor descriptor, Open());
  absl::StatusOr<Blob> blob = Mapping::Make(descriptor, size(), location());
  RETURN_IF_ERROR(CheckUnchanged(descriptor));
  return About(location(), std::move(blob));
}

}  // namespace saiplan::storage
