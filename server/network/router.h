#pragma once

#include <grpcpp/server_builder.h>

#include <atomic>
#include <string>
#include <string_view>

#include "server/network/admission.h"
#include "server/network/authenticator.h"
#include "server/network/log.h"
#include "server/network/metrics.h"
#include "server/network/rpc_stream.h"
#include "server/service.h"

namespace saiplan::server {

// The one way in for Planner and Flight calls: identifies, admits, runs, counts and logs each.
class Router {
 public:
  struct Parts {
    Service& service;
    const Authenticator& access;
    Admission& admission;
    Metrics& metrics;
    Log& log;
    bool log_failures_only = false;
  };
  explicit Router(const Parts& parts);
  void RegisterWith(grpc::ServerBuilder& builder);

 private:
  using Handler = absl::Status (*)(Service&, RpcStream&);
  class Planner;
  class Flight;
  grpc::Status Route(std::string_view method, Handler handler, bool is_flight,
                     grpc::ServerContext& context, const grpc::ByteBuffer& request,
                     RpcStream::Writer& writer);
  absl::Status Run(std::string_view method, Handler handler, grpc::ServerContext& context,
                   RpcStream& stream);
  std::string RequestId(const grpc::ServerContext& context);

  const Parts parts_;
  std::atomic<uint64_t> next_id_;
  std::array<std::unique_ptr<grpc::Service>, 2> services_;
};

}  // namespace saiplan::server
