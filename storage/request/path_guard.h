#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/descriptor.h"
#include "storage/request/location.h"
#include "storage/request/request.h"

namespace saiplan::storage {

// What a grant allows of one source.
class PathGuard {
 public:
  // PERMISSION_DENIED for a remote source outside the grant. Local ones are judged by Open.
  static absl::StatusOr<PathGuard> To(const Location& source, const Grant& grant);

  static PathGuard Everything() { return PathGuard(true); }

  struct Opened {
    Descriptor descriptor;
    std::string path;  // Absolute, and free of links.
  };

  // Opens a local path and judges where it really led, so that no link can be swapped in between.
  // Outside the grant, what exists and what does not get the same PERMISSION_DENIED.
  absl::StatusOr<Opened> Open(const std::string& path, int flags) const;

  // The folder that `path` leads to from the folder `start`, for looking at its entries. None if
  // it is outside the grant, or cannot be opened.
  Descriptor Reach(const Descriptor& start, const std::string& path) const;

 private:
  explicit PathGuard(bool everything) : everything_(everything) {}
  bool Allows(const std::string& real_path) const;
  bool MayExplainFailure(const std::string& path) const;

  bool everything_;
  std::vector<std::string> roots_;
};

}  // namespace saiplan::storage
