#include "server/network/router.h"

#include <grpcpp/support/method_handler.h>

#include <algorithm>
#include <new>
#include <random>

#include "absl/strings/ascii.h"
#include "base/checkpoint.h"
#include "base/status.h"
#include "proto/methods.h"
#include "server/text.h"

namespace saiplan::server {
namespace {

using When = Exchange::When;
constexpr char kRequestId[] = "x-request-id";

template <typename Request, auto kMethod>
absl::Status Unary(Service& service, Exchange& exchange) {
  ASSIGN_OR_RETURN(const Request request, exchange.Parse<Request>());
  ASSIGN_OR_RETURN(const auto response, (service.*kMethod)(exchange.call(), request));
  return exchange.Send(response, When::kLast);
}

template <typename Request, auto kMethod>
absl::Status Streaming(Service& service, Exchange& exchange) {
  ASSIGN_OR_RETURN(const Request request, exchange.Parse<Request>());
  return (service.*kMethod)(exchange.call(), request, [&exchange](const auto& response) {
    bool is_last = false;
    if constexpr (requires { response.has_totals(); }) is_last = response.has_totals();
    return exchange.Send(response, is_last ? When::kLast : When::kSoon);
  });
}

absl::Status Release(Service& service, Exchange& exchange) {
  ASSIGN_OR_RETURN(const auto request, exchange.Parse<v1::ReleaseRequest>());
  RETURN_IF_ERROR(service.Release(exchange.call(), request));
  return exchange.Send(v1::ReleaseResponse(), When::kLast);
}

std::string_view Header(const grpc::ServerContext& context, const char* name) {
  const auto found = context.client_metadata().find(name);
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

absl::StatusOr<const Caller*> Identify(const Access& access, const grpc::ServerContext& context) {
  const auto peer = context.auth_context();
  std::vector<std::string_view> names;
  if (peer != nullptr && peer->IsPeerAuthenticated()) {
    for (const char* property : {"x509_subject_alternative_name", "x509_common_name"}) {
      for (const grpc::string_ref& name : peer->FindPropertyValues(property)) {
        names.emplace_back(name.data(), name.size());
      }
    }
  }
  return access.Identify(Header(context, "authorization"), names);
}

}  // namespace

Router::Router(const Parts& parts)
    : parts_(parts), next_id_(uint64_t{std::random_device()()} << 32) {
  using Api = server::Service;
  // Reflection lists a service under the name of its last method, and has no schema of Flight.
  Route(wire::kGetFlightInfo, GetFlightInfo);
  Route(wire::kGetSchema, GetSchema);
  Route(wire::kDoGet, DoGet);
  Route(wire::kPlan, Streaming<v1::PlanRequest, &Api::Plan>);
  Route(wire::kExplain, Unary<v1::PlanRequest, &Api::Explain>);
  Route(wire::kPlanKeys, Streaming<v1::PlanKeysRequest, &Api::PlanKeys>);
  Route(wire::kListValues, Streaming<v1::ListValuesRequest, &Api::ListValues>);
  Route(wire::kDescribeTable, Unary<v1::DescribeTableRequest, &Api::DescribeTable>);
  Route(wire::kPin, Unary<v1::PinRequest, &Api::Pin>);
  Route(wire::kRelease, Release);
}

// On the wire, a unary call is a stream of one response.
void Router::Route(const char* path, Handler handler) {
  const std::string_view full = path;
  const std::string_view method = full.substr(full.rfind('/') + 1);
  const bool is_flight = full.starts_with("/arrow.");
  const auto run = [=](Router* router, grpc::ServerContext* context,
                       const grpc::ByteBuffer* request, Exchange::Writer* writer) {
    Exchange exchange(*context, *request, *writer, router->parts_.admission);
    const absl::Status status = router->Run(method, handler, *context, exchange);
    if (status.ok()) return grpc::Status::OK;
    // A status travels in a header, where a byte may take three and 8 KiB is the usual limit.
    return grpc::Status(
        static_cast<grpc::StatusCode>(status.code()),
        absl::StrCat(is_flight ? absl::StatusCodeToString(status.code()) + ": " : "",
                     Clip(status.message())));
  };
  using grpc::internal::RpcMethod;
  AddMethod(new grpc::internal::RpcServiceMethod(
      path, RpcMethod::SERVER_STREAMING,
      new grpc::internal::ServerStreamingHandler<Router, grpc::ByteBuffer, grpc::ByteBuffer>(
          run, this)));
}

std::string Router::RequestId(const grpc::ServerContext& context) {
  const std::string_view given = Header(context, kRequestId);
  if (!given.empty() && given.size() <= 128 && std::ranges::all_of(given, absl::ascii_isgraph)) {
    return std::string(given);
  }
  return absl::StrCat(absl::Hex(next_id_++, absl::kZeroPad16));
}

absl::Status Router::Run(std::string_view method, Handler handler, grpc::ServerContext& context,
                         Exchange& exchange) {
  Call& call = exchange.call();
  const std::string id = RequestId(context);
  context.AddTrailingMetadata(kRequestId, id);
  const std::string peer = context.peer();  // A cancelled call no longer knows it.
  const absl::StatusOr<const Caller*> caller = Identify(parts_.access, context);
  absl::Status status = caller.ok() ? exchange.Enter() : caller.status();
  const absl::Duration queued = absl::Now() - call.start;
  if (status.ok()) {
    call.grant = &(*caller)->grant;
    try {
      status = Interruptibly(&call.context, [&] { return handler(parts_.service, exchange); });
    } catch (const std::bad_alloc&) {
      status = absl::ResourceExhaustedError("the server ran out of memory");
    }
  }
  parts_.metrics.Record(method, call, queued, status.code());
  if (status.ok() && parts_.log_failures_only) return status;

  LogLine line(status.ok() ? "info" : "warning", "request");
  line.Text("request_id", id).Text("method", method).Text("peer", peer);
  line.Text("identity", caller.ok() ? (*caller)->name : "").Text("table", call.table);
  line.Text("code", absl::StatusCodeToString(status.code()));
  line.Number("micros", absl::ToInt64Microseconds(absl::Now() - call.start));
  line.Number("planned_bytes", call.planned_bytes).Number("rows", call.rows);
  // Other messages may quote a filter or a value.
  if (absl::IsDataLoss(status) || absl::IsUnavailable(status)) line.Text("error", status.message());
  parts_.log.Write(line);
  return status;
}

}  // namespace saiplan::server
