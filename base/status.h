#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define RETURN_IF_ERROR(expression)                                      \
  do {                                                                   \
    if (absl::Status status_ = (expression); !status_.ok()) [[unlikely]] \
      return status_;                                                    \
  } while (false)

#define SAIPLAN_CONCAT_INNER(a, b) a##b
#define SAIPLAN_CONCAT(a, b) SAIPLAN_CONCAT_INNER(a, b)
#define SAIPLAN_ASSIGN_OR_RETURN(result, target, ...) \
  auto result = (__VA_ARGS__);                        \
  if (!result.ok()) [[unlikely]]                      \
    return std::move(result).status();                \
  target = *std::move(result)
#define ASSIGN_OR_RETURN(target, ...) \
  SAIPLAN_ASSIGN_OR_RETURN(SAIPLAN_CONCAT(result_, __LINE__), target, __VA_ARGS__)

namespace saiplan {

// Puts `subject` before the message of a failure, and keeps its code.
inline absl::Status About(std::string_view subject, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(subject, ": ", status.message())};
}

template <typename T>
absl::StatusOr<T> About(std::string_view subject, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return About(subject, result.status());
}

// The error for a request or a setting that makes no sense.
template <typename... Parts>
[[gnu::cold]] absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The error for bytes that break their format.
template <typename... Parts>
[[gnu::cold]] absl::Status Damaged(const Parts&... parts) {
  return absl::DataLossError(absl::StrCat(parts...));
}

}  // namespace saiplan
