// The program `saiplan`. Loading Arrow and gRPC would make a small plan take 123 ms, not 33.

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "client/cli/commands.h"
#include "client/engine/local_client.h"
#include "storage/request/location.h"

namespace saiplan {
namespace {

constexpr int kCannotExecute = 127;

bool IsInBucket(const std::string& source) {
  const absl::StatusOr<storage::Location> location = storage::Location::Parse(source);
  return location.ok() && !location->is_local() && !location->is_sidecar();
}

void HandOverIfNeeded(const cli::Flags& flags, char** argv) {
  if (!flags.writes_rows() && flags.command != "serve" && flags.command != "engine" &&
      flags.server.empty() && std::ranges::none_of(flags.sources, IsInBucket)) {
    return;
  }
  std::error_code ignored;
  const std::filesystem::path full =
      std::filesystem::read_symlink("/proc/self/exe", ignored)
          .replace_filename(flags.command == "sql" ? "saiplan-sql" : "saiplan-full");
  execv(full.c_str(), argv);
  std::perror(full.c_str());
  _exit(kCannotExecute);
}

std::unique_ptr<LocalClient> OpenLocal(const server::Config& config, absl::Duration timeout) {
  return std::make_unique<LocalClient>(config, timeout);
}

}  // namespace
}  // namespace saiplan

int main(int argc, char** argv) {
  return saiplan::cli::Main({saiplan::HandOverIfNeeded, saiplan::OpenLocal}, argc, argv);
}
