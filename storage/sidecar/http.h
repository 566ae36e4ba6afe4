#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/context.h"
#include "storage/request/request.h"

namespace saiplan::storage {

struct Endpoint {
  std::string address;  // What to connect to.
  std::string host;     // What to call it: in the Host header, and in its certificate.
  uint16_t port = 0;
  bool tls = false;

  std::string Authority() const;  // HOST:PORT
};

struct HttpHead {
  int status = 0;
  std::optional<uint64_t> content_length;
  std::string content_range;
  std::string retry_after;
};

struct HttpRequest {
  std::string method = "GET";
  std::string target;
  std::string range;
  absl::Duration patience;  // How long the server may stay silent.
  // A failure of either ends the exchange and is returned.
  std::function<absl::Status(const HttpHead&)> on_head;
  std::function<absl::Status(std::string_view)> on_body;
};

// HTTP/1.1 over pooled connections. Calls block, and any number may run side by side. It follows
// no redirect and uses no proxy. Key and token files are read again for new connections and calls.
class HttpClient {
 public:
  explicit HttpClient(SidecarOptions options);
  ~HttpClient();

  // One try. UNAVAILABLE if no connection could be made; ABORTED if one broke or stalled.
  absl::Status RoundTrip(const Context& context, const Endpoint& endpoint,
                         const HttpRequest& request);

 private:
  class Pool;
  const std::unique_ptr<Pool> pool_;
};

bool IsIpAddress(const std::string& host);

}  // namespace saiplan::storage
