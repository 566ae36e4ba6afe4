#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace saiplan::server {

// Valid UTF-8, as protobuf strings must be, cut to about `max_bytes`.
std::string Clip(std::string_view text, size_t max_bytes = 2000);

// With control characters spelled out, so that it stays on its line and cannot drive a terminal.
std::string Printable(std::string_view text);

// Bytes that are not UTF-8 are replaced.
std::string JsonString(std::string_view text);

std::string HumanBytes(uint64_t bytes);                      // "1.5 MiB"
std::string HumanCount(uint64_t count);                      // "1,234"
std::string Counted(uint64_t count, std::string_view noun);  // "1 row", "2 rows"
std::string IsoTime(absl::Time time);

}  // namespace saiplan::server
