#pragma once

#include <memory>
#include <optional>
#include <set>
#include <tuple>

#include "base/mutex.h"
#include "raw/planner.grpc.pb.h"
#include "raw/service.grpc.pb.h"
#include "saiplan/client.h"

namespace saiplan::client {

using PlannerStub = v1::raw::Planner::Stub;
using FlightStub = arrow::flight::protocol::raw::FlightService::Stub;

class Connection {
 public:
  absl::Status Open(const ConnectOptions& options);
  void Cancel();

 private:
  friend class Stream;
  ConnectOptions options_;
  std::tuple<std::unique_ptr<PlannerStub>, std::unique_ptr<FlightStub>> stubs_;
  Mutex mutex_;
  std::set<grpc::ClientContext*> running_ ABSL_GUARDED_BY(mutex_);
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
};

// One call: a request and its responses. Dropping it early cancels it.
class Stream {
 public:
  template <typename Stub, typename Method>
  Stream(Connection& connection, Method Stub::* method,
         const google::protobuf::MessageLite& request)
      : connection_(connection) {
    Prepare(/*is_release=*/request.GetTypeName() == "saiplan.v1.ReleaseRequest");
    const grpc::Slice bytes(request.SerializeAsString());
    reader_ = (*std::get<std::unique_ptr<Stub>>(connection.stubs_).*method)(
        &context_, grpc::ByteBuffer(&bytes, 1));
  }
  ~Stream();

  // False at the end of a call that succeeded.
  absl::StatusOr<bool> Read(google::protobuf::MessageLite& response);

  // Reads the only response, and the status after it.
  absl::Status ReadOnly(google::protobuf::MessageLite& response);

 private:
  void Prepare(bool is_release);
  absl::Status Finish();

  Connection& connection_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReader<grpc::ByteBuffer>> reader_;
  std::optional<absl::Status> outcome_;
};

}  // namespace saiplan::client
