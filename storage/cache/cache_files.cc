#include "storage/cache/cache_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>

#include "absl/time/clock.h"
#include "base/bytes.h"
#include "base/checkpoint.h"
#include "base/digest.h"
#include "base/status.h"
#include "storage/file/mapping.h"

namespace saiplan::storage {
namespace {

constexpr std::string_view kPartial = ".part";
// Smaller entries are copied to the heap, where later damage to the cache cannot reach them.
constexpr uint64_t kSmallestMapped = 4 << 20;

void MarkUsed(const Descriptor& file) {
  const std::array<timespec, 2> times = {absl::ToTimespec(absl::Now()), {0, UTIME_OMIT}};
  futimens(file.number(), times.data());
}

}  // namespace

CacheFiles::Writer::Writer(std::string path, std::string_view name, Descriptor locked)
    : path_(std::move(path)), file_(std::move(locked)), checksum_(Checksum(name)) {}

CacheFiles::Writer::~Writer() {
  const std::string partial = absl::StrCat(path_, kPartial);
  if (!published_ && file_.IsAt(partial)) unlink(partial.c_str());
  flock(file_.number(), LOCK_UN);  // A mapping would keep the lock past the descriptor.
}

bool CacheFiles::Writer::Append(std::string_view bytes) {
  checksum_.Add(bytes);
  bool is_written = true;
  // In pieces, so that a request can end during a long write.
  ForEachPiece(bytes, [&](std::string_view piece) {
    is_written = is_written && file_.Write(size_, piece);
    size_ += piece.size();
  });
  return is_written;
}

bool CacheFiles::Writer::Publish() {
  std::string footer;
  AppendLittle<uint64_t>(checksum_.value(), footer);
  const std::string partial = absl::StrCat(path_, kPartial);
  published_ = file_.Write(size_, footer) && file_.IsAt(partial) &&
               rename(partial.c_str(), path_.c_str()) == 0;
  MarkUsed(file_);
  return published_;
}

absl::StatusOr<Blob> CacheFiles::Writer::Map() const {
  ASSIGN_OR_RETURN(Blob blob, Mapping::Make(file_, size_, path_, /*watches_writes=*/true));
  const std::string_view name = std::string_view(path_).substr(path_.rfind('/') + 1);
  if (Checksum(blob.bytes, Checksum(name)) != checksum_.value()) {
    return Damaged(path_, " changed while it was being written");
  }
  return blob;
}

std::string CacheFiles::PathOf(std::string_view name) const {
  return absl::StrCat(directory_, "/", name);
}

bool CacheFiles::Has(const std::string& name) const {
  return access(PathOf(name).c_str(), F_OK) == 0;
}

std::optional<Blob> CacheFiles::Read(const Context& context, const std::string& name) const {
  const std::string path = PathOf(name);
  const Descriptor file = Descriptor::Open(path, O_RDONLY | O_NOFOLLOW);
  struct stat status{};
  if (!file || fstat(file.number(), &status) != 0) return std::nullopt;
  const uint64_t size = status.st_size;
  absl::StatusOr<Blob> blob =
      size >= kSmallestMapped
          ? Mapping::Make(file, size, path, /*watches_writes=*/true)
          : FillBlob(context, size, [&](auto out) {
              return file.Read(0, out) ? absl::OkStatus() : Damaged("cut short");
            });
  if (!blob.ok() || size < sizeof(uint64_t)) return std::nullopt;
  blob->bytes.remove_suffix(sizeof(uint64_t));
  const auto stored = LoadLittle<uint64_t>(blob->bytes.data() + blob->bytes.size());
  if (Checksum(blob->bytes, Checksum(name)) != stored) return std::nullopt;
  MarkUsed(file);
  return *std::move(blob);
}

std::unique_ptr<CacheFiles::Writer> CacheFiles::Write(const std::string& name, bool& busy) const {
  const std::string partial = absl::StrCat(PathOf(name), kPartial);
  Descriptor file = Descriptor::Open(partial, O_RDWR | O_CREAT | O_NOFOLLOW);
  busy = false;
  if (!file) return nullptr;
  if (flock(file.number(), LOCK_EX | LOCK_NB) != 0) {
    busy = errno == EWOULDBLOCK;
    return nullptr;
  }
  busy = !file.IsAt(partial);  // The last holder published it between our two calls.
  if (busy) return nullptr;
  // Truncating makes ext4 flush the file on close, so do it only to what a dead writer left.
  if (lseek(file.number(), 0, SEEK_END) != 0 && ftruncate(file.number(), 0) != 0) return nullptr;
  return std::make_unique<Writer>(PathOf(name), name, std::move(file));
}

void CacheFiles::Remove(const std::string& name) const { unlink(PathOf(name).c_str()); }

std::vector<CacheEntry> CacheFiles::List() const {
  std::vector<CacheEntry> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator item(directory_, error), end; item != end;
       item.increment(error)) {
    const std::string name = item->path().filename();
    struct stat status{};
    if (name.ends_with(kPartial)) {
      bool busy = false;
      Write(name.substr(0, name.size() - kPartial.size()), busy);  // Abandoning it removes it.
    } else if (lstat(item->path().c_str(), &status) == 0) {
      entries.push_back({name, Footprint(std::max<off_t>(status.st_size, 8) - 8),
                         absl::TimeFromTimespec(status.st_atim), true});
    }
  }
  return entries;
}

}  // namespace saiplan::storage
