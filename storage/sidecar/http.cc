#include "storage/sidecar/http.h"

#include <algorithm>
#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <list>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/address.h"
#include "base/mutex.h"
#include "base/status.h"
#include "storage/file/secret.h"

namespace saiplan::storage {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
namespace ssl = asio::ssl;
using asio::ip::tcp;
using boost::system::error_code;

constexpr size_t kMaxIdleConnections = 64;
constexpr size_t kBufferBytes = 64 << 10;
constexpr absl::Duration kConnectPatience = absl::Seconds(5);
constexpr absl::Duration kTlsFilesLife = absl::Seconds(10);

// A peer's TLS alert, such as for a client certificate that it lacks, will come again on any retry.
absl::Status Failure(const error_code& error) {
  if (error.category() == asio::error::get_ssl_category()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "TLS failed: ", error.message(), "; check --sidecar-ca, --sidecar-cert and --sidecar-key"));
  }
  return absl::AbortedError(error.message());
}

// Each has its own event loop, run by the thread that is using it.
class Connection {
 public:
  explicit Connection(std::string key) : key_(std::move(key)) { input_.reserve(kBufferBytes); }

  const std::string& key() const { return key_; }
  bool was_answered() const { return was_answered_; }
  bool is_reusable() const { return is_reusable_; }

  absl::Status Connect(const Context& context, const Endpoint& endpoint,
                       std::shared_ptr<ssl::context> tls) {
    std::vector<tcp::endpoint> addresses;
    if (IsIpAddress(endpoint.address)) {
      addresses.emplace_back(asio::ip::make_address(endpoint.address), endpoint.port);
    } else {
      RETURN_IF_ERROR(Await(context, kConnectPatience, [&](auto done) {
        resolver_.async_resolve(endpoint.address, std::to_string(endpoint.port),
                                [&addresses, done](error_code error, const auto& found) {
                                  addresses.assign(found.begin(), found.end());
                                  done(error);
                                });
      }));
    }
    RETURN_IF_ERROR(Await(context, kConnectPatience,
                          [&](auto done) { asio::async_connect(socket_, addresses, done); }));
    error_code ignored;
    socket_.set_option(tcp::no_delay(true), ignored);
    if (!tls) return absl::OkStatus();
    tls_context_ = std::move(tls);
    tls_.emplace(socket_, *tls_context_);
    SSL* const session = tls_->native_handle();
    if (!IsIpAddress(endpoint.host)) SSL_set_tlsext_host_name(session, endpoint.host.c_str());
    if (SSL_set1_host(session, endpoint.host.c_str()) != 1) {
      return absl::InvalidArgumentError("no certificate can have this host name");
    }
    return Await(context, kConnectPatience,
                 [&](auto done) { tls_->async_handshake(ssl::stream_base::client, done); });
  }

  absl::Status RoundTrip(const Context& context, const http::request<http::empty_body>& message,
                         const HttpRequest& request) {
    was_answered_ = is_reusable_ = false;
    RETURN_IF_ERROR(Await(context, request.patience,
                          [&](auto done) { http::async_write(stream_, message, done); }));
    http::response_parser<http::buffer_body> parser;
    parser.body_limit(std::numeric_limits<uint64_t>::max());
    RETURN_IF_ERROR(Await(context, request.patience, [&](auto done) {
      http::async_read_header(stream_, input_, parser, done);
    }));
    was_answered_ = true;
    HttpHead head{.status = static_cast<int>(parser.get().result_int()),
                  .content_range = parser.get()[http::field::content_range],
                  .retry_after = parser.get()[http::field::retry_after]};
    if (parser.content_length()) head.content_length = *parser.content_length();
    RETURN_IF_ERROR(request.on_head(head));
    while (!parser.is_done()) {
      parser.get().body() = {.data = body_.data(), .size = body_.size()};
      const absl::Status status = Await(context, request.patience, [&](auto done) {
        http::async_read_some(stream_, input_, parser, done);
      });
      RETURN_IF_ERROR(request.on_body({body_.data(), body_.size() - parser.get().body().size}));
      RETURN_IF_ERROR(status);
    }
    is_reusable_ = parser.keep_alive() && input_.size() == 0;
    return absl::OkStatus();
  }

 private:
  // The socket, through TLS if there is any.
  struct Stream {
    using executor_type = tcp::socket::executor_type;
    executor_type get_executor() const { return connection.socket_.get_executor(); }
    template <typename Buffers, typename Handler>
    void async_read_some(const Buffers& buffers, Handler&& handler) {
      if (connection.tls_)
        return connection.tls_->async_read_some(buffers, std::forward<Handler>(handler));
      connection.socket_.async_read_some(buffers, std::forward<Handler>(handler));
    }
    template <typename Buffers, typename Handler>
    void async_write_some(const Buffers& buffers, Handler&& handler) {
      if (connection.tls_)
        return connection.tls_->async_write_some(buffers, std::forward<Handler>(handler));
      connection.socket_.async_write_some(buffers, std::forward<Handler>(handler));
    }
    Connection& connection;
  };

  // Runs the operation that `start` begins, until it ends, stalls, or is no longer wanted.
  template <typename Start>
  absl::Status Await(const Context& context, absl::Duration patience, Start start) {
    std::optional<error_code> result;
    start([&result](error_code error, auto&&...) { result = error; });
    const absl::Time limit = absl::Now() + patience;
    absl::Status status;
    loop_.restart();
    do {
      loop_.run_for(std::chrono::milliseconds(20));
      status = context.Check();
      if (status.ok() && !result && absl::Now() > limit) {
        was_answered_ = true;  // So that it does not pass for a connection closed while idle.
        status = absl::AbortedError(absl::StrCat("no answer for ", absl::FormatDuration(patience)));
      }
    } while (status.ok() && !result);
    if (status.ok())
      return !*result || *result == http::error::need_buffer ? status : Failure(*result);
    error_code ignored;
    socket_.close(ignored);
    resolver_.cancel();
    loop_.run();
    return status;
  }

  const std::string key_;
  asio::io_context loop_{1};
  tcp::resolver resolver_{loop_};
  tcp::socket socket_{loop_};
  std::shared_ptr<ssl::context> tls_context_;
  std::optional<ssl::stream<tcp::socket&>> tls_;
  Stream stream_{*this};
  boost::beast::flat_buffer input_;
  std::array<char, kBufferBytes> body_;
  bool was_answered_ = false;
  bool is_reusable_ = false;
};

}  // namespace

class HttpClient::Pool {
 public:
  explicit Pool(SidecarOptions options) : options_(std::move(options)) {}

  absl::Status RoundTrip(const Context& context, const Endpoint& endpoint,
                         const HttpRequest& request) {
    http::request<http::empty_body> message(http::string_to_verb(request.method), request.target,
                                            11);
    message.set(http::field::host, endpoint.Authority());
    message.set(http::field::user_agent, "saiplan");
    if (!request.range.empty()) message.set(http::field::range, request.range);
    if (!options_.token_file.empty()) {
      if (!endpoint.tls && !Address{endpoint.address}.IsLoopback()) {
        return absl::FailedPreconditionError(
            "a bearer token is not sent in the clear; use sidecars://");
      }
      ASSIGN_OR_RETURN(const std::string token,
                       ReadSecret(options_.token_file, "--sidecar-token-file"));
      message.set(http::field::authorization, "Bearer " + token);
    }
    message.prepare_payload();

    const std::string key = absl::StrCat(endpoint.tls, endpoint.address, " ", endpoint.Authority());
    while (true) {
      std::unique_ptr<Connection> connection = TakeIdle(key);
      const bool was_idle = connection != nullptr;
      if (!was_idle) {
        ASSIGN_OR_RETURN(connection, Connect(context, endpoint, key));
      }
      const absl::Status status = connection->RoundTrip(context, message, request);
      if (was_idle && absl::IsAborted(status) && !connection->was_answered()) continue;
      if (connection->is_reusable()) KeepIdle(std::move(connection));
      return status;
    }
  }

 private:
  absl::StatusOr<std::unique_ptr<Connection>> Connect(const Context& context,
                                                      const Endpoint& endpoint,
                                                      const std::string& key) try {
    std::shared_ptr<ssl::context> tls;
    if (endpoint.tls) {
      ASSIGN_OR_RETURN(tls, TlsContext());
    }
    auto connection = std::make_unique<Connection>(key);
    const absl::Status status = connection->Connect(context, endpoint, std::move(tls));
    if (absl::IsAborted(status))
      return absl::UnavailableError(absl::StrCat("cannot connect: ", status.message()));
    RETURN_IF_ERROR(status);
    return connection;
  } catch (const boost::system::system_error& error) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot open a connection: ", error.code().message()));
  }

  absl::StatusOr<std::shared_ptr<ssl::context>> TlsContext() {
    const Lock lock(mutex_);
    if (absl::Now() < tls_expiry_) return tls_;
    auto tls = std::make_shared<ssl::context>(ssl::context::tls_client);
    SSL_CTX_set_min_proto_version(tls->native_handle(), TLS1_2_VERSION);
    tls->set_verify_mode(ssl::verify_peer);
    tls->set_password_callback([](auto...) { return std::string(); });  // Never ask the terminal.
    error_code error;
    const auto unreadable = [&](std::string_view flag) {
      return absl::FailedPreconditionError(
          absl::StrCat("cannot use ", flag, ": ", error.message()));
    };
    options_.ca_file.empty() ? tls->set_default_verify_paths(error)
                             : tls->load_verify_file(options_.ca_file, error);
    if (error) return unreadable("--sidecar-ca");
    if (!options_.cert_file.empty()) {
      tls->use_certificate_chain_file(options_.cert_file, error);
      if (error) return unreadable("--sidecar-cert");
      tls->use_private_key_file(options_.key_file.empty() ? options_.cert_file : options_.key_file,
                                ssl::context::pem, error);
      if (error) return unreadable("--sidecar-key");
    }
    tls_expiry_ = absl::Now() + kTlsFilesLife;
    return tls_ = std::move(tls);
  }

  std::unique_ptr<Connection> TakeIdle(const std::string& key) {
    const Lock lock(mutex_);
    const auto found = std::ranges::find(idle_, key, &Connection::key);
    if (found == idle_.end()) return nullptr;
    std::unique_ptr<Connection> connection = std::move(*found);
    idle_.erase(found);
    return connection;
  }

  void KeepIdle(std::unique_ptr<Connection> connection) {
    const Lock lock(mutex_);
    idle_.push_front(std::move(connection));
    if (idle_.size() > kMaxIdleConnections) idle_.pop_back();
  }

  const SidecarOptions options_;
  Mutex mutex_;
  std::list<std::unique_ptr<Connection>> idle_ ABSL_GUARDED_BY(mutex_);  // The latest first.
  std::shared_ptr<ssl::context> tls_ ABSL_GUARDED_BY(mutex_);
  absl::Time tls_expiry_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

HttpClient::HttpClient(SidecarOptions options)
    : pool_(std::make_unique<Pool>(std::move(options))) {}
HttpClient::~HttpClient() = default;

absl::Status HttpClient::RoundTrip(const Context& context, const Endpoint& endpoint,
                                   const HttpRequest& request) {
  return pool_->RoundTrip(context, endpoint, request);
}

std::string Endpoint::Authority() const { return Address{host, port}.ToString(); }

bool IsIpAddress(const std::string& host) {
  error_code error;
  asio::ip::make_address(host, error);
  return !error;
}

}  // namespace saiplan::storage
