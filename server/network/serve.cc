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
#include "server/network/engine_socket.h"
#include "server/network/reflection.h"
#include "server/network/router.h"
#include "server/network/status_pages.h"
#include "storage/bucket/bucket.h"

namespace saiplan::server {
namespace {

constexpr absl::Duration kEngineQueueTimeout = absl::Minutes(10);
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

// The service with all that stands between it and gRPC.
class Server {
 public:
  Server(const Config& config, std::unique_ptr<Authenticator> access, Log& log)
      : config_(config), access_(std::move(access)), log_(log) {}

  Metrics& metrics() { return metrics_; }

  // Null if it cannot listen.
  std::unique_ptr<grpc::Server> Start(const std::string& address,
                                      std::shared_ptr<grpc::ServerCredentials> credentials,
                                      int* port) {
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, std::move(credentials), port);
    for (const auto& each : services_) builder.RegisterService(each.get());
    Tune(config_, admission_, builder);
    return builder.BuildAndStart();
  }

  // Reloads tokens, and watches the certificate and memory, until one of `signals` comes or it
  // `is_done`.
  void Tend(const sigset_t& signals, absl::FunctionRef<bool()> is_done,
            absl::FunctionRef<void(bool)> set_ready) {
    absl::Status tokens;
    absl::Status certificate;
    Reservation unreserved;
    for (unsigned tick = 1; sigtimedwait(&signals, nullptr, &kTick) < 0 && !is_done(); ++tick) {
      memory_is_short_ = ChargeUnreserved(config_.memory.count, service_.tables(), unreserved) >
                         config_.memory.count;
      if (tick % (kTicksPerSecond * kReloadSeconds) != 0) continue;
      service_.tables().DropIdle();
      Report(log_, "tokens", access_->Reload(), tokens);
      if (config_.tls_cert.empty()) continue;
      Report(log_, "certificate", CheckKeyPair(config_.tls_cert, config_.tls_key), certificate);
      set_ready(certificate.ok());
    }
  }

 private:
  const Config& config_;
  const std::unique_ptr<Authenticator> access_;
  Log& log_;
  Service service_{config_, /*long_lived=*/true, storage::BucketStore};
  std::atomic<bool> memory_is_short_ = false;
  Admission admission_{
      {config_.requests, config_.queue_timeout, [this] { return memory_is_short_.load(); }}};
  Metrics metrics_{service_, admission_};
  Router router_{service_, *access_, admission_, metrics_, log_, config_.log_failures_only};
  const std::array<std::unique_ptr<grpc::Service>, 2> services_ = GrpcServices(router_);
};

sigset_t Block(std::initializer_list<int> numbers) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : numbers) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGHUP, SIG_IGN);
  return signals;
}

}  // namespace

absl::Status ServeParent(const Config& config) {
  const sigset_t signals = Block({SIGTERM});
  std::signal(SIGINT, SIG_IGN);  // A terminal's Ctrl-C is the parent's to handle.
  ASSIGN_OR_RETURN(std::unique_ptr<EngineSocket> socket, EngineSocket::Make());
  // A file of settings may be a server's too. The parent's tasks wait their turn, as no other
  // server could take them.
  Config own = config;
  own.tls_cert = own.tls_client_ca = "";
  own.queue_timeout = std::max(config.queue_timeout, kEngineQueueTimeout);
  own.log_failures_only = true;
  Log log(/*is_silent=*/true);
  Server parts(own, Authenticator::ForOwner(), log);
  const std::unique_ptr<grpc::Server> server =
      parts.Start(socket->address(), grpc::InsecureServerCredentials(), nullptr);
  if (server == nullptr)
    return absl::UnavailableError(absl::StrCat("cannot listen on ", socket->address()));
  std::printf("%s\n", socket->address().c_str());
  std::fflush(stdout);
  parts.Tend(signals, [&] { return socket->IsAbandoned(); }, [](bool) {});
  socket.reset();
  // Cancelled calls clear the snapshots that they made.
  server->Shutdown(absl::ToChronoTime(absl::Now()));
  return absl::OkStatus();
}

absl::Status Serve(const Config& config) {
  sigset_t signals = Block({SIGTERM, SIGINT});
  // Each request works on a thread of its own beside the pool's, so only this bounds them all.
  if (ReadCgroupLimits().cores.value_or(UsableCores()) > config.threads) {
    ConfineToCores(config.threads);
  }
  YieldDisks();

  ASSIGN_OR_RETURN(std::unique_ptr<Authenticator> access, Authenticator::Create(config));
  ASSIGN_OR_RETURN(const auto credentials, Credentials(config));
  ASSIGN_OR_RETURN(Address address, Address::Parse(config.listen));
  Log log;
  Server parts(config, std::move(access), log);

  std::atomic<bool> ready = false;
  std::unique_ptr<StatusPages> pages;
  Address pages_address;
  if (!config.metrics_listen.empty()) {
    ASSIGN_OR_RETURN(pages_address, Address::Parse(config.metrics_listen));
    ASSIGN_OR_RETURN(pages,
                     StatusPages::Start(pages_address, {[&] { return parts.metrics().Render(); },
                                                        [&] { return ready.load(); }}));
  }

  grpc::EnableDefaultHealthCheckService(true);
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  int port = 0;
  const std::unique_ptr<grpc::Server> server = parts.Start(address.ToString(), credentials, &port);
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

  parts.Tend(signals, [] { return false; }, set_ready);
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
