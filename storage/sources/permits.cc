#include "storage/sources/permits.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "base/status.h"
#include "storage/listing/catalog.h"

namespace saiplan::storage {
namespace {

absl::StatusOr<std::vector<Location>> ParseSources(std::span<const std::string> sources) {
  if (sources.empty()) return Invalid("no source was given");
  if (sources.size() > kMaxSources) return Invalid("there are over ", kMaxSources, " sources");
  std::vector<Location> locations;
  for (const std::string& text : sources) {
    ASSIGN_OR_RETURN(locations.emplace_back(), Location::Parse(text));
  }
  return locations;
}

absl::Status CheckAlone(const Location& source, size_t count) {
  if (count == 1 || !IsCluster(source)) return absl::OkStatus();
  return Invalid(source.ToString(),
                 " stands for a whole cluster: give no other source, and no token map");
}

absl::StatusOr<PathGuard> Judge(const Location& source, const Grant& grant) {
  ASSIGN_OR_RETURN(PathGuard guard, PathGuard::To(source, grant));
  const absl::Status opened =
      source.is_local() ? guard.Open(source.path, O_PATH).status() : absl::OkStatus();
  if (absl::IsPermissionDenied(opened)) return opened;
  return guard;
}

bool MayListAll(Location source, const Grant& grant) {
  return source.query.erase("snapshot") + source.query.erase("backup") == 0 ||
         PathGuard::To(source, grant).ok();
}

// What `prefix` allows of `source`, if anything. It goes by their spelling, and so tells nothing of
// what lies outside the grant.
std::optional<Location> Overlap(Location source, Location prefix) {
  if (prefix.scheme != source.scheme || (prefix.medusa && !source.medusa) ||
      (!prefix.authority.empty() && prefix.authority != source.authority)) {
    return std::nullopt;
  }
  if (source.is_local()) {
    std::error_code ignored;
    source.path = std::filesystem::absolute(source.path, ignored).lexically_normal();
    if (prefix.query.contains("snapshot"))
      absl::StrAppend(&prefix.path, "/snapshots/", prefix.Parameter("snapshot"));
    prefix.query.erase("snapshot");
  }
  if (!IsWithin(source.path, prefix.path)) {
    if (source.medusa || !IsWithin(prefix.path, source.path)) return std::nullopt;
    source.path = prefix.path;
  }
  for (const auto& [name, value] : prefix.query) {
    std::string& own = source.query[name];
    if (!own.empty() && own != value && own != kLatest) return std::nullopt;
    own = value;
  }
  return source;
}

}  // namespace

absl::StatusOr<std::vector<Permitted>> Permit(std::span<const std::string> sources,
                                              const Grant& grant) {
  ASSIGN_OR_RETURN(const std::vector<Location> locations, ParseSources(sources));
  std::vector<Permitted> permitted;
  for (const Location& location : locations) {
    ASSIGN_OR_RETURN(PathGuard guard, PathGuard::To(location, grant));
    RETURN_IF_ERROR(CheckAlone(location, locations.size()));
    permitted.push_back({location, std::move(guard), false, MayListAll(location, grant)});
  }
  return permitted;
}

absl::StatusOr<std::vector<Permitted>> PermitParts(std::span<const std::string> sources,
                                                   const Grant& grant) {
  ASSIGN_OR_RETURN(const std::vector<Location> locations, ParseSources(sources));
  std::vector<Permitted> permitted;
  const auto add = [&](const Location& location, bool is_narrowed) -> absl::Status {
    ASSIGN_OR_RETURN(PathGuard guard, Judge(location, grant));
    permitted.push_back({location, std::move(guard), is_narrowed, MayListAll(location, grant)});
    return absl::OkStatus();
  };
  for (const Location& source : locations) {
    RETURN_IF_ERROR(CheckAlone(source, locations.size()));
    const absl::Status whole = add(source, false);
    if (whole.ok()) continue;
    std::vector<Location> parts;
    for (const std::string& text : grant.prefixes) {
      const absl::StatusOr<Location> prefix = Location::Parse(text);
      if (auto part = prefix.ok() ? Overlap(source, *prefix) : std::nullopt) parts.push_back(*part);
    }
    // The wider come first, and then stand for those within them.
    std::ranges::sort(parts, {}, [](const Location& part) {
      return std::pair(part.path.size(), part.query.size());
    });
    const size_t first = permitted.size();
    for (const Location& part : parts) {
      const auto covers = [&](const Permitted& other) {
        return IsWithin(part.path, other.location.path) &&
               std::ranges::includes(part.query, other.location.query);
      };
      if (std::ranges::none_of(std::span(permitted).subspan(first), covers))
        add(part, true).IgnoreError();
    }
    if (permitted.size() == first) return whole;
  }
  return permitted;
}

}  // namespace saiplan::storage
