#include "server/network/serve.h"

#include <arrow/memory_pool.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <malloc.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "base/address.h"
#include "base/status.h"
#include "grpc/health/v1/health.pb.h"
#include "server/limits.h"
#include "server/machine.h"
#include "server/network/reflection.h"
#include "server/network/router.h"
#include "server/network/status_pages.h"
#include "storage/bucket/bucket.h"

namespace saiplan::server {
namespace {

constexpr unsigned kReloadSeconds = 1;
constexpr unsigned kTicksPerSecond = 40;
constexpr timespec kTick = {0, 1'000'000'000 / kTicksPerSecond};

// gRPC would start with a mismatched pair, and then fail each handshake.
absl::Status CheckKeyPair(const std::string& cert, const std::string& key) {
  for (const std::string& path : {cert, key}) RETURN_IF_ERROR(ReadTextFile(path).status());
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> tls(SSL_CTX_new(TLS_server_method()),
                                                              SSL_CTX_free);
  SSL_CTX_set_default_passwd_cb(tls.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(tls.get(), cert.c_str()) != 1) {
    return Invalid(cert, " is not a certificate in PEM");
  }
  if (SSL_CTX_use_PrivateKey_file(tls.get(), key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(tls.get()) != 1) {
    return Invalid(key, " is not the unencrypted key of ", cert);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> Credentials(const Config& config) {
  if (config.tls_cert.empty()) return grpc::InsecureServerCredentials();
  if (!config.tls_client_ca.empty()) RETURN_IF_ERROR(ReadTextFile(config.tls_client_ca).status());
  RETURN_IF_ERROR(CheckKeyPair(config.tls_cert, config.tls_key));
  const auto files = std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
      config.tls_key, config.tls_cert, config.tls_client_ca, kReloadSeconds);
  RETURN_IF_ERROR(About("TLS", files->ValidateCredentials()));
  grpc::experimental::TlsServerCredentialsOptions options(files);
  options.watch_identity_key_cert_pairs();
  if (!config.tls_client_ca.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}

void Tune(const Config& config, const Admission& admission, grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  // Spare pollers take over while others handle calls, so that no call starts a thread.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
  const size_t threads = 2 * config.requests + admission.queue_limit() + kMaxReflectionStreams + 32;
  builder.SetResourceQuota(
      grpc::ResourceQuota()
          .SetMaxThreads(static_cast<int>(threads))
          .Resize(std::max<size_t>(config.memory.count / 2, 8 * kMaxRequestBytes)));
  std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> interceptors;
  interceptors.push_back(std::make_unique<ReflectionLimit>());
  builder.experimental().SetInterceptorCreators(std::move(interceptors));
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
  // A client's certificate is checked only when it connects. Calls that run are left to finish.
  if (!config.tls_client_ca.empty()) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, 5 * 60'000);
  }
}

// Logs a fault when it begins, changes or ends.
void Report(Log& log, std::string_view subject, absl::Status now, absl::Status& last) {
  if (now == last) return;
  log.Write(
      now.ok() ? LogLine("info", absl::StrCat(subject, "_mended"))
               : LogLine("error", absl::StrCat(subject, "_unusable")).Text("error", now.message()));
  last = std::move(now);
}

std::string AccessOf(const Config& config) {
  const auto has_token = [](const Identity& identity) { return !identity.token_file.empty(); };
  const bool has_tokens =
      !config.token_file.empty() || std::ranges::any_of(config.identities, has_token);
  const char* transport = config.tls_cert.empty()        ? "plaintext"
                          : config.tls_client_ca.empty() ? "tls"
                                                         : "mutual_tls";
  return absl::StrCat(transport, has_tokens ? "+tokens" : "");
}

// A quarter of `memory` is for what reserves nothing, such as the libraries' own buffers. Whatever
// they take beyond that is charged to the budget, so that the rest makes room. Gives the private
// memory.
uint64_t ChargeUnreserved(uint64_t memory, OpenTables& tables, Reservation& charged) {
  uint64_t taken = PrivateMemory();
  if (taken > memory / 4 * 3) {
    malloc_trim(0);
    arrow::default_memory_pool()->ReleaseUnused();
    taken = PrivateMemory();
  }
  Context context;
  const View view(tables, context);
  charged = nullptr;
  const uint64_t allowed = tables.reserved_bytes() + memory / 4;
  if (taken > allowed) charged = Charge(view, taken - allowed);
  return taken;
}

// Reloads tokens, and watches the certificate and memory, until one of `signals` comes.
void Tend(const Config& config, const sigset_t& signals, Authenticator& access, Log& log,
          OpenTables& tables, std::atomic<bool>& memory_is_short,
          absl::FunctionRef<void(bool)> set_ready) {
  absl::Status tokens;
  absl::Status certificate;
  Reservation unreserved;
  for (unsigned tick = 1; sigtimedwait(&signals, nullptr, &kTick) < 0; ++tick) {
    memory_is_short =
        ChargeUnreserved(config.memory.count, tables, unreserved) > config.memory.count;
    if (tick % (kTicksPerSecond * kReloadSeconds) != 0) continue;
    tables.DropIdle();
    Report(log, "tokens", access.Reload(), tokens);
    if (config.tls_cert.empty()) continue;
    Report(log, "certificate", CheckKeyPair(config.tls_cert, config.tls_key), certificate);
    set_ready(certificate.ok());
  }
}

}  // namespace

absl::Status Serve(const Config& config) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGHUP, SIG_IGN);
  // Each request works on a thread of its own beside the pool's, so only this bounds them all.
  if (ReadCgroupLimits().cores.value_or(UsableCores()) > config.threads) {
    ConfineToCores(config.threads);
  }
  YieldDisks();

  ASSIGN_OR_RETURN(const std::unique_ptr<Authenticator> access, Authenticator::Create(config));
  ASSIGN_OR_RETURN(const auto credentials, Credentials(config));
  ASSIGN_OR_RETURN(Address address, Address::Parse(config.listen));
  Log log;
  Service service(config, /*long_lived=*/true, storage::BucketStore);
  std::atomic<bool> memory_is_short = false;
  Admission admission(
      {config.requests, config.queue_timeout, [&] { return memory_is_short.load(); }});
  Metrics metrics(service, admission);
  Router router{service, *access, admission, metrics, log, config.log_failures_only};
  const auto services = GrpcServices(router);

  std::atomic<bool> ready = false;
  std::unique_ptr<StatusPages> pages;
  Address pages_address;
  if (!config.metrics_listen.empty()) {
    ASSIGN_OR_RETURN(pages_address, Address::Parse(config.metrics_listen));
    ASSIGN_OR_RETURN(pages, StatusPages::Start(pages_address, {[&] { return metrics.Render(); },
                                                               [&] { return ready.load(); }}));
  }

  grpc::EnableDefaultHealthCheckService(true);
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(address.ToString(), credentials, &port);
  for (const auto& each : services) builder.RegisterService(each.get());
  Tune(config, admission, builder);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", config.listen,
                                               ": the port is in use, or the address is not ours"));
  }
  address.port = static_cast<uint16_t>(port);
  const auto set_ready = [&](bool now) {
    if (ready.exchange(now) == now) return;
    for (const char* name : {"", "saiplan.v1.Planner"}) {
      server->GetHealthCheckService()->SetServingStatus(name, now);
    }
  };
  set_ready(true);
  std::printf("listening on %s\n", address.ToString().c_str());
  if (pages) std::printf("metrics on %s\n", pages_address.ToString().c_str());
  std::fflush(stdout);
  log.Write(LogLine("info", "ready")
                .Text("listen", address.ToString())
                .Text("access", AccessOf(config))
                .Number("threads", config.threads)
                .Number("memory", config.memory.count)
                .Number("requests", config.requests));

  for (const std::string& prefix : config.allow) {
    if (prefix.starts_with('/') &&
        ::access(prefix.substr(0, prefix.find('?')).c_str(), R_OK) != 0) {
      log.Write(LogLine("warning", "allowed_folder_unreadable").Text("folder", prefix));
    }
  }

  Tend(config, signals, *access, log, service.tables(), memory_is_short, set_ready);
  log.Write(LogLine("info", "draining"));
  ready = false;
  // Another Ctrl-C ends the process at once.
  sigdelset(&signals, SIGTERM);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  server->GetHealthCheckService()->Shutdown();
  server->Shutdown(absl::ToChronoTime(absl::Now() + config.drain_timeout));
  log.Write(LogLine("info", "stopped"));
  return absl::OkStatus();
}

}  // namespace saiplan::server
