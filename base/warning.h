#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace saiplan {

// Something that the caller should know, though the request succeeded.
struct Warning {
  std::string kind;  // One of the labels in docs/warnings.md.
  std::string message;
};

// "a, b, c and 7 more", for a message that must stay short however many things it is about.
inline std::string FirstFew(std::span<const std::string> names) {
  const size_t shown = std::min<size_t>(names.size(), 10);
  return absl::StrCat(
      absl::StrJoin(names.first(shown), ", "),
      shown < names.size() ? absl::StrCat(" and ", names.size() - shown, " more") : "");
}

}  // namespace saiplan
