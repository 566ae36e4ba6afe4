#include "storage/listing/local_store.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "base/status.h"

namespace saiplan::storage {
namespace {

constexpr size_t kMaxLinkedFolders = 64;  // Each stays open until the listing is made.

bool IsTableFile(std::string_view name) {
  return name.ends_with(".db") || name.ends_with(".cql") || name.ends_with(".json");
}

// Follows the symbolic links of one folder, and has the guard judge each folder that they point
// into only once.
struct Links {
  const PathGuard& guard;
  const Descriptor& folder;
  FolderWatch::Watch watch;
  LocalListing& listing;
  std::map<std::string, Descriptor> reached;

  // None unless the link names a regular file in a folder that is allowed.
  std::optional<FileVersion> Follow(const char* name) {
    char buffer[PATH_MAX];
    const ssize_t size = readlinkat(folder.number(), name, buffer, sizeof buffer);
    const std::string_view target(buffer, std::max<ssize_t>(size, 0));
    const size_t last_part = target.rfind('/') + 1;
    const std::string file(target.substr(last_part));
    if (!IsPlainName(file) || reached.size() > kMaxLinkedFolders) return std::nullopt;
    const auto [place, is_new] =
        reached.try_emplace(absl::StrCat(target.substr(0, last_part), "."));
    auto& [path, parent] = *place;
    if (is_new && (parent = guard.Reach(folder, path))) {
      watch(parent, ".");
      listing.linked_folders[path] = FileVersion::Of(parent.number()).value_or(FileVersion());
    }
    if (!parent) return std::nullopt;
    watch(parent, file);
    const std::optional<FileVersion> version = FileVersion::Of(parent.number(), file.c_str());
    return version && version->type == S_IFREG ? version : std::nullopt;
  }
};

class Disk final : public Store {
 public:
  Disk(PathGuard guard, std::shared_ptr<Throttle> throttle, FolderWatch& watch)
      : guard_(std::move(guard)), throttle_(std::move(throttle)), watch_(watch) {}

  absl::StatusOr<Listing> List(const Context&, const std::string& path) const override {
    ASSIGN_OR_RETURN(const PathGuard::Opened opened, guard_.Open(path, O_RDONLY | O_DIRECTORY));
    // Nothing watches the way to a linked folder, and the listing may be from another's grant.
    const auto still_holds = [&](const LocalListing& kept) {
      return std::ranges::all_of(kept.linked_folders, [&](const auto& linked) {
        const Descriptor folder = guard_.Reach(opened.descriptor, linked.first);
        return folder && FileVersion::Of(folder.number()) == linked.second;
      });
    };
    return watch_.List(opened.descriptor, opened.path, still_holds, [&](FolderWatch::Watch watch) {
      return Read(opened, watch, /*is_glance=*/false);
    });
  }

  absl::StatusOr<Listing> Glance(const Context&, const std::string& path) const override {
    ASSIGN_OR_RETURN(const PathGuard::Opened opened, guard_.Open(path, O_RDONLY | O_DIRECTORY));
    return Read(opened, [](const Descriptor&, std::string_view) {}, /*is_glance=*/true);
  }

 private:
  absl::StatusOr<LocalListing> Read(const PathGuard::Opened& opened, FolderWatch::Watch watch,
                                    bool is_glance) const {
    const auto directory = std::make_shared<const LocalDirectory>(opened.path, throttle_);
    LocalListing listing{{.path = opened.path}};
    Links links{guard_, opened.descriptor, watch, listing};
    alignas(dirent64) char buffer[32 << 10];
    while (const ssize_t size = getdents64(opened.descriptor.number(), buffer, sizeof buffer)) {
      if (size < 0) return absl::ErrnoToStatus(errno, opened.path);
      for (ssize_t offset = 0; offset < size;) {
        const auto* const entry = reinterpret_cast<const dirent64*>(buffer + offset);
        offset += entry->d_reclen;
        const std::string_view name = entry->d_name;
        listing.has_hidden_folders |=
            entry->d_type == DT_DIR && name.starts_with('.') && IsPlainName(name);
        if (IsUnread(name)) continue;
        if (entry->d_type == DT_DIR) {
          listing.folders.emplace_back(name);
          continue;
        }
        if (is_glance && entry->d_type == DT_REG && !IsDataFile(name) && name != "manifest.json") {
          listing.other_files.emplace_back(name);
          continue;
        }
        if (entry->d_type != DT_LNK) watch(opened.descriptor, entry->d_name);
        RETURN_IF_ERROR(Add(links, directory, entry->d_name, listing));
      }
    }
    SortByName(listing.files);
    std::ranges::sort(listing.folders);
    std::ranges::sort(listing.other_files);
    return listing;
  }

  absl::Status Add(Links& links, const std::shared_ptr<const LocalDirectory>& directory,
                   const char* name, LocalListing& listing) const {
    std::optional<FileVersion> version = FileVersion::Of(links.folder.number(), name);
    const bool is_link = version && version->type == S_IFLNK;
    if (is_link) version = links.Follow(name);
    if (is_link && !version) {
      listing.has_other_links = true;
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
