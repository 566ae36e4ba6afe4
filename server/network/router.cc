#include "server/network/router.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/checkpoint.h"
#include "base/status.h"
#include "raw/planner.grpc.pb.h"
#include "raw/service.grpc.pb.h"
#include "server/network/rpc_stream.h"
#include "server/text.h"

namespace saiplan::server {
namespace {

using Handler = absl::Status (*)(Service&, RpcStream&);
using When = RpcStream::When;
constexpr char kRequestId[] = "x-request-id";

template <typename Request, auto kMethod>
absl::Status Unary(Service& service, RpcStream& stream) {
  ASSIGN_OR_RETURN(const Request request, stream.Parse<Request>());
  ASSIGN_OR_RETURN(const auto response, (service.*kMethod)(stream.call(), request));
  return stream.Send(response, When::kLast);
}

template <typename Request, auto kMethod>
absl::Status Streaming(Service& service, RpcStream& stream) {
  ASSIGN_OR_RETURN(const Request request, stream.Parse<Request>());
  return (service.*kMethod)(stream.call(), request, [&stream](const auto& response) {
    bool is_last = false;
    if constexpr (requires { response.has_totals(); }) is_last = response.has_totals();
    return stream.Send(response, is_last ? When::kLast : When::kSoon);
  });
}

std::string_view Header(const grpc::ServerContext& context, const char* name) {
  const auto found = context.client_metadata().find(name);
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

absl::StatusOr<const Caller*> Identify(const Authenticator& access,
                                       const grpc::ServerContext& context) {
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

std::string RequestId(Router& router, const grpc::ServerContext& context) {
  const std::string_view given = Header(context, kRequestId);
  if (!given.empty() && given.size() <= 128 && std::ranges::all_of(given, absl::ascii_isgraph)) {
    return std::string(given);
  }
  return absl::StrCat(absl::Hex(router.next_id++, absl::kZeroPad16));
}

absl::Status Run(Router& router, std::string_view method, Handler handler,
                 grpc::ServerContext& context, RpcStream& stream) {
  Call& call = stream.call();
  const std::string id = RequestId(router, context);
  context.AddTrailingMetadata(kRequestId, id);
  const std::string peer = context.peer();  // A cancelled call no longer knows it.
  const absl::StatusOr<const Caller*> caller = Identify(router.access, context);
  absl::Status status = caller.ok() ? stream.Enter() : caller.status();
  const absl::Duration queued = absl::Now() - call.start;
  if (status.ok()) {
    call.grant = &(*caller)->grant;
    status = Interruptibly(&call.context, [&] { return handler(router.service, stream); });
  }
  router.metrics.Record(method, call, queued, status.code());
  if (status.ok() && router.log_failures_only) return status;

  LogLine line(status.ok() ? "info" : "warning", "request");
  line.Text("request_id", id).Text("method", method).Text("peer", peer);
  line.Text("identity", caller.ok() ? (*caller)->name : "").Text("table", call.table);
  line.Text("code", absl::StatusCodeToString(status.code()));
  line.Number("micros", absl::ToInt64Microseconds(absl::Now() - call.start));
  line.Number("planned_bytes", call.planned_bytes).Number("rows", call.rows);
  line.Number("reserved_bytes", call.context.bytes_reserved);
  // Other messages may quote a filter or a value.
  if (absl::IsDataLoss(status) || absl::IsUnavailable(status)) line.Text("error", status.message());
  router.log.Write(line);
  return status;
}

grpc::Status Route(Router& router, std::string_view method, Handler handler, bool is_flight,
                   grpc::ServerContext& context, const grpc::ByteBuffer& request,
                   RpcStream::Writer& writer) {
  RpcStream stream(context, request, writer, router.admission, router.service.tables());
  const absl::Status status = Run(router, method, handler, context, stream);
  if (status.ok()) return grpc::Status::OK;
  // A status travels in a header, where a byte may take three and 8 KiB is the usual limit.
  return {static_cast<grpc::StatusCode>(status.code()),
          absl::StrCat(is_flight ? absl::StatusCodeToString(status.code()) + ": " : "",
                       Clip(status.message()))};
}

// Overrides a generated method, so that it goes through Route.
#define ROUTE(method, is_flight, ...)                                                    \
  grpc::Status method(grpc::ServerContext* context, const grpc::ByteBuffer* request,     \
                      RpcStream::Writer* writer) override {                              \
    return Route(router_, #method, __VA_ARGS__, is_flight, *context, *request, *writer); \
  }

class Planner final : public v1::raw::Planner::Service {
 public:
  explicit Planner(Router& router) : router_(router) {}

 private:
  using Api = server::Service;
  ROUTE(Plan, false, Streaming<v1::PlanRequest, &Api::Plan>)
  ROUTE(Explain, false, Unary<v1::PlanRequest, &Api::Explain>)
  ROUTE(PlanKeys, false, Streaming<v1::PlanKeysRequest, &Api::PlanKeys>)
  ROUTE(ListValues, false, Streaming<v1::ListValuesRequest, &Api::ListValues>)
  ROUTE(DescribeTable, false, Unary<v1::DescribeTableRequest, &Api::DescribeTable>)
  ROUTE(ListTables, false, Streaming<v1::ListTablesRequest, &Api::ListTables>)
  ROUTE(Pin, false, Unary<v1::PinRequest, &Api::Pin>)
  ROUTE(Release, false, Unary<v1::ReleaseRequest, &Api::Release>)
  Router& router_;
};

class Flight final : public arrow::flight::protocol::raw::FlightService::Service {
 public:
  explicit Flight(Router& router) : router_(router) {}

 private:
  ROUTE(GetFlightInfo, true, server::GetFlightInfo)
  ROUTE(GetSchema, true, server::GetSchema)
  ROUTE(DoGet, true, server::DoGet)
  Router& router_;
};

}  // namespace

std::array<std::unique_ptr<grpc::Service>, 2> GrpcServices(Router& router) {
  return {std::make_unique<Planner>(router), std::make_unique<Flight>(router)};
}

}  // namespace saiplan::server
