#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/sync_stream.h>

#include <atomic>

#include "absl/status/status.h"
#include "base/status.h"
#include "google/protobuf/message_lite.h"
#include "server/network/admission.h"
#include "server/service.h"

namespace saiplan::server {

// One gRPC call as its handler sees it. The request stays raw until the caller is known and has
// a turn, so that no stranger can make the server parse.
class RpcStream {
 public:
  using Writer = grpc::ServerWriter<grpc::ByteBuffer>;
  enum class When {
    kNow,
    kSoon,  // May wait, to leave in one write with the next message.
    kLast,  // Leaves with the status.
  };

  RpcStream(grpc::ServerContext& context, const grpc::ByteBuffer& request, Writer& writer,
            Admission& admission, OpenTables& tables);

  Call& call() { return call_; }
  absl::Status Enter() { return turn_.Enter(call_.context); }

  template <typename Request>
  absl::StatusOr<Request> Parse() {
    Request request;
    RETURN_IF_ERROR(ParseInto(request));
    return request;
  }

  absl::Status Send(const google::protobuf::MessageLite& message, When when);
  absl::Status Send(const grpc::ByteBuffer& bytes, When when);

 private:
  absl::Status ParseInto(google::protobuf::MessageLite& request) const;
  bool IsCancelled();

  grpc::ServerContext& context_;
  const grpc::ByteBuffer& request_;
  Writer& writer_;
  Call call_;
  Admission::Turn turn_;
  std::atomic<Admission::Clock::time_point> next_poll_;
  std::atomic<bool> cancelled_ = false;
  Admission::Clock::time_point flushed_;
};

// The handlers of Arrow Flight.
absl::Status GetFlightInfo(Service& service, RpcStream& stream);
absl::Status GetSchema(Service& service, RpcStream& stream);
absl::Status DoGet(Service& service, RpcStream& stream);

}  // namespace saiplan::server
