#include "server/network/rpc_stream.h"

#include <grpcpp/support/proto_buffer_reader.h>

#include "server/limits.h"
#include "server/parsing.h"

namespace saiplan::server {
namespace {

using Clock = Admission::Clock;
constexpr std::chrono::milliseconds kPollEvery(10);
constexpr std::chrono::milliseconds kFlushAfter(2);
constexpr size_t kSmallMessage = 32 << 10;

}  // namespace

RpcStream::RpcStream(grpc::ServerContext& context, const grpc::ByteBuffer& request, Writer& writer,
                     Admission& admission, OpenTables& tables)
    : context_(context),
      request_(request),
      writer_(writer),
      call_(tables),
      turn_(admission, [&context] { context.TryCancel(); }),
      next_poll_(Clock::now() + kPollEvery) {
  call_.max_message_bytes = kMaxMessageBytes;
  call_.context.is_cancelled = [this] { return IsCancelled(); };
  if (context.deadline() != std::chrono::system_clock::time_point::max()) {
    call_.context.deadline = absl::FromChrono(context.deadline());
  }
}

// Asking gRPC polls the call's queue, which is slow and admits few threads at once.
bool RpcStream::IsCancelled() {
  const Clock::time_point now = Clock::now();
  Clock::time_point due = next_poll_.load(std::memory_order_relaxed);
  if (now >= due && next_poll_.compare_exchange_strong(due, Clock::time_point::max())) {
    if (context_.IsCancelled()) cancelled_ = true;
    next_poll_ = now + kPollEvery;
  }
  return cancelled_;
}

absl::Status RpcStream::ParseInto(google::protobuf::MessageLite& request) const {
  grpc::ByteBuffer bytes(request_);
  grpc::ProtoBufferReader input(&bytes);
  return ParseBinary(input, request);
}

absl::Status RpcStream::Send(const google::protobuf::MessageLite& message, When when) {
  const grpc::Slice bytes(message.ByteSizeLong());
  message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(bytes.begin()));
  return Send(grpc::ByteBuffer(&bytes, 1), when);
}

absl::Status RpcStream::Send(const grpc::ByteBuffer& bytes, When when) {
  grpc::WriteOptions options;
  const Clock::time_point now = Clock::now();
  if (when == When::kLast) {
    options.set_last_message();
  } else if (when == When::kSoon && bytes.Length() < kSmallMessage &&
             now < flushed_ + kFlushAfter) {
    // Never the first message, whose write waits for the headers to leave.
    options.set_buffer_hint();
  } else {
    flushed_ = now;
  }
  turn_.StartWriting();
  const bool written = writer_.Write(bytes, options);
  turn_.StopWriting();
  return written ? absl::OkStatus() : absl::CancelledError("the request was cancelled");
}

}  // namespace saiplan::server
