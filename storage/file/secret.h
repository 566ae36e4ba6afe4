#pragma once

#include <algorithm>
#include <fstream>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace saiplan::storage {

// The first word of the file that the setting `flag` names. An error repeats neither, since the
// secret itself may have been given in place of the path.
inline absl::StatusOr<std::string> ReadSecret(const std::string& path, std::string_view flag) {
  std::string secret;
  std::ifstream(path) >> secret;
  if (secret.starts_with("\xEF\xBB\xBF")) secret.erase(0, 3);
  if (!secret.empty() && std::ranges::all_of(secret, absl::ascii_isgraph)) return secret;
  return absl::FailedPreconditionError(absl::StrCat(flag, " is missing, or holds no token or key"));
}

}  // namespace saiplan::storage
