#pragma once

#include "absl/status/statusor.h"
#include "client/cli/flags.h"
#include "client/cli/output.h"
#include "saiplan/client.h"
#include "server/config.h"

namespace saiplan {
class LocalClient;
}

namespace saiplan::cli {

// What every command is given.
struct Job {
  const Flags& flags;
  const server::Config& config;
  const v1::PlanRequest& request;
  Output& output;
};

absl::Status Plan(const Job& job, Client& client);
absl::Status Scan(const Job& job, Client& client);
absl::Status Describe(const Job& job, Client& client);
absl::Status Values(const Job& job, Client& client);
absl::Status Warm(const Job& job, LocalClient& client);
absl::Status Cache(const Job& job, LocalClient& client);

// Clears the snapshots that `pin` made, and warns of any that stay.
void Release(Client& client, const std::string& pin);

// Whether no index was found at fault.
absl::StatusOr<bool> Verify(const Job& job, LocalClient& client);

}  // namespace saiplan::cli
