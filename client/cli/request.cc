#include "client/cli/request.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "cql/temporal.h"
#include "cql/text.h"
#include "server/config.h"
#include "server/requests.h"

namespace saiplan::cli {
namespace {

absl::Status NotA(std::string_view flag, std::string_view value, std::string_view what) {
  return Invalid(flag, ": '", value, "' is not ", what);
}

absl::StatusOr<absl::Duration> ParseTime(std::string_view flag, std::string_view text) {
  absl::Duration time;
  if (absl::ParseDuration(text, &time) && time > absl::ZeroDuration()) return time;
  return NotA(flag, text, "a time such as 500ms, 30s or 2h");
}

// Splits at commas outside of quotes and brackets.
std::vector<std::string> SplitColumns(std::string_view text) {
  std::vector<std::string> columns(1);
  char quote = 0;
  int depth = 0;
  for (const char letter : text) {
    if (quote != 0) {
      if (letter == quote) quote = 0;
    } else if (letter == '"' || (letter == '\'' && depth > 0)) {
      quote = letter;
    } else {
      depth += static_cast<int>(letter == '(' || letter == '[') -
               static_cast<int>(letter == ')' || letter == ']');
    }
    if (letter == ',' && quote == 0 && depth == 0) {
      columns.emplace_back();
    } else {
      columns.back() += letter;
    }
  }
  for (std::string& column : columns) absl::StripAsciiWhitespace(&column);
  return columns;
}

absl::Status SetSources(const Flags& flags, v1::PlanRequest& request) {
  for (const std::string& source : flags.sources) {
    // A server has a working folder of its own.
    const bool resolve = !flags.server.empty() && !IsUrl(source) && !source.empty();
    request.add_sources(resolve ? std::filesystem::absolute(source).string() : source);
  }
  if (!flags.schema_file.empty()) {
    ASSIGN_OR_RETURN(*request.mutable_schema(), server::ReadTextFile(flags.schema_file));
    if (request.schema().empty())
      return NotA("--schema", flags.schema_file, "a schema: it is empty");
  }
  if (!flags.token_map_file.empty()) {
    ASSIGN_OR_RETURN(*request.mutable_token_map(), server::ReadTextFile(flags.token_map_file));
  }
  request.set_table(flags.table);
  request.set_datacenter(flags.datacenter);
  if (!flags.consistency.empty()) {
    v1::Consistency level{};
    const std::string name = absl::StrReplaceAll(flags.consistency, {{"-", "_"}});
    if (!v1::Consistency_Parse("CONSISTENCY_" + absl::AsciiStrToUpper(name), &level)) {
      return NotA("--consistency", flags.consistency,
                  "ONE, TWO, THREE, QUORUM, LOCAL_ONE, LOCAL_QUORUM, EACH_QUORUM or ALL");
    }
    request.set_consistency(level);
  }
  if (flags.now) {
    const absl::StatusOr<absl::Time> now = cql::ParseTimestamp(*flags.now);
    if (!now.ok())
      return NotA("--now", *flags.now, absl::StrCat("an ISO 8601 time: ", now.status().message()));
    server::SetTime(*now, *request.mutable_reference_time());
  }
  if (!flags.snapshot_ttl.empty()) {
    ASSIGN_OR_RETURN(const absl::Duration ttl, ParseTime("--snapshot-ttl", flags.snapshot_ttl));
    request.mutable_snapshot_ttl()->set_seconds(absl::ToInt64Seconds(ttl));
  }
  return absl::OkStatus();
}

absl::Status SetPlanning(const Flags& flags, v1::PlanRequest& request) {
  request.set_filter(flags.where);
  if (flags.where == "-") {
    ASSIGN_OR_RETURN(*request.mutable_filter(), server::ReadTextFile("-"));
    // What should have written it has probably failed.
    if (absl::StripAsciiWhitespace(request.filter()).empty()) {
      return Invalid("the filter on standard input is empty");
    }
  }
  request.set_max_ranges(flags.max_ranges);
  request.set_bypass_result_cache(flags.bypass_result_cache);
  if (flags.splits > 0) request.set_split_count(flags.splits);
  if (!flags.split_bytes.empty()) {
    ASSIGN_OR_RETURN(const uint64_t bytes,
                     About("--split-bytes", server::ParseBytes(flags.split_bytes)));
    request.set_split_bytes(bytes);
  }
  if (!flags.slice.empty()) {
    const std::pair<std::string, std::string> ends =
        absl::StrSplit(flags.slice, absl::MaxSplits(',', 1));
    cql::TokenRange slice;
    if (!absl::SimpleAtoi(ends.first, &slice.start) || !absl::SimpleAtoi(ends.second, &slice.end)) {
      return NotA("--slice", flags.slice, "two tokens, as in -100,100");
    }
    request.mutable_slice()->set_start(slice.start);
    request.mutable_slice()->set_end(slice.end);
  }
  return absl::OkStatus();
}

void SetReading(const Flags& flags, v1::ReadOptions& read) {
  if (flags.columns && absl::StripAsciiWhitespace(*flags.columns) != "*") {
    for (const std::string& column : SplitColumns(*flags.columns)) read.add_columns(column);
  }
  if (flags.limit) read.set_limit(*flags.limit);
  read.set_big_numbers_as_text(flags.big_numbers_as_text);
  if (flags.decimal_scale) read.set_decimal_scale(*flags.decimal_scale);
  read.set_uuids_as_text(flags.uuids_as_text);
}

}  // namespace

absl::StatusOr<v1::PlanRequest> ToRequest(const Flags& flags) {
  v1::PlanRequest request;
  RETURN_IF_ERROR(SetSources(flags, request));
  RETURN_IF_ERROR(SetPlanning(flags, request));
  if (flags.writes_rows()) SetReading(flags, *request.mutable_read());
  for (const auto& [name, text] :
       {std::pair{"the filter", &request.filter()}, std::pair{"the schema", &request.schema()}}) {
    if (!cql::IsUtf8(*text)) return Invalid(name, " is not UTF-8; save it as UTF-8");
  }
  return request;
}

std::vector<std::string> TablePatterns(const Flags& flags) {
  std::vector<std::string> patterns;
  for (const std::string& table :
       flags.tables.empty() ? std::vector<std::string>{"*"} : flags.tables) {
    if (flags.keyspaces.empty() || absl::StrContains(table, '.')) {
      patterns.push_back(table);
      continue;
    }
    for (const std::string& keyspace : flags.keyspaces)
      patterns.push_back(absl::StrCat(keyspace, ".", table));
  }
  return patterns;
}

absl::StatusOr<ConnectOptions> ToConnectOptions(const Flags& flags) {
  ConnectOptions options{.address = flags.server,
                         .tls = flags.tls,
                         .ca_file = flags.tls_ca,
                         .cert_file = flags.client_cert,
                         .key_file = flags.client_key};
  if (!flags.token_file.empty()) {
    ASSIGN_OR_RETURN(const std::string text, server::ReadTextFile(flags.token_file));
    const std::string_view tokens = absl::StripAsciiWhitespace(text);
    options.token = absl::StripAsciiWhitespace(tokens.substr(0, tokens.find_first_of("\r\n")));
  }
  if (!flags.timeout.empty()) {
    ASSIGN_OR_RETURN(options.timeout, ParseTime("--timeout", flags.timeout));
  }
  return options;
}

}  // namespace saiplan::cli
