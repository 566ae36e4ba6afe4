#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/file/file.h"
#include "storage/file/throttle.h"
#include "storage/request/location.h"

namespace saiplan::storage {

// One level of a store.
struct Listing {
  std::string path;                      // Canonical.
  std::vector<FilePtr> files;            // Sorted by name.
  std::vector<std::string> folders;      // Sorted.
  std::vector<std::string> other_files;  // Sorted: those that a glance gave only by name.

  bool has_hidden_folders = false;  // Whose names start with a dot, as legacy indexes' do.

  bool Has(const std::string& name) const {
    return std::ranges::binary_search(other_files, name) || Find(name);
  }

  // Null if absent.
  FilePtr Find(std::string_view name) const {
    const auto found = std::ranges::lower_bound(
        files, name, {}, [](const FilePtr& file) -> std::string_view { return file->name(); });
    return found != files.end() && (*found)->name() == name ? *found : nullptr;
  }
};

// A tree of files: the local disk, or a bucket. Paths are like Location::path.
class Store {
 public:
  virtual ~Store() = default;

  // NOT_FOUND if there is no such folder. Leaves out the files that IsUnread names.
  virtual absl::StatusOr<Listing> List(const Context& context, const std::string& path) const = 0;

  // The same, but only Data.db and manifest.json need be among the files. A disk then spares most
  // of its calls.
  virtual absl::StatusOr<Listing> Glance(const Context& context, const std::string& path) const {
    return List(context, path);
  }
};

// Whether a file is of no use in planning or scanning, and so not worth a look.
inline bool IsUnread(std::string_view name) {
  return name.starts_with('.') || name.ends_with("-Filter.db") || name.ends_with("-TOC.txt") ||
         name.ends_with("-Digest.crc32");
}

inline bool IsDataFile(std::string_view name) { return name.ends_with("-Data.db"); }

inline bool IsSaiFile(std::string_view name) { return name.find("-SAI+") != name.npos; }

inline void SortByName(std::vector<FilePtr>& files) { std::ranges::sort(files, {}, &File::name); }

}  // namespace saiplan::storage
