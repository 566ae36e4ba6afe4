#pragma once

#include <arpa/inet.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace saiplan {

struct Address {
  std::string host;  // Without brackets.
  uint16_t port = 0;

  static absl::StatusOr<Address> Parse(std::string_view text) {
    const size_t colon = text.rfind(':');
    std::string_view host = text.substr(0, colon);
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    if (bracketed) host = host.substr(1, host.size() - 2);
    uint32_t port = 0;
    if (colon == std::string_view::npos || host.empty() ||
        host.find_first_of(bracketed ? "/" : "/:") != std::string_view::npos ||
        !absl::SimpleAtoi(text.substr(colon + 1), &port) || port > UINT16_MAX) {
      return Invalid("'", text, "' is not HOST:PORT");
    }
    return Address{std::string(host), static_cast<uint16_t>(port)};
  }

  bool IsLoopback() const {
    in_addr v4{};
    in6_addr v6{};
    if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == 127;
    if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
    return absl::EqualsIgnoreCase(host, "localhost");
  }

  std::string ToString() const {
    return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                        : absl::StrCat(host, ":", port);
  }
};

}  // namespace saiplan
