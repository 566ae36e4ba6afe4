#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <openssl/x509.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/heap.h"
#include "base/status.h"
#include "client/cli/commands.h"
#include "client/cli/request.h"
#include "client/cli/signals.h"
#include "client/engine/local_client.h"
#include "storage/cache/cache.h"

namespace saiplan::cli {
namespace {

constexpr int kUnsound = 1;
constexpr int kStatusBase = 64;

void TuneProcess() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  // A packaged OpenSSL looks for its roots where it was built.
  if (access(X509_get_default_cert_file(), R_OK) != 0) {
    for (const char* roots :
         {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}) {
      if (access(roots, R_OK) == 0) setenv("SSL_CERT_FILE", roots, 0);
    }
  }
  // Lets the thread that waits for a message read it, which saves two wake-ups on each.
  setenv("GRPC_EXPERIMENTS", "-event_engine_client,-event_engine_listener", 0);
  // Standard error is for our own messages, unless gRPC's are asked for.
  absl::InitializeLog();
  absl::SetStderrThreshold(std::getenv("GRPC_VERBOSITY") == nullptr
                               ? absl::LogSeverityAtLeast::kFatal
                               : absl::LogSeverityAtLeast::kInfo);
}

absl::Status RunOn(const Program& program, const Job& job, Client& client) {
  if (job.flags.command == "plan") return Plan(job, client);
  if (job.flags.command == "describe") return Describe(job, client);
  if (job.flags.command == "values") return Values(job, client);
  if (job.flags.command == "ls") return Ls(job, client);
  return program.write_rows(job, client);
}

// Whether all was found in order.
absl::StatusOr<bool> Run(const Program& program, Flags flags, Output& output) {
  if (program.hand_over == nullptr && (flags.command == "sql") != (program.sql != nullptr)) {
    return Invalid("this program does not run `", flags.command,
                   "`; run saiplan, which picks the right one");
  }
  const bool serve = flags.command == "serve";
  ASSIGN_OR_RETURN(const server::Config config,
                   server::LoadConfig(flags.config_file, flags.settings, serve));
  KeepFreedMemory(config.memory.count);
  if (flags.server.empty() && !flags.print_config) {
    const absl::Status usable = storage::CheckCache({config.cache_dir});
    if (flags.command == "warm" || flags.command == "cache") RETURN_IF_ERROR(usable);
    if (!usable.ok()) Warn("no_cache", usable.message());
  }
  if (serve) {
    RETURN_IF_ERROR(flags.print_config ? output.Write(ToYaml(config)) : program.serve(config));
    return true;
  }
  if (flags.command == "engine") {
    RETURN_IF_ERROR(program.serve_parent(config));
    return true;
  }
  ASSIGN_OR_RETURN(const v1::PlanRequest request, ToRequest(flags));
  ASSIGN_OR_RETURN(const ConnectOptions connect, ToConnectOptions(flags));
  if (flags.statement == "-") {
    ASSIGN_OR_RETURN(flags.statement, server::ReadTextFile("-"));
  }
  const Job job{flags, config, request, output};
  if (flags.writes_rows()) Interrupts::Hold();
  if (!flags.server.empty()) {
    ASSIGN_OR_RETURN(const std::unique_ptr<Client> remote, program.connect(connect));
    RETURN_IF_ERROR(RunOn(program, job, *remote));
    return true;
  }
  const std::unique_ptr<LocalClient> local = program.open_local(config, connect.timeout);
  if (flags.command == "verify") return Verify(job, *local);
  RETURN_IF_ERROR(flags.command == "warm"    ? Warm(job, *local)
                  : flags.command == "sql"   ? program.sql(job, *local)
                  : flags.command == "cache" ? Cache(job, *local)
                                             : RunOn(program, job, *local));
  return true;
}

int ExitCode(const Program& program, const Flags& flags) {
  Output output;
  const absl::StatusOr<bool> sound =
      Interruptibly(nullptr, [&] { return Run(program, flags, output); });
  if (sound.ok()) return *sound ? 0 : kUnsound;
  if (Interrupts::Caught() != 0) return 128 + Interrupts::Caught();
  if (output.reader_left()) return 0;
  const absl::StatusCode code = sound.status().code();
  std::fputs(absl::StrCat("saiplan: ", absl::StatusCodeToString(code), ": ",
                          sound.status().message(), "\n")
                 .c_str(),
             stderr);
  return kStatusBase + static_cast<int>(code);
}

}  // namespace

int Main(const Program& program, int argc, char** argv) {
  const std::variant<Flags, int> parsed = ParseFlags(argc, argv);
  if (const int* code = std::get_if<int>(&parsed)) return *code;
  if (program.hand_over != nullptr) program.hand_over(std::get<Flags>(parsed), argv);
  TuneProcess();
  // All of ours is closed by now. The libraries' own teardown is slow, and of no use.
  _exit(ExitCode(program, std::get<Flags>(parsed)));
}

}  // namespace saiplan::cli
