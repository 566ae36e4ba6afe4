#include "client/cpp/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/address.h"
#include "base/status.h"

namespace saiplan::client {
namespace {

constexpr absl::Duration kReleaseTimeout = absl::Seconds(30);

absl::StatusOr<std::string> ReadPem(const std::string& path) {
  if (path.empty()) return "";
  const std::ifstream in(path);
  if (!in) return absl::ErrnoToStatus(errno, path);
  return (std::ostringstream() << in.rdbuf()).str();
}

grpc::ChannelArguments TunedArguments(const Address& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  // A fixed window of several messages, so that a plan need not wait for it to grow.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 8 << 20);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20);
  if (address.IsLoopback()) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return arguments;
}

}  // namespace

absl::Status Connection::Open(const ConnectOptions& options) {
  ASSIGN_OR_RETURN(const Address address, Address::Parse(options.address));
  if (options.cert_file.empty() != options.key_file.empty()) {
    return Invalid("a client certificate and its key go together");
  }
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return Invalid("a token must be one word of printable ASCII");
  }
  auto credentials = grpc::InsecureChannelCredentials();
  if (options.tls || !options.ca_file.empty() || !options.cert_file.empty()) {
    grpc::SslCredentialsOptions tls;
    ASSIGN_OR_RETURN(tls.pem_root_certs, ReadPem(options.ca_file));
    ASSIGN_OR_RETURN(tls.pem_cert_chain, ReadPem(options.cert_file));
    ASSIGN_OR_RETURN(tls.pem_private_key, ReadPem(options.key_file));
    credentials = grpc::SslCredentials(tls);
  } else if (!options.token.empty() && !address.IsLoopback()) {
    return Invalid("a token is sent only over TLS or to loopback");
  }
  options_ = options;
  const auto channel = grpc::CreateCustomChannel("dns:///" + address.ToString(), credentials,
                                                 TunedArguments(address));
  stubs_ = {std::make_unique<PlannerStub>(channel), std::make_unique<FlightStub>(channel)};
  return absl::OkStatus();
}

void Connection::Cancel() {
  const Lock lock(mutex_);
  cancelled_ = true;
  for (grpc::ClientContext* context : running_) context->TryCancel();
}

void Stream::Prepare(bool is_release) {
  const ConnectOptions& options = connection_.options_;
  absl::Duration timeout = options.timeout;
  if (is_release) {
    timeout = std::min(timeout, kReleaseTimeout);
  } else {
    const Lock lock(connection_.mutex_);
    connection_.running_.insert(&context_);
    if (connection_.cancelled_) context_.TryCancel();
  }
  if (timeout != absl::InfiniteDuration()) {
    context_.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  }
  if (!options.token.empty()) context_.AddMetadata("authorization", "Bearer " + options.token);
}

Stream::~Stream() {
  if (!outcome_) {
    context_.TryCancel();
    Finish().IgnoreError();
  }
  const Lock lock(connection_.mutex_);
  connection_.running_.erase(&context_);
}

absl::Status Stream::Finish() {
  const grpc::Status status = reader_->Finish();
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  // Flight errors repeat their code.
  std::string message = status.error_message();
  // TLS gives a client that it refuses no reason.
  if (code == absl::StatusCode::kUnavailable && absl::StrContains(message, "failed to connect") &&
      !absl::StrContains(message, "Connection refused")) {
    message += " (does the server need TLS, another CA or a client certificate?)";
  }
  return outcome_.emplace(code, absl::StripPrefix(message, absl::StatusCodeToString(code) + ": "));
}

absl::StatusOr<bool> Stream::Read(google::protobuf::MessageLite& response) {
  grpc::ByteBuffer bytes;
  if (outcome_ || !reader_->Read(&bytes)) {
    RETURN_IF_ERROR(outcome_ ? *outcome_ : Finish());
    return false;
  }
  grpc::ProtoBufferReader input(&bytes);
  if (response.ParseFromZeroCopyStream(&input)) return true;
  context_.TryCancel();
  Finish().IgnoreError();
  return outcome_.emplace(absl::InternalError("the server's response does not parse"));
}

absl::Status Stream::ReadOnly(google::protobuf::MessageLite& response) {
  ASSIGN_OR_RETURN(const bool first, Read(response));
  ASSIGN_OR_RETURN(const bool second, Read(response));
  return first && !second ? absl::OkStatus() : absl::InternalError("expected one response");
}

}  // namespace saiplan::client
