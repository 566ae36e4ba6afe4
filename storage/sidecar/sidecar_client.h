#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "storage/file/link.h"
#include "storage/file/throttle.h"
#include "storage/sidecar/http.h"

namespace saiplan::storage {

inline constexpr std::string_view kComponentPatternAdvice =
    "in sidecar.yaml, set cassandra_input_validation.allowed_chars_for_restricted_component_name "
    "to \"[a-zA-Z0-9_+-]+(.db|TOC.txt)|schema.cql|manifest.json\"";

// Calls to Cassandra Sidecar, retried with backoff within the caller's deadline. UNAVAILABLE means
// that the retries ran out, and INVALID_ARGUMENT that the node has no such data directory. Errors
// do not name the endpoint. Thread-safe.
class SidecarClient {
 public:
  SidecarClient(const SidecarOptions& options, std::shared_ptr<Throttle> throttle)
      : http_(options),
        patience_(options.timeout),
        has_certificate_(!options.cert_file.empty()),
        throttle_(std::move(throttle)) {}

  // The body of the answer.
  absl::StatusOr<std::string> Call(const Context& context, const Endpoint& endpoint,
                                   const std::string& method, const std::string& target);

  absl::StatusOr<uint64_t> SizeOf(const Context& context, const Endpoint& endpoint,
                                  const std::string& target);

  // Fills `out` from a component. A cut download goes on where it stopped. OUT_OF_RANGE if the
  // component is shorter than that.
  absl::Status Download(const Context& context, const Endpoint& endpoint, const std::string& target,
                        uint64_t offset, std::span<char> out);

  Link& LinkTo(const Endpoint& endpoint);

 private:
  struct Try;
  absl::StatusOr<Try> Fetch(const Context& context, const Endpoint& endpoint,
                            const std::string& method, const std::string& target,
                            const std::string& range);
  absl::Status Retry(const Context& context, const Endpoint& endpoint, std::string_view method,
                     std::string_view target, uint64_t bytes,
                     absl::FunctionRef<absl::Status(Try&)> attempt);

  Mutex mutex_;
  std::map<std::string, Link> links_ ABSL_GUARDED_BY(mutex_);
  HttpClient http_;
  const absl::Duration patience_;
  const bool has_certificate_;
  const std::shared_ptr<Throttle> throttle_;
};

}  // namespace saiplan::storage
