#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"

namespace saiplan::server {

struct Bytes {
  uint64_t count = 0;
};

// A caller, known by a bearer token, by a client certificate, or by both together.
struct Identity {
  std::string name;
  std::string token_file;
  std::string certificate_name;
  std::vector<std::string> allow;  // Empty: all of Config::allow.
};

// Settings() describes each field.
struct Config {
  std::string cache_dir;
  Bytes cache_size{uint64_t{10} << 30};
  uint64_t threads = 0;
  Bytes memory;
  Bytes disk_rate;
  uint64_t disk_reads = 0;
  Bytes download_rate;
  std::vector<std::string> local_data;
  std::string sidecar_ca;
  std::string sidecar_cert;
  std::string sidecar_key;
  std::string sidecar_token_file;
  absl::Duration sidecar_timeout = absl::Seconds(15);
  std::vector<std::string> sse_c_key;
  std::string azure_sas_token_file;

  std::string listen = "127.0.0.1:9470";
  std::vector<std::string> allow;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string token_file;
  bool insecure_open_to_network = false;
  uint64_t requests = 0;
  absl::Duration queue_timeout = absl::Seconds(10);
  absl::Duration drain_timeout = absl::Seconds(25);
  std::string metrics_listen;
  bool log_failures_only = false;
  std::vector<Identity> identities;  // From the file only.
};

// The key `cache_dir` of the file is also the variable SAIPLAN_CACHE_DIR and the flag --cache-dir.
struct Setting {
  using List = std::vector<std::string>;
  std::string_view key;
  std::variant<std::string Config::*, List Config::*, Bytes Config::*, uint64_t Config::*,
               absl::Duration Config::*, bool Config::*>
      field;
  std::string_view value_name;
  std::string_view help;
  bool server_only = false;

  bool is_list() const { return std::holds_alternative<List Config::*>(field); }
  std::string flag() const { return "--" + absl::StrReplaceAll(key, {{"_", "-"}}); }
};
std::span<const Setting> Settings();

// Reads `file` unless it is empty, then the environment, then `flags` (by key). Budgets left
// unset are fitted to the machine; a server leaves room for its neighbours.
absl::StatusOr<Config> LoadConfig(const std::string& file,
                                  const std::map<std::string_view, Setting::List>& flags,
                                  bool for_server);

// As a file that LoadConfig reads back.
std::string ToYaml(const Config& config);

// "512MiB", "2 GB", "64k" or plain bytes.
absl::StatusOr<uint64_t> ParseBytes(std::string_view text);

// A whole file, or standard input for "-", without a byte-order mark.
absl::StatusOr<std::string> ReadTextFile(const std::string& path);

}  // namespace saiplan::server
