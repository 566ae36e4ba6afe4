#include "server/parsing.h"

#include "base/checkpoint.h"
#include "base/status.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/json/json.h"

namespace saiplan::server {
namespace {

using google::protobuf::io::ArrayInputStream;
using google::protobuf::io::ZeroCopyInputStream;

constexpr int kBytesPerCheck = 64 << 10;

// Ends early, since protobuf cannot unwind. What was parsed may then look whole, so status() rules.
class WatchedInput final : public ZeroCopyInputStream {
 public:
  explicit WatchedInput(ZeroCopyInputStream& input) : input_(input) {}

  const absl::Status& status() const { return status_; }

  bool Next(const void** data, int* size) override {
    if (context_ != nullptr) status_.Update(context_->Check());
    return status_.ok() && input_.Next(data, size);
  }
  void BackUp(int count) override { input_.BackUp(count); }
  bool Skip(int count) override { return input_.Skip(count); }
  int64_t ByteCount() const override { return input_.ByteCount(); }

 private:
  ZeroCopyInputStream& input_;
  const Context* const context_ = WatchedContext();
  absl::Status status_;
};

ArrayInputStream InBlocks(std::string_view bytes) {
  return {bytes.data(), static_cast<int>(bytes.size()), kBytesPerCheck};
}

}  // namespace

absl::Status ParseBinary(ZeroCopyInputStream& input, google::protobuf::MessageLite& message) {
  WatchedInput watched(input);
  const bool is_parsed = message.ParseFromZeroCopyStream(&watched);
  RETURN_IF_ERROR(watched.status());
  if (is_parsed) return absl::OkStatus();
  return Invalid(
      "the request does not parse: it is malformed, holds text that is not UTF-8, or nests "
      "messages more than 100 deep");
}

absl::Status ParseBinary(std::string_view bytes, google::protobuf::MessageLite& message) {
  ArrayInputStream input = InBlocks(bytes);
  return ParseBinary(input, message);
}

absl::Status ParseJson(std::string_view json, google::protobuf::Message& message) {
  ArrayInputStream input = InBlocks(json);
  WatchedInput watched(input);
  const absl::Status status = google::protobuf::json::JsonStreamToMessage(&watched, &message);
  RETURN_IF_ERROR(watched.status());
  if (status.ok()) return status;
  return Invalid("expected a ", message.GetTypeName(), " in JSON: ", status.message());
}

}  // namespace saiplan::server
