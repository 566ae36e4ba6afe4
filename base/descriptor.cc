#include "base/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace saiplan {

Descriptor Descriptor::Open(const std::string& path, int flags) {
  // O_NONBLOCK, so that a pipe in a file's place cannot hang the call.
  return Descriptor(open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0600));
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

bool Descriptor::Read(uint64_t offset, std::span<char> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(number_, out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count == 0) errno = ENODATA;
    if (count <= 0) return false;
    offset += count;
    out = out.subspan(count);
  }
  return true;
}

bool Descriptor::Write(uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(number_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    offset += count;
    bytes.remove_prefix(count);
  }
  return true;
}

bool Descriptor::LockByte(uint64_t offset) const {
  struct flock lock{
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(offset), .l_len = 1};
  return fcntl(number_, F_OFD_SETLK, &lock) == 0;
}

bool Descriptor::IsAt(const std::string& path) const {
  struct stat held{};
  struct stat named{};
  return fstat(number_, &held) == 0 && stat(path.c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

}  // namespace saiplan
