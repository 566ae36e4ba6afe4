#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "google/protobuf/message_lite.h"

// Pins and handles: opaque bytes that callers keep and send back. Each is a kind, a version, a
// codec, a checksum and a message, compressed if it is large. The checksum catches accidents only:
// what is unsealed is as untrusted as any request.
namespace saiplan::server {

enum class Envelope : char { kPin = 'P', kHandle = 'H', kRequest = 'R' };

std::string ToEnvelope(Envelope kind, const google::protobuf::MessageLite& message);
absl::Status FromEnvelope(Envelope kind, std::string_view bytes,
                          google::protobuf::MessageLite& message);

}  // namespace saiplan::server
