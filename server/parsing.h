#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "google/protobuf/io/zero_copy_stream.h"
#include "google/protobuf/message.h"

// Protobuf's parsers, stopped by the watched context (base/checkpoint.h). Bytes that do not parse
// are INVALID_ARGUMENT.
namespace saiplan::server {

absl::Status ParseBinary(google::protobuf::io::ZeroCopyInputStream& input,
                         google::protobuf::MessageLite& message);
absl::Status ParseBinary(std::string_view bytes, google::protobuf::MessageLite& message);
absl::Status ParseJson(std::string_view json, google::protobuf::Message& message);

}  // namespace saiplan::server
