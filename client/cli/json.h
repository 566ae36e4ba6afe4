#pragma once

#include <set>
#include <string>
#include <string_view>

#include "google/protobuf/message.h"

// The command's JSON. Unlike protobuf's own, it keeps the fields' names, prints defaults, and
// prints sizes as numbers. Signed 64-bit values, which are tokens and timestamps, stay strings.
namespace saiplan::cli {

std::string ToJson(const google::protobuf::Message& message);

// `"a":1,"b":2`, of the fields named, or with `except` of all others.
std::string JsonFields(const google::protobuf::Message& message,
                       const std::set<std::string_view>& names, bool except = false);
inline std::string JsonFields(const google::protobuf::Message& message) {
  return JsonFields(message, {}, true);
}

}  // namespace saiplan::cli
