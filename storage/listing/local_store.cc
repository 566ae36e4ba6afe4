#include "storage/listing/local_store.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "base/status.h"
#include "storage/file/local_file.h"

namespace saiplan::storage {
namespace {

class Disk final : public Store {
 public:
  Disk(PathGuard guard, std::shared_ptr<Throttle> throttle, FolderWatch& watch)
      : guard_(std::move(guard)), throttle_(std::move(throttle)), watch_(watch) {}

  absl::StatusOr<Listing> List(const Context&, const std::string& path) const override {
    ASSIGN_OR_RETURN(const PathGuard::Opened opened, guard_.Open(path, O_RDONLY | O_DIRECTORY));
    return watch_.List(opened.descriptor, opened.path,
                       [&](FolderWatch::Watch watch) { return Read(opened, watch); });
  }

 private:
  absl::StatusOr<Listing> Read(const PathGuard::Opened& opened, FolderWatch::Watch watch) const {
    const auto directory = std::make_shared<const LocalDirectory>(opened.path, throttle_);
    Listing listing{.path = opened.path};
    alignas(dirent64) char buffer[32 << 10];
    while (true) {
      const ssize_t size = getdents64(opened.descriptor.number(), buffer, sizeof buffer);
      if (size < 0) return absl::ErrnoToStatus(errno, opened.path);
      if (size == 0) break;
      for (ssize_t offset = 0; offset < size;) {
        const auto* const entry = reinterpret_cast<const dirent64*>(buffer + offset);
        offset += entry->d_reclen;
        if (IsUnread(entry->d_name)) continue;
        if (entry->d_type != DT_DIR) watch(entry->d_name);
        RETURN_IF_ERROR(Add(opened.descriptor, directory, entry->d_name, listing));
      }
    }
    SortByName(listing.files);
    std::ranges::sort(listing.folders);
    return listing;
  }

  absl::Status Add(const Descriptor& folder, const std::shared_ptr<const LocalDirectory>& directory,
                   const char* name, Listing& listing) const {
    std::optional<FileVersion> version = FileVersion::Of(folder.number(), name);
    if (version && version->type == S_IFLNK) {
      listing.has_links = true;
      const absl::StatusOr<PathGuard::Opened> target =
          guard_.Open(absl::StrCat(directory->path, "/", name), O_PATH);
      if (!target.ok()) return IsTableFile(name) ? target.status() : absl::OkStatus();
      version = FileVersion::Of(target->descriptor.number());
    }
    if (!version) {
      const int cause = errno;
      return absl::ErrnoToStatus(cause, absl::StrCat(directory->path, "/", name));
    }
    if (version->type == S_IFREG) {
      listing.files.push_back(std::make_shared<LocalFile>(directory, name, *version));
    } else if (version->type == S_IFDIR) {
      listing.folders.emplace_back(name);
    }
    return absl::OkStatus();
  }

  static bool IsTableFile(std::string_view name) {
    return name.ends_with(".db") || name.ends_with(".cql") || name.ends_with(".json");
  }

  const PathGuard guard_;
  const std::shared_ptr<Throttle> throttle_;
  FolderWatch& watch_;
};

}  // namespace

std::unique_ptr<Store> LocalStore(PathGuard guard, std::shared_ptr<Throttle> throttle,
                                  FolderWatch& watch) {
  return std::make_unique<Disk>(std::move(guard), std::move(throttle), watch);
}

}  // namespace saiplan::storage
