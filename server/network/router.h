#pragma once

#include <grpcpp/impl/service_type.h>

#include <array>
#include <atomic>
#include <memory>
#include <random>

#include "server/network/admission.h"
#include "server/network/authenticator.h"
#include "server/network/log.h"
#include "server/network/metrics.h"
#include "server/service.h"

namespace saiplan::server {

// The one way in for Planner and Flight calls: identifies, admits, runs, counts and logs each.
struct Router {
  Service& service;
  const Authenticator& access;
  Admission& admission;
  Metrics& metrics;
  Log& log;
  bool log_failures_only = false;
  std::atomic<uint64_t> next_id = uint64_t{std::random_device()()} << 32;
};

// For a gRPC server to register. `router` must outlive them.
std::array<std::unique_ptr<grpc::Service>, 2> GrpcServices(Router& router);

}  // namespace saiplan::server
