#include "storage/listing/documents.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/status.h"

namespace saiplan::storage {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxDepth = 16;

// Refuses deep nesting, and a key that is given twice, of which the library would keep the last.
class Strictness final : public Json::json_sax_t {
 public:
  bool start_object(size_t) override { return Enter(); }
  bool start_array(size_t) override { return Enter(); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }
  bool key(std::string& name) override {
    if (keys_.back().insert(name).second) return true;
    throw std::invalid_argument(absl::StrCat("the key '", name, "' is given twice"));
  }
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(int64_t) override { return true; }
  bool number_unsigned(uint64_t) override { return true; }
  bool number_float(double, const std::string&) override { return true; }
  bool string(std::string&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool parse_error(size_t, const std::string&, const Json::exception&) override { return false; }

 private:
  bool Enter() {
    if (keys_.size() == kMaxDepth) throw std::invalid_argument("it nests too deeply");
    keys_.emplace_back();
    return true;
  }
  bool Leave() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_;
};

// Runs `read` on parsed `text`. The library reports a wrong shape by throwing, and so does `read`.
template <typename Read>
auto Parse(std::string_view text, absl::StatusCode code, Read read)
    -> absl::StatusOr<decltype(read(Json()))> {
  try {
    Strictness strictness;
    Json::sax_parse(text, &strictness, Json::input_format_t::json, true, /*ignore_comments=*/true);
    return read(Json::parse(text, nullptr, true, /*ignore_comments=*/true));
  } catch (const std::exception& error) {
    std::string_view reason = error.what();
    if (reason.starts_with('[')) reason.remove_prefix(reason.find(']') + 2);
    return absl::Status(code, absl::StrCat("unexpected JSON: ", reason.substr(0, 300)));
  }
}

std::string TextOf(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string Optional(const Json& object, const char* name) {
  return object.contains(name) && !object[name].is_null() ? TextOf(object[name]) : "";
}

const Json::array_t& Array(const Json& value) { return value.get_ref<const Json::array_t&>(); }
const Json::object_t& Object(const Json& value) { return value.get_ref<const Json::object_t&>(); }

Json OneOrMany(const Json& value) { return value.is_array() ? value : Json::array({value}); }

// A typed object, with its keys in lower case. Passing over a misspelled "rack" would put replicas
// on the wrong nodes.
Json Fields(const Json& object, std::string_view subject,
            std::initializer_list<std::string_view> known) {
  if (!object.is_object()) throw std::invalid_argument(absl::StrCat(subject, " is not an object"));
  Json fields = Json::object();
  for (const auto& [written, value] : Object(object)) {
    std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(written));
    if (name == "datacenter") name = "dc";
    if (std::ranges::count(known, name) == 0 || !fields.emplace(name, value).second) {
      throw std::invalid_argument(absl::StrCat(subject, " has the key '", written,
                                               "'; it takes one each of ",
                                               absl::StrJoin(known, ", ")));
    }
  }
  return fields;
}

// A bare or quoted integer. One that passed through a double is refused.
template <typename T>
T IntegerOf(const Json& value, const char* what) {
  T number = 0;
  if (absl::SimpleAtoi(TextOf(value), &number)) return number;
  throw std::invalid_argument(absl::StrCat(value.dump(), " is not ", what));
}

cql::Token TokenOf(const Json& value) {
  return IntegerOf<cql::Token>(value,
                               "a token of Murmur3Partitioner, the only partitioner supported");
}

}  // namespace

absl::StatusOr<Manifest> ParseManifest(std::string_view text) {
  return Parse(text, absl::StatusCode::kDataLoss, [](const Json& json) {
    Manifest manifest;
    for (const Json& file : Array(json.at("files"))) {
      std::string name = file.get<std::string>();
      manifest.lists_legacy_indexes |= name.starts_with('.');
      if (!name.starts_with('.')) manifest.data_files.push_back(std::move(name));
    }
    std::ranges::sort(manifest.data_files);
    manifest.is_of_repair = Optional(json, "ephemeral") == "true";
    if (const std::string time = Optional(json, "created_at"); !time.empty()) {
      if (!absl::ParseTime(absl::RFC3339_full, time, &manifest.created_at.emplace(), nullptr)) {
        throw std::invalid_argument("created_at is not an ISO 8601 time");
      }
    }
    return manifest;
  });
}

absl::StatusOr<TokenMap> ParseTokenMap(std::string_view text) {
  return Parse(text, absl::StatusCode::kInvalidArgument, [](const Json& json) {
    TokenMap map;
    const auto is_nodes = [](const auto& member) {
      return absl::EqualsIgnoreCase(member.first, "nodes") && !member.second.contains("tokens");
    };
    const Json top = std::ranges::any_of(Object(json), is_nodes)
                         ? Fields(json, "the map", {"nodes", "replication"})
                         : Json{{"nodes", json}};
    if (top.contains("replication")) {
      for (const auto& [name, value] : Object(top["replication"])) {
        map.replication[name] = TextOf(value);
      }
    }
    for (const auto& [name, written] : Object(top["nodes"])) {
      const std::string subject = absl::StrCat("node '", name, "'");
      // Medusa's own maps say whether a node is up, and may come to say more.
      const Json entry = written.contains("is_up")
                             ? written
                             : Fields(written, subject, {"tokens", "dc", "rack", "sources"});
      if (!entry.contains("tokens")) throw std::invalid_argument(subject + " has no \"tokens\"");
      RingNode node{name, Optional(entry, "dc"), Optional(entry, "rack")};
      for (const Json& token : OneOrMany(entry["tokens"])) node.tokens.push_back(TokenOf(token));
      map.nodes.push_back(std::move(node));
      if (entry.contains("sources")) OneOrMany(entry["sources"]).get_to(map.sources[name]);
    }
    return map;
  });
}

absl::StatusOr<std::vector<BackupTable>> ParseBackupManifest(std::string_view text) {
  return Parse(text, absl::StatusCode::kDataLoss, [](const Json& json) {
    std::vector<BackupTable> tables;
    for (const Json& entry : Array(json)) {
      BackupTable table{entry.at("keyspace"), entry.at("columnfamily")};
      for (const Json& object : Array(entry.at("objects"))) {
        table.objects.push_back(
            {object.at("path"), IntegerOf<uint64_t>(object.at("size"), "a size")});
      }
      tables.push_back(std::move(table));
    }
    return tables;
  });
}

absl::StatusOr<SidecarRing> ParseSidecarRing(std::string_view text) {
  return Parse(text, absl::StatusCode::kFailedPrecondition, [](const Json& json) {
    SidecarRing found;
    Ring& ring = found.ring;
    std::map<std::string, int> positions;  // By "address:port".
    for (const auto& [key, entry] : Object(json.at("replicaMetadata"))) {
      positions[key] = static_cast<int>(ring.nodes.size());
      ring.nodes.push_back({entry.at("address"), Optional(entry, "datacenter")});
      found.host_names.push_back(Optional(entry, "fqdn"));
      found.down.push_back(Optional(entry, "status") == "Down");
    }
    for (const Json& entry : Array(json.at("readReplicas"))) {
      ReplicaRange range{{TokenOf(entry.at("start")), TokenOf(entry.at("end"))}};
      for (const auto& [datacenter, replicas] : Object(entry.at("replicasByDatacenter"))) {
        for (const Json& replica : Array(replicas)) {
          const auto position = positions.find(TextOf(replica));
          if (position == positions.end()) throw std::invalid_argument("a replica has no metadata");
          range.nodes.push_back(position->second);
        }
      }
      std::ranges::sort(range.nodes);
      range.nodes.erase(std::ranges::unique(range.nodes).begin(), range.nodes.end());
      if (range.range.start != range.range.end) ring.ranges.push_back(std::move(range));
    }
    std::ranges::sort(ring.ranges, {}, [](const ReplicaRange& range) { return range.range.start; });
    cql::Token covered = cql::kMinToken;
    for (const ReplicaRange& range : ring.ranges) {
      if (range.range.start != covered || range.range.empty()) break;
      covered = range.range.end;
    }
    if (covered != cql::kMaxToken) {
      throw std::invalid_argument(absl::StrCat("the ranges break off at token ", covered));
    }
    return found;
  });
}

absl::StatusOr<std::vector<SidecarEntry>> ParseSidecarListing(std::string_view text) {
  return Parse(text, absl::StatusCode::kFailedPrecondition, [](const Json& json) {
    std::vector<SidecarEntry> entries;
    for (const Json& entry : Array(json.at("snapshotFilesInfo"))) {
      entries.push_back({entry.at("fileName"), entry.at("tableName"),
                         IntegerOf<uint64_t>(entry.at("dataDirIndex"), "an index"),
                         IntegerOf<uint64_t>(entry.at("size"), "a size")});
    }
    return entries;
  });
}

std::string StringMember(std::string_view text, const char* name) {
  return Parse(text, absl::StatusCode::kUnknown,
               [&](const Json& json) { return Optional(json, name); })
      .value_or("");
}

}  // namespace saiplan::storage
