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
absl::Status Export(const Job& job, Client& client);
absl::Status Ls(const Job& job, Client& client);
absl::Status Describe(const Job& job, Client& client);
absl::Status Values(const Job& job, Client& client);
absl::Status Sql(const Job& job, LocalClient& client);
absl::Status Warm(const Job& job, LocalClient& client);
absl::Status Cache(const Job& job, LocalClient& client);

// Clears the snapshots that `pin` made, and warns of any that stay.
void Release(Client& client, const std::string& pin);

// Whether no index was found at fault.
absl::StatusOr<bool> Verify(const Job& job, LocalClient& client);

// The parts of the command that differ between its programs. Those that need Arrow, gRPC or DuckDB
// are null in `saiplan`, whose `hand_over` then becomes `saiplan-full` or `saiplan-sql`.
struct Program {
  void (*hand_over)(const Flags&, char** argv) = nullptr;
  std::unique_ptr<LocalClient> (*open_local)(const server::Config&,
                                             absl::Duration timeout) = nullptr;
  decltype(Client::Connect)* connect = nullptr;
  absl::Status (*serve)(const server::Config&) = nullptr;
  absl::Status (*serve_parent)(const server::Config&) = nullptr;
  decltype(Scan)* write_rows = nullptr;  // For scan and export.
  decltype(Sql)* sql = nullptr;
};

int Main(const Program& program, int argc, char** argv);

}  // namespace saiplan::cli
