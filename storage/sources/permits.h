#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/request/location.h"
#include "storage/request/path_guard.h"

// Judges all the sources of a request before any is contacted.
namespace saiplan::storage {

struct Permitted {
  Location location;
  PathGuard guard;
  bool is_narrowed = false;  // It is what the grant allows within a source, and not that source.
  bool may_list_all = true;  // Else the grant is for just the snapshot or backup that it names.
};

absl::StatusOr<std::vector<Permitted>> Permit(std::span<const std::string> sources,
                                              const Grant& grant);

// The same, but for a source that is not allowed it gives the parts of it that are.
absl::StatusOr<std::vector<Permitted>> PermitParts(std::span<const std::string> sources,
                                                   const Grant& grant);

inline bool IsCluster(const Location& source) { return source.medusa || source.is_sidecar(); }

}  // namespace saiplan::storage
