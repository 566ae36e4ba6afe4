#include "storage/request/path_guard.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <filesystem>

#include "base/status.h"

namespace saiplan::storage {
namespace {

namespace fs = std::filesystem;

absl::Status Denied(std::string_view source) {
  return absl::PermissionDeniedError(
      absl::StrCat(source, " is outside the sources that are allowed (see --allow)"));
}

std::string RealPath(const Descriptor& file, std::error_code& error) {
  // The standard library's call would ask for the link's size first, which slows a large listing.
  std::array<char, PATH_MAX> path;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t size =
      readlink(absl::StrCat("/proc/self/fd/", file.number()).c_str(), path.data(), path.size());
  error = {size < 0 ? errno : 0, std::generic_category()};
  return {path.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

// Whether all but the path fits. A store's prefix also covers the Medusa backups below it.
bool Covers(const Location& prefix, const Location& source) {
  return prefix.scheme == source.scheme && (!prefix.medusa || source.medusa) &&
         (prefix.authority.empty() || prefix.authority == source.authority) &&
         std::ranges::includes(source.query, prefix.query);
}

}  // namespace

absl::StatusOr<PathGuard> PathGuard::To(const Location& source, const Grant& grant) {
  if (grant.everything) return Everything();
  PathGuard guard(false);
  for (const std::string& text : grant.prefixes) {
    absl::StatusOr<Location> prefix = Location::Parse(text);
    if (!prefix.ok()) continue;
    if (prefix->is_local() && prefix->query.contains("snapshot")) {
      absl::StrAppend(&prefix->path, "/snapshots/", prefix->Parameter("snapshot"));
      prefix->query.clear();
    }
    if (!Covers(*prefix, source)) continue;
    if (!source.is_local() && IsWithin(source.path, prefix->path)) return guard;
    guard.roots_.push_back(std::move(prefix->path));
  }
  if (source.is_local()) return guard;
  return Denied(source.ToString());
}

bool PathGuard::Allows(const std::string& real_path) const {
  // A root that begins a real path is itself real, which saves resolving it.
  const auto as_given = [&](const std::string& root) { return IsWithin(real_path, root); };
  const auto resolved = [&](const std::string& root) {
    std::error_code error;
    const fs::path real_root = fs::canonical(root, error);
    return !error && IsWithin(real_path, real_root.native());
  };
  return everything_ || std::ranges::any_of(roots_, as_given) ||
         std::ranges::any_of(roots_, resolved);
}

// True if the last part of `path` that exists is allowed. A dangling link could point anywhere.
bool PathGuard::MayExplainFailure(const std::string& path) const {
  if (everything_) return true;
  std::error_code error;
  fs::path existing = path;
  while (existing.has_relative_path() && !fs::exists(fs::symlink_status(existing, error))) {
    existing = existing.parent_path();
  }
  existing = fs::canonical(existing, error);
  return !error && Allows(existing);
}

absl::StatusOr<PathGuard::Opened> PathGuard::Open(const std::string& path, int flags) const {
  std::error_code error;
  // Walking "/other/x/../../allowed" would tell whether /other/x exists.
  const bool is_plain = path.starts_with('/') && path.find("/..") == path.npos;
  const std::string walked =
      everything_ || is_plain ? path : fs::absolute(path, error).lexically_normal().native();
  Opened opened{Descriptor::Open(walked, flags)};
  if (!opened.descriptor) {
    const int cause = errno;
    if (!MayExplainFailure(walked)) return Denied(path);
    if (cause != ENOTDIR) return absl::ErrnoToStatus(cause, path);
    return Invalid(path, " is not a folder; give the snapshot's folder");
  }
  opened.path = RealPath(opened.descriptor, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read /proc/self/fd");
  if (!Allows(opened.path)) return Denied(path);
  return opened;
}

Descriptor PathGuard::Reach(const Descriptor& start, const std::string& path) const {
  Descriptor folder(openat(start.number(), path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  std::error_code error;
  const std::string real_path = RealPath(folder, error);
  return !error && Allows(real_path) ? std::move(folder) : Descriptor();
}

}  // namespace saiplan::storage
