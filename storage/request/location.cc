#include "storage/request/location.h"

#include <algorithm>
#include <boost/url/encode.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace saiplan::storage {
namespace {

constexpr size_t kMaxSourceBytes = 4096;
constexpr std::string_view kSnapshotQuery = "?snapshot=";

absl::Status BadSource(const auto&... reason) { return Invalid("invalid source: ", reason...); }

absl::StatusOr<std::string> Unescape(std::string_view text) {
  const auto encoded = boost::urls::make_pct_string_view(text);
  if (!encoded) return BadSource("in a URL, write '%' as %25");
  std::string decoded = encoded->decode();
  if (decoded.find('\0') != std::string::npos) return BadSource("it holds a NUL");
  return decoded;
}

absl::Status ParseQuery(std::string_view text, Location& location) {
  for (const std::string_view item : absl::StrSplit(text, '&', absl::SkipEmpty())) {
    const std::pair<std::string, std::string_view> pair =
        absl::StrSplit(item, absl::MaxSplits('=', 1));
    const std::string& name = pair.first;
    if (location.medusa ? name != "backup" && name != "table"
                        : name != "snapshot" && (name != "unverified" || !location.is_sidecar())) {
      return BadSource("after '?' it takes only ",
                       location.medusa         ? "backup=NAME&table=KEYSPACE.TABLE"
                       : location.is_sidecar() ? "snapshot=NAME&unverified=true"
                                               : "snapshot=NAME",
                       "; credentials and endpoints come from the server's configuration");
    }
    ASSIGN_OR_RETURN(std::string value, Unescape(pair.second));
    if (!location.query.emplace(name, std::move(value)).second) {
      return BadSource(name, " is given twice");
    }
  }
  return absl::OkStatus();
}

absl::Status ParseAuthority(std::string_view text, Location& location) {
  // Azure spells its containers CONTAINER@ACCOUNT.dfs.core.windows.net.
  const std::string_view marks = location.is_sidecar()       ? "-._:[]"
                                 : location.scheme == "abfs" ? "-._@"
                                                             : "-._";
  const auto is_fit = [&](char c) { return absl::ascii_isalnum(c) || marks.find(c) != marks.npos; };
  if (!std::ranges::all_of(text, is_fit) || text.starts_with('.')) {
    return BadSource(
        "only a host or bucket may follow '://'; credentials and endpoints come from "
        "the server's configuration");
  }
  location.authority = location.is_sidecar() ? absl::AsciiStrToLower(text) : std::string(text);
  const bool has_port = text.find(':') != text.npos && !text.ends_with(']');
  if (location.is_sidecar() && !text.empty() && !has_port) location.authority += ":9043";
  if (location.is_local() && !text.empty()) return BadSource("a file URL is file:///ABSOLUTE/PATH");
  return absl::OkStatus();
}

absl::StatusOr<Location> ParseUrl(std::string_view scheme, std::string_view rest) {
  Location location;
  location.medusa = absl::ConsumePrefix(&scheme, "medusa+");
  location.scheme = scheme == "s3a"     ? "s3"
                    : scheme == "gcs"   ? "gs"
                    : scheme == "abfss" ? "abfs"
                                        : scheme;
  const bool is_store = location.is_local() || location.scheme == "s3" || location.scheme == "gs" ||
                        location.scheme == "abfs";
  if (!is_store && (location.medusa || (scheme != "sidecar" && scheme != "sidecars"))) {
    return BadSource("unknown scheme '", scheme,
                     "'; use a folder, sidecar, sidecars, s3, gs, abfs, or medusa+ "
                     "before file, s3, gs or abfs");
  }
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(rest, absl::MaxSplits('?', 1));
  const std::string_view authority = parts.first.substr(0, parts.first.find('/'));
  RETURN_IF_ERROR(ParseAuthority(authority, location));
  RETURN_IF_ERROR(ParseQuery(parts.second, location));
  // A secret key with a slash in it ends the authority early.
  if (location.is_sidecar() && parts.first.find('@') != std::string_view::npos) {
    return BadSource("credentials come from the server's configuration");
  }
  ASSIGN_OR_RETURN(const std::string path, Unescape(parts.first.substr(authority.size())));
  if (location.is_local()) {
    location.path = path.empty() ? "/" : path;
    return location;
  }
  for (const std::string_view segment : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    if (!IsPlainName(segment)) return BadSource("a URL's path may not hold '.' or '..'");
    absl::StrAppend(&location.path, "/", segment);
  }
  if (authority.empty() && !path.empty()) return BadSource("it names no host or bucket");
  return location;
}

}  // namespace

absl::StatusOr<Location> Location::Parse(std::string_view text) {
  if (text.empty()) return BadSource("it is empty");
  if (text.size() > kMaxSourceBytes) return BadSource("over ", kMaxSourceBytes, " bytes");
  if (text.find('\0') != text.npos) return BadSource("it holds a NUL");
  Location location;
  if (const size_t mark = text.find("://"); mark != text.npos && mark < text.find('/')) {
    ASSIGN_OR_RETURN(location,
                     ParseUrl(absl::AsciiStrToLower(text.substr(0, mark)), text.substr(mark + 3)));
  } else {
    const size_t query = text.rfind(kSnapshotQuery);
    location.scheme = "file";
    location.path = text.substr(0, query);
    if (query != text.npos) location.query["snapshot"] = text.substr(query + kSnapshotQuery.size());
  }
  for (const auto& [name, value] : location.query) {
    if (!IsPlainName(value)) return BadSource(name, "= must be a name, not empty or a path");
  }
  return location;
}

std::string Location::Parameter(const std::string& name) const {
  const auto found = query.find(name);
  return found == query.end() ? "" : found->second;
}

std::string Location::ToString() const {
  if (is_local() && !medusa && query.empty() && path.find(kSnapshotQuery) == path.npos) return path;
  std::string text = absl::StrCat(medusa ? "medusa+" : "", scheme, "://", authority);
  text += boost::urls::encode(
      path, boost::urls::unreserved_chars + boost::urls::grammar::lut_chars("/+="));
  const char* mark = "?";
  for (const auto& [name, value] : query) {
    absl::StrAppend(&text, std::exchange(mark, "&"), name, "=", Escape(value));
  }
  return text;
}

std::string Escape(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

bool IsPlainName(std::string_view name) {
  return !name.empty() && name != "." && name != ".." &&
         name.find_first_of(std::string_view("/\0", 2)) == name.npos;
}

bool IsWithin(std::string_view path, std::string_view root) {
  while (root.ends_with('/')) root.remove_suffix(1);
  return absl::ConsumePrefix(&path, root) && (path.empty() || path.starts_with('/'));
}

}  // namespace saiplan::storage
