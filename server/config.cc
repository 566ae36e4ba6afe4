#include "server/config.h"

#include <unistd.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/overload.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "cql/text.h"
#include "server/limits.h"
#include "server/machine.h"
#include "server/text.h"

namespace saiplan::server {
namespace {

using List = Setting::List;
constexpr bool kServerOnly = true;
constexpr uint64_t kMaxCount = 65536;
constexpr uint64_t kLeastMemory = 16 << 20;
constexpr uint64_t kLeastServerMemory = 64 << 20;

constexpr Setting kSettings[] = {
    {"listen", &Config::listen, "HOST:PORT", "Address for gRPC and Flight [127.0.0.1:9470]",
     kServerOnly},
    {"allow", &Config::allow, "PREFIX", "A folder or URL prefix that callers may read; may repeat",
     kServerOnly},
    {"tls_cert", &Config::tls_cert, "FILE", "Certificate chain, in PEM", kServerOnly},
    {"tls_key", &Config::tls_key, "FILE", "Its private key", kServerOnly},
    {"tls_client_ca", &Config::tls_client_ca, "FILE", "Require client certificates from this CA",
     kServerOnly},
    {"token_file", &Config::token_file, "FILE", "Require one of the bearer tokens in this file",
     kServerOnly},
    {"insecure_open_to_network", &Config::insecure_open_to_network, "",
     "Listen beyond loopback without TLS and authentication", kServerOnly},
    {"requests", &Config::requests, "N", "Requests at once [fitted to the memory]", kServerOnly},
    {"queue_timeout", &Config::queue_timeout, "TIME", "Longest wait for a turn [10s]", kServerOnly},
    {"drain_timeout", &Config::drain_timeout, "TIME", "Time to finish requests on SIGTERM [25s]",
     kServerOnly},
    {"metrics_listen", &Config::metrics_listen, "HOST:PORT",
     "Address for /metrics, /livez and /readyz [none]", kServerOnly},
    {"log_failures_only", &Config::log_failures_only, "", "Log no request that succeeds",
     kServerOnly},
    {"threads", &Config::threads, "N", "Cores to work on [fitted to the machine]"},
    {"memory", &Config::memory, "SIZE", "Memory budget [fitted to the machine]"},
    {"cache_dir", &Config::cache_dir, "DIR", "The cache [$XDG_CACHE_HOME/saiplan]"},
    {"cache_size", &Config::cache_size, "SIZE", "Its budget [10GiB]"},
    {"disk_rate", &Config::disk_rate, "SIZE", "Bytes read from disk per second [no limit]"},
    {"disk_reads", &Config::disk_reads, "N", "Reads from disk per second [no limit]"},
    {"download_rate", &Config::download_rate, "SIZE", "Bytes downloaded per second [no limit]"},
    {"local_data", &Config::local_data, "DIR", "A data directory of the node beside this process"},
    {"sidecar_ca", &Config::sidecar_ca, "FILE", "The CA of Sidecar's certificates"},
    {"sidecar_cert", &Config::sidecar_cert, "FILE", "Client certificate for Sidecar"},
    {"sidecar_key", &Config::sidecar_key, "FILE", "Its private key"},
    {"sidecar_token_file", &Config::sidecar_token_file, "FILE", "Bearer token for Sidecar"},
    {"sidecar_timeout", &Config::sidecar_timeout, "TIME",
     "Silence before a Sidecar request is sent again [15s]"},
    {"sse_c_key", &Config::sse_c_key, "PREFIX=FILE",
     "The SSE-C key of an s3:// prefix, in base64; may repeat"},
    {"azure_sas_token_file", &Config::azure_sas_token_file, "FILE", "SAS token for Azure"},
};

// No shell does this for a file, a quoted variable or --flag=~/path.
List WithHome(List values) {
  const char* home = std::getenv("HOME");
  for (std::string& value : values) {
    if (home != nullptr && (value + "/").starts_with("~/")) value.replace(0, 1, home);
  }
  return values;
}

absl::Status Set(const Setting& setting, const List& given, Config& config) {
  const List values = WithHome(given);
  if (setting.is_list()) {
    if (std::ranges::count(values, "") > 0) return Invalid("an entry is empty");
    config.*std::get<List Config::*>(setting.field) = values;
    return absl::OkStatus();
  }
  if (values.size() != 1) return Invalid("needs one value");
  const std::string& text = values.front();
  const auto expect = [&](bool ok, std::string_view what) {
    return ok ? absl::OkStatus() : Invalid("'", text, "' is not ", what);
  };
  const auto parse = absl::Overload(
      [](List&) { return absl::OkStatus(); },
      [&](std::string& value) {
        value = text;
        return text.empty() ? Invalid("needs a value") : absl::OkStatus();
      },
      [&](Bytes& size) {
        ASSIGN_OR_RETURN(size.count, ParseBytes(text));
        return absl::OkStatus();
      },
      [&](uint64_t& count) {
        return expect(absl::SimpleAtoi(text, &count) && count <= kMaxCount,
                      absl::StrCat("a whole number up to ", kMaxCount));
      },
      [&](absl::Duration& time) {
        const bool is_time = absl::ParseDuration(absl::StrReplaceAll(text, {{" ", ""}}), &time);
        return expect(is_time && time >= absl::ZeroDuration(), "a time such as 500ms, 30s or 2h");
      },
      [&](bool& on) { return expect(absl::SimpleAtob(text, &on), "true or false"); });
  return std::visit([&](auto field) { return parse(config.*field); }, setting.field);
}

List ValuesOf(const YAML::Node& node) {
  if (node.IsNull()) return {};
  return node.IsSequence() ? node.as<List>() : List{node.as<std::string>()};
}

// Visits a map whose keys must each be among `known`, and appear once.
absl::Status ForEachKey(const YAML::Node& map, const std::vector<std::string_view>& known,
                        absl::FunctionRef<absl::Status(size_t, const YAML::Node&)> visit) {
  if (!map.IsMap()) return Invalid("line ", map.Mark().line + 1, ": expected `key: value` lines");
  std::set<std::string> seen;
  for (const auto& entry : map) {
    const auto key = entry.first.as<std::string>();
    const std::string line = absl::StrCat("line ", entry.first.Mark().line + 1, ": ");
    const auto found = std::ranges::find(known, key);
    if (found == known.end()) {
      std::vector<std::string_view> longer = known;
      std::erase_if(longer, [&](std::string_view each) { return !each.starts_with(key); });
      return Invalid(line, "unknown key '", key, "'",
                     cql::DidYouMean(key, longer.empty() ? known : longer));
    }
    if (!seen.insert(key).second) return Invalid(line, "'", key, "' is given twice");
    RETURN_IF_ERROR(About(line + key, visit(found - known.begin(), entry.second)));
  }
  return absl::OkStatus();
}

absl::Status ReadIdentities(const YAML::Node& list, Config& config) {
  if (!list.IsSequence() || list.size() == 0) return Invalid("expected a list");
  for (const YAML::Node& node : list) {
    Identity& identity = config.identities.emplace_back();
    std::string* const texts[] = {&identity.name, &identity.token_file, &identity.certificate_name};
    const auto read = [&](size_t key, const YAML::Node& value) {
      const List values = WithHome(ValuesOf(value));
      if (values.empty() || std::ranges::count(values, "") > 0) return Invalid("needs a value");
      if (key == std::size(texts)) {
        identity.allow = values;
      } else if (values.size() > 1) {
        return Invalid("needs one value");
      } else {
        *texts[key] = values.front();
      }
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(ForEachKey(node, {"name", "token_file", "certificate_name", "allow"}, read));
    if (identity.name.empty() || (identity.token_file + identity.certificate_name).empty()) {
      return Invalid("each needs a name, and a token_file or a certificate_name");
    }
  }
  return absl::OkStatus();
}

absl::Status ReadYaml(const std::string& text, Config& config) try {
  std::vector<YAML::Node> documents;
  std::ranges::remove_copy_if(YAML::LoadAll(text), std::back_inserter(documents),
                              &YAML::Node::IsNull);
  if (documents.empty()) return absl::OkStatus();
  if (documents.size() > 1) return Invalid("holds more than one YAML document");
  std::vector<std::string_view> keys;
  for (const Setting& setting : kSettings) keys.push_back(setting.key);
  keys.emplace_back("identities");
  return ForEachKey(documents.front(), keys, [&](size_t key, const YAML::Node& value) {
    return key == std::size(kSettings) ? ReadIdentities(value, config)
                                       : Set(kSettings[key], ValuesOf(value), config);
  });
} catch (const YAML::Exception& error) {
  return Invalid("line ", error.mark.line + 1, ": ", error.msg);
}

std::string VariableOf(std::string_view key) {
  return absl::StrCat("SAIPLAN_", absl::AsciiStrToUpper(key));
}

// A misspelt variable could leave a server open. Others with the prefix are let be: Kubernetes sets
// some for each Service, such as SAIPLAN_PORT and SAIPLAN_SERVICE_HOST.
absl::Status CheckVariables() {
  std::vector<std::string> known = {VariableOf("config")};
  for (const Setting& setting : kSettings) known.push_back(VariableOf(setting.key));
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "="));
    if (!absl::StartsWithIgnoreCase(name, "SAIPLAN") || name.ends_with("_PORT") ||
        std::ranges::count(known, name) > 0) {
      continue;
    }
    const auto distance = [&](const std::string& other) { return cql::EditDistance(name, other); };
    const std::string nearest = std::ranges::min(known, {}, distance);
    if (distance(nearest) <= 2) {
      return Invalid("unknown variable ", name, "; did you mean ", nearest, "?");
    }
  }
  return absl::OkStatus();
}

// The machine is shared with a node. A cgroup's memory may be too, so it only lowers the budget.
void FitBudgets(bool for_server, Config& config) {
  const CgroupLimits cgroup = ReadCgroupLimits();
  if (config.threads == 0) {
    const uint64_t cores = UsableCores();
    const uint64_t share = for_server ? std::max<uint64_t>(2, cores / 2) : cores;
    config.threads = std::min(cores, cgroup.cores.value_or(share));
  }
  if (config.memory.count == 0) {
    const uint64_t share = PhysicalMemory() / (for_server ? 8 : 2);
    config.memory.count =
        cgroup.memory_bytes ? std::min(*cgroup.memory_bytes / 4 * 3, share) : share;
  }
  if (config.requests == 0) {
    config.requests = std::clamp<uint64_t>(config.memory.count / (64 << 20), 4, 256);
  }
}

}  // namespace

std::span<const Setting> Settings() { return kSettings; }

absl::StatusOr<Config> LoadConfig(const std::string& file,
                                  const std::map<std::string_view, List>& flags, bool for_server) {
  RETURN_IF_ERROR(CheckVariables());
  Config config;
  if (!file.empty()) {
    ASSIGN_OR_RETURN(const std::string text, ReadTextFile(file));
    RETURN_IF_ERROR(About(file, ReadYaml(text, config)));
  }
  for (const Setting& setting : kSettings) {
    const std::string variable = VariableOf(setting.key);
    const char* value = std::getenv(variable.c_str());
    if (value != nullptr && *value != '\0' && (for_server || !setting.server_only)) {
      const List values = setting.is_list() ? List(absl::StrSplit(value, ',')) : List{value};
      RETURN_IF_ERROR(About(variable, Set(setting, values, config)));
    }
    if (const auto flag = flags.find(setting.key); flag != flags.end() && !flag->second.empty()) {
      RETURN_IF_ERROR(About(setting.flag(), Set(setting, flag->second, config)));
    }
  }
  if (config.sidecar_timeout == absl::ZeroDuration())
    return Invalid("sidecar_timeout must not be 0");
  const uint64_t least = for_server ? kLeastServerMemory : kLeastMemory;
  if (config.memory.count > 0 && config.memory.count < least) {
    return Invalid("memory is ", HumanBytes(config.memory.count), ", and ",
                   for_server ? "a server" : "saiplan", " needs at least ", HumanBytes(least),
                   ". A bare number is bytes; give a unit, as in 512MiB or 2GB");
  }
  FitBudgets(for_server, config);
  return config;
}

std::string ToYaml(const Config& config) {
  YAML::Node root(YAML::NodeType::Map);
  const auto put = [](YAML::Node map, std::string_view key, const auto& value) {
    if (!value.empty()) map[std::string(key)] = value;
  };
  for (const Setting& setting : kSettings) {
    const auto text = absl::Overload([](const auto& value) { return value; },
                                     [](Bytes size) { return absl::StrCat(size.count); },
                                     [](uint64_t count) { return absl::StrCat(count); },
                                     [](absl::Duration time) { return absl::FormatDuration(time); },
                                     [](bool on) { return std::string(on ? "true" : "false"); });
    std::visit([&](auto field) { put(root, setting.key, text(config.*field)); }, setting.field);
  }
  for (const Identity& identity : config.identities) {
    YAML::Node node(YAML::NodeType::Map);
    put(node, "name", identity.name);
    put(node, "token_file", identity.token_file);
    put(node, "certificate_name", identity.certificate_name);
    put(node, "allow", identity.allow);
    root["identities"].push_back(node);
  }
  return YAML::Dump(root) + "\n";
}

absl::StatusOr<uint64_t> ParseBytes(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  const size_t digits = std::min(lower.find_first_not_of("0123456789."), lower.size());
  std::string_view unit = absl::StripAsciiWhitespace(std::string_view(lower).substr(digits));
  absl::ConsumeSuffix(&unit, "b");
  const double base = unit.size() == 2 && absl::ConsumeSuffix(&unit, "i") ? 1024 : 1000;
  const size_t power = unit.empty() ? 0 : std::string_view(" kmgt").find(unit);
  double size = 0;
  if (unit.size() <= 1 && power != std::string_view::npos &&
      absl::SimpleAtod(lower.substr(0, digits), &size) && (power > 0 || size == std::floor(size))) {
    size *= std::pow(base, static_cast<double>(power));
    if (size < 0x1p62) return static_cast<uint64_t>(size);
  }
  return Invalid("'", text, "' is not a size such as 512MiB or 2GB");
}

absl::StatusOr<std::string> ReadTextFile(const std::string& path) {
  std::FILE* const file = path == "-" ? stdin : std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return absl::ErrnoToStatus(errno, path);
  const absl::Cleanup close = [file] {
    if (file != stdin) std::fclose(file);
  };
  std::string text;
  char buffer[1 << 16];
  while (const size_t count = std::fread(buffer, 1, sizeof(buffer), file)) {
    text.append(buffer, count);
    if (text.size() > kMaxRequestBytes) {
      return Invalid(path, ": past the limit of ", HumanBytes(kMaxRequestBytes));
    }
  }
  if (std::ferror(file) != 0) return absl::ErrnoToStatus(errno, path);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

}  // namespace saiplan::server
