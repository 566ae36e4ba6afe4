#pragma once

#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace saiplan::storage {

// A source, or a prefix of sources, taken apart.
struct Location {
  bool medusa = false;    // The scheme began with "medusa+".
  std::string scheme;     // "file", "sidecar", "sidecars", "s3", "gs" or "abfs".
  std::string authority;  // A bucket, or HOST:PORT.
  // Decoded. A local one is as it was given; any other is empty or like "/a/b", without dots.
  std::string path;
  std::map<std::string, std::string> query;

  // Errors repeat nothing of `text` that could be a credential.
  static absl::StatusOr<Location> Parse(std::string_view text);

  bool is_local() const { return scheme == "file"; }
  bool is_sidecar() const { return scheme.starts_with("sidecar"); }
  std::string Parameter(const std::string& name) const;  // Empty if absent.
  std::string ToString() const;                          // Parses back to the same.
};

// Percent-encodes one segment of a URL's path, or one value of its query.
std::string Escape(std::string_view text);

// Whether `name` can only mean an entry of one folder.
bool IsPlainName(std::string_view name);

// Whether `path` is `root` or lies below it.
bool IsWithin(std::string_view path, std::string_view root);

}  // namespace saiplan::storage
