#include "client/cli/hand_over.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "client/cli/commands.h"
#include "client/cli/local_client.h"
#include "server/network/serve.h"
#include "storage/bucket.h"

namespace saiplan {
namespace {

constexpr int kCannotExecute = 127;

bool IsInBucket(const std::string& source) {
  const absl::StatusOr<storage::Location> location = storage::Location::Parse(source);
  return location.ok() && !location->is_local() && !location->is_sidecar();
}

absl::Status HandedOver() { return absl::InternalError("only saiplan-full does this"); }

}  // namespace

void cli::HandOverIfNeeded(const Flags& flags, char** argv) {
  if (flags.command != "scan" && flags.command != "serve" && flags.server.empty() &&
      std::ranges::none_of(flags.sources, IsInBucket)) {
    return;
  }
  std::error_code ignored;
  const std::filesystem::path full =
      std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename("saiplan-full");
  execv(full.c_str(), argv);
  std::perror(full.c_str());
  _exit(kCannotExecute);
}

// The entrances to Arrow and gRPC. Defining them here keeps the real ones from being linked.

absl::Status cli::Scan(const Job&, Client&) { return HandedOver(); }

absl::StatusOr<std::unique_ptr<RowSplits>> cli::LocalClient::Scan(const v1::PlanRequest&) {
  return HandedOver();
}

absl::Status server::Serve(const Config&) { return HandedOver(); }

absl::StatusOr<std::unique_ptr<Client>> Client::Connect(const ConnectOptions&) {
  return HandedOver();
}

// NOLINTBEGIN(performance-unnecessary-value-param): the real one keeps the throttle.
absl::StatusOr<std::unique_ptr<storage::Store>> storage::BucketStore(const Context&,
                                                                     const Location&,
                                                                     const BucketOptions&,
                                                                     std::shared_ptr<Throttle>) {
  return HandedOver();
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace saiplan
