#include "server/network/authenticator.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/address.h"
#include "base/status.h"
#include "storage/request/location.h"

namespace saiplan::server {
namespace {

constexpr size_t kMinTokenLength = 8;

// Hashes have one length, so that comparing them tells nothing of a token's.
std::array<unsigned char, SHA256_DIGEST_LENGTH> HashOf(std::string_view token) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), hash.data());
  return hash;
}

absl::Status CheckExposure(const Config& config, bool has_tokens) {
  ASSIGN_OR_RETURN(const Address address, About("listen", Address::Parse(config.listen)));
  if (config.tls_cert.empty() != config.tls_key.empty()) {
    return Invalid("--tls-cert and --tls-key go together");
  }
  if (!config.tls_client_ca.empty() && config.tls_cert.empty()) {
    return Invalid("--tls-client-ca needs --tls-cert and --tls-key");
  }
  const bool is_guarded = !config.tls_cert.empty() && (has_tokens || !config.tls_client_ca.empty());
  if (address.IsLoopback() || is_guarded || config.insecure_open_to_network)
    return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "refusing to listen on ", config.listen,
      ", beyond loopback, without TLS and authentication. ",
      "Give --tls-cert and --tls-key with --tls-client-ca or --token-file, or let anyone on the ",
      "network read every row with --insecure-open-to-network"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Authenticator>> Authenticator::Create(const Config& config) {
  std::vector<Identity> identities = config.identities;
  if (!config.token_file.empty()) {
    identities.push_back({.name = "token", .token_file = config.token_file});
  }
  if (identities.empty()) {
    identities.push_back({.name = config.tls_client_ca.empty() ? "anyone" : "certificate"});
  }
  RETURN_IF_ERROR(CheckExposure(config, std::ranges::all_of(identities, [](const Identity& each) {
                                  return !each.token_file.empty();
                                })));
  auto access = std::make_unique<Authenticator>();
  for (const Identity& identity : identities) {
    if (!identity.certificate_name.empty() && config.tls_client_ca.empty()) {
      return Invalid("identity ", identity.name,
                     " has a certificate_name, which needs tls_client_ca");
    }
    const std::vector<std::string>& prefixes =
        identity.allow.empty() ? config.allow : identity.allow;
    if (prefixes.empty()) {
      return Invalid("nothing may be read: give --allow with a folder or a URL prefix");
    }
    for (const std::string& prefix : prefixes) {
      RETURN_IF_ERROR(About("allow", storage::Location::Parse(prefix).status()));
    }
    access->entries_.push_back({identity, {identity.name, {.prefixes = prefixes}}});
  }
  RETURN_IF_ERROR(access->Reload());
  return access;
}

std::unique_ptr<Authenticator> Authenticator::ForOwner() {
  auto access = std::make_unique<Authenticator>();
  access->entries_.push_back({.caller = {"owner", {.everything = true}}});
  return access;
}

absl::StatusOr<std::vector<Authenticator::Hash>> Authenticator::ReadTokens(
    const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  std::vector<Hash> hashes;
  for (std::string_view line :
       absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipWhitespace())) {
    line = absl::StripAsciiWhitespace(line);
    if (line.size() < kMinTokenLength || !std::ranges::all_of(line, absl::ascii_isgraph)) {
      return Invalid(path, ": each line must be one token of at least ", kMinTokenLength,
                     " printable ASCII characters, with no spaces");
    }
    hashes.push_back(HashOf(line));
  }
  if (hashes.empty()) return Invalid(path, ": holds no token");
  return hashes;
}

absl::Status Authenticator::Reload() {
  absl::Status status;
  for (Entry& entry : entries_) {
    if (entry.identity.token_file.empty()) continue;
    absl::StatusOr<std::vector<Hash>> tokens = ReadTokens(entry.identity.token_file);
    status.Update(tokens.status());
    const Lock lock(mutex_);
    entry.tokens = std::move(tokens).value_or(std::vector<Hash>());
  }
  return status;
}

absl::StatusOr<const Caller*> Authenticator::Identify(
    std::string_view authorization, std::span<const std::string_view> certificate_names) const {
  constexpr std::string_view kScheme = "Bearer ";
  const bool has_token = absl::StartsWithIgnoreCase(authorization, kScheme);
  const Hash hash =
      has_token ? HashOf(absl::StripAsciiWhitespace(authorization.substr(kScheme.size()))) : Hash{};
  const auto is_presented = [&](const Hash& known) {
    return has_token && CRYPTO_memcmp(known.data(), hash.data(), hash.size()) == 0;
  };
  const Lock lock(mutex_);
  for (const Entry& entry : entries_) {
    const std::string& name = entry.identity.certificate_name;
    if ((name.empty() || std::ranges::count(certificate_names, name) > 0) &&
        (entry.identity.token_file.empty() || std::ranges::any_of(entry.tokens, is_presented))) {
      return &entry.caller;
    }
  }
  return absl::UnauthenticatedError(has_token || !certificate_names.empty()
                                        ? "the token or client certificate fits no identity"
                                        : "send the header `authorization: Bearer TOKEN`");
}

}  // namespace saiplan::server
