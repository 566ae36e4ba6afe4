#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace saiplan::cli {

inline constexpr int kUsageError = 2;

// The command line, as it was typed.
struct Flags {
  std::string command;
  std::string action;  // Of `cache`.
  std::string config_file;
  std::map<std::string_view, std::vector<std::string>> settings;
  bool print_config = false;

  std::vector<std::string> sources;
  std::string schema_file;
  std::string table;
  // For the commands that take many tables.
  std::vector<std::string> keyspaces;
  std::vector<std::string> tables;
  std::vector<std::pair<std::string, std::string>> where_in;
  std::string statement;  // Of `sql`.
  std::string token_map_file;
  std::string datacenter;
  std::string consistency;
  std::optional<std::string> now;
  std::string snapshot_ttl;

  std::string server;
  bool tls = false;
  std::string tls_ca;
  std::string client_cert;
  std::string client_key;
  std::string token_file;
  std::string timeout;

  std::string where;
  uint32_t max_ranges = 0;
  uint32_t splits = 0;
  std::string split_bytes;
  std::string slice;
  bool bypass_result_cache = false;
  uint32_t batch_size = 0;

  std::string format;
  std::string output;
  bool overwrite = false;
  std::optional<std::string> columns;
  std::optional<int64_t> limit;
  std::string partition_by;
  bool big_numbers_as_text = false;
  std::optional<uint32_t> decimal_scale;
  bool uuids_as_text = false;
  bool native_types = false;
  bool csv_exact = false;
  std::optional<std::string> csv_null;

  std::string column;
  bool exact = false;

  bool writes_rows() const { return command == "scan" || command == "export" || command == "sql"; }
};

// The flags, or an exit code if there is nothing left to do: after help, or a mistake.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace saiplan::cli
