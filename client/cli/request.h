#pragma once

#include "absl/status/statusor.h"
#include "client/cli/flags.h"
#include "saiplan/client.h"
#include "saiplan/v1/planner.pb.h"

namespace saiplan::cli {

// Reads the files that the flags name, and checks their values.
absl::StatusOr<v1::PlanRequest> ToRequest(const Flags& flags);
absl::StatusOr<ConnectOptions> ToConnectOptions(const Flags& flags);

// What --keyspace and --table name, as patterns of the API.
std::vector<std::string> TablePatterns(const Flags& flags);

inline bool IsUrl(std::string_view path) { return path.find("://") != std::string_view::npos; }

}  // namespace saiplan::cli
