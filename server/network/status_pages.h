#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/address.h"

namespace saiplan::server {

// Serves /metrics, /livez and /readyz over plain HTTP, on a thread of its own, until destroyed.
class StatusPages {
 public:
  struct Content {
    std::function<std::string()> metrics;
    std::function<bool()> is_ready;
  };
  // Sets the port of `address` to the one that was bound.
  static absl::StatusOr<std::unique_ptr<StatusPages>> Start(Address& address, Content content);
  virtual ~StatusPages() = default;
};

}  // namespace saiplan::server
