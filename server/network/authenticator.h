#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "server/config.h"
#include "storage/request/request.h"

namespace saiplan::server {

struct Caller {
  std::string name;
  storage::Grant grant;
};

// Tells who a request is from, and so what it may read. Thread-safe.
class Authenticator {
 public:
  // Refuses a configuration that contradicts itself, or that would let the network in unasked.
  static absl::StatusOr<std::unique_ptr<Authenticator>> Create(const Config& config);

  // For a socket that only this user can reach.
  static std::unique_ptr<Authenticator> ForOwner();

  // `certificate_names` are those of a verified client certificate. The first identity whose
  // token and name both fit is the caller, who lives as long as this.
  absl::StatusOr<const Caller*> Identify(std::string_view authorization,
                                         std::span<const std::string_view> certificate_names) const;

  // Reads the token files again. One that fails to read admits nobody until it reads again.
  absl::Status Reload();

 private:
  using Hash = std::array<unsigned char, 32>;
  struct Entry {
    Identity identity;
    Caller caller;
    std::vector<Hash> tokens;
  };
  static absl::StatusOr<std::vector<Hash>> ReadTokens(const std::string& path);

  mutable Mutex mutex_;  // Guards each Entry::tokens.
  std::vector<Entry> entries_;
};

}  // namespace saiplan::server
