#include "storage/sidecar/sidecar.h"

#include <algorithm>
#include <set>

#include "absl/random/random.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/address.h"
#include "base/status.h"
#include "base/thread_pool.h"

namespace saiplan::storage {
namespace {

constexpr std::string_view kOurPrefix = "saiplan-";
constexpr size_t kRandomDigits = 16;
constexpr absl::Duration kShortestTtl = absl::Minutes(1);  // Cassandra's own limits.
constexpr absl::Duration kLongestTtl = absl::Seconds(INT32_MAX - 1);

// Sidecar clears a name in the whole keyspace, and caches its listing, so none is ever used twice.
std::string NewSnapshotName() {
  absl::BitGen random;
  return absl::StrCat(kOurPrefix,
                      absl::FormatTime("%Y%m%dT%H%M%SZ-", absl::Now(), absl::UTCTimeZone()),
                      absl::Hex(absl::Uniform<uint64_t>(random), absl::kZeroPad16));
}

bool IsOurs(std::string_view name) {
  const std::string_view last = name.substr(name.rfind('-') + 1);
  return name.starts_with(kOurPrefix) && last.size() == kRandomDigits &&
         std::ranges::all_of(last, absl::ascii_isxdigit);
}

bool IsHostName(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("-._:%").find(c) != std::string_view::npos;
  });
}

absl::StatusOr<SidecarSnapshot> ContactOf(const Location& source,
                                          std::shared_ptr<SidecarClient> client,
                                          bool needs_table = true) {
  std::vector<std::string> names = absl::StrSplit(source.path, '/', absl::SkipEmpty());
  const absl::StatusOr<Address> address = Address::Parse(source.authority);
  if (names.size() > 2 || (needs_table && names.size() < 2) || !address.ok() ||
      address->port == 0) {
    return Invalid("a Sidecar source is sidecar://HOST:PORT/KEYSPACE/TABLE[?snapshot=NAME]");
  }
  names.resize(2);
  return SidecarSnapshot{std::move(client),
                         {address->host, address->host, address->port, source.scheme == "sidecars"},
                         names[0],
                         names[1],
                         source.Parameter("snapshot")};
}

// Sidecar picks its instance by the Host header, so nodes are called what the contact was: by
// address or by name. All listen on the contact's port.
SidecarSnapshot AtNode(SidecarSnapshot contact, const SidecarRing& ring, size_t node) {
  if (ring.ring.nodes.size() == 1) return contact;
  Endpoint& endpoint = contact.endpoint;
  const bool by_name = !IsIpAddress(endpoint.host) && endpoint.host != "localhost" &&
                       IsHostName(ring.host_names[node]);
  endpoint.address = ring.ring.nodes[node].name;
  endpoint.host = by_name ? ring.host_names[node] : endpoint.address;
  return contact;
}

std::string RingKey(const SidecarSnapshot& contact) {
  return absl::StrCat(contact.endpoint.tls, contact.endpoint.Authority(), "/", contact.keyspace);
}

// A pin holds all that was learnt of the schema, so later requests ask for none of it.
void UsePinnedSchema(const Pin& pin, Metadata& metadata, Snapshot& snapshot) {
  const bool is_given = !pin.own_schema.empty();
  UseSchema(is_given ? pin.schema : "",
            {is_given ? pin.own_schema : pin.schema, pin.is_schema_fresh}, metadata, snapshot);
}

absl::StatusOr<std::string> Ask(const Context& context, const SidecarSnapshot& contact,
                                const std::string& route) {
  return About(absl::StrCat(contact.endpoint.Authority(), route),
               contact.client->Call(context, contact.endpoint, "GET", route));
}

absl::Status Discover(const Context& context, const SidecarSnapshot& contact, Cluster& cluster) {
  ASSIGN_OR_RETURN(const std::string settings, Ask(context, contact, "/api/v1/cassandra/settings"));
  const std::string partitioner = StringMember(settings, "partitioner");
  if (!partitioner.ends_with("Murmur3Partitioner")) {
    return absl::UnimplementedError(absl::StrCat("the partitioner is '", partitioner,
                                                 "'; only Murmur3Partitioner is supported"));
  }
  cluster.datacenter = StringMember(settings, "datacenter");
  return absl::OkStatus();
}

// The snapshot's own schema.cql if Sidecar serves it, else the keyspace's live schema. That has no
// drop times, and is of the files' day only if the snapshot `is_new`.
absl::Status FindSchema(const Context& context, const SidecarSnapshot& contact, bool is_new,
                        Metadata& metadata, Snapshot& snapshot, Pin& pin, TableName& known) {
  std::vector<SchemaFile> files;
  for (const Node& node : snapshot.nodes) {
    files.push_back({node.name, node.schema, node.created_at()});
    if (!node.table_id.empty()) known.id = node.table_id;
  }
  ASSIGN_OR_RETURN(OwnSchema own, NewestSchema(files, metadata));
  if (!own.text.empty()) {
    const auto parsed = metadata.ParseSchema(own.text);
    if (parsed.ok()) known.id = TableName::Of(**parsed).id;
    // A view's own schema says nothing of its base table.
    if (parsed.ok() && (*parsed)->is_view && pin.schema.empty()) {
      const auto live = Ask(context, contact, contact.KeyspaceRoute() + "/schema");
      if (live.ok()) absl::StrAppend(&own.text, "\n;\n", StringMember(*live, "schema"));
    }
    (pin.schema.empty() ? pin.schema : pin.own_schema) = own.text;
    pin.is_schema_fresh = own.defines_indexes;
  } else if (pin.schema.empty()) {
    ASSIGN_OR_RETURN(const std::string answer,
                     Ask(context, contact, contact.KeyspaceRoute() + "/schema"));
    pin.schema = StringMember(answer, "schema");
    pin.is_schema_fresh = is_new;
    const auto live = metadata.ParseSchema(pin.schema, contact.keyspace, contact.table);
    if (absl::IsUnimplemented(live.status())) return live.status();
    if (!live.ok() || (*live)->table != contact.table) {
      return absl::FailedPreconditionError(
          absl::StrCat("Sidecar's schema does not define ", contact.keyspace, ".", contact.table,
                       live.ok() ? "" : absl::StrCat(" (", live.status().message(), ")"),
                       ". Before 0.4.0 it leaves out tables with a vector. Give --schema FILE, or ",
                       kComponentPatternAdvice));
    }
  }
  UsePinnedSchema(pin, metadata, snapshot);
  return absl::OkStatus();
}

}  // namespace

Sidecars::Sidecars(const SidecarOptions& options, std::shared_ptr<Throttle> downloads,
                   std::unique_ptr<Store> disk, Metadata& metadata)
    : client_(std::make_shared<SidecarClient>(options, std::move(downloads))),
      metadata_(metadata),
      lister_(options.local_data, std::move(disk), metadata) {}

absl::StatusOr<Sidecars::RingPtr> Sidecars::FetchRing(const Context& context,
                                                      const SidecarSnapshot& contact) {
  ASSIGN_OR_RETURN(const std::string text,
                   Ask(context, contact, contact.KeyspaceRoute() + "/token-range-replicas"));
  ASSIGN_OR_RETURN(SidecarRing found, About("Sidecar's ring", ParseSidecarRing(text)));
  std::set<std::string> addresses;
  for (const RingNode& node : found.ring.nodes) {
    if (IsHostName(node.name) && addresses.insert(node.name).second) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        "Sidecar's ring must give each node an address of its own, unlike '", node.name, "'"));
  }
  const auto ring = std::make_shared<const SidecarRing>(std::move(found));
  rings_.Keep(RingKey(contact), ring, ring->ring.ranges.size());
  return ring;
}

absl::StatusOr<Cluster> Sidecars::Open(const Context& context, Location source,
                                       const SourceRequest& request, const Pin& pin) {
  ASSIGN_OR_RETURN(SidecarSnapshot contact, ContactOf(source, client_));
  const bool is_pinned = !request.pin.empty();
  Cluster cluster{.snapshot = {.keyspace = contact.keyspace, .table = contact.table},
                  .is_remote = true,
                  .makes_snapshot = contact.name.empty(),
                  .known = {contact.keyspace, contact.table}};
  SidecarLister::Options options{.is_pinned = is_pinned};
  if (source.query.contains("unverified") &&
      !absl::SimpleAtob(source.Parameter("unverified"), &options.allows_unverified)) {
    return Invalid("in a source, unverified= takes true or false");
  }
  if (cluster.makes_snapshot) {
    if (is_pinned) return Invalid("the pin names no snapshot");
    options.ttl = request.snapshot_ttl;
    if (options.ttl < kShortestTtl || options.ttl > kLongestTtl) {
      return Invalid("a snapshot's TTL must be from 1 minute to 68 years");
    }
    source.query["snapshot"] = contact.name = NewSnapshotName();
  }
  options.is_ours = IsOurs(contact.name);
  cluster.sources = {source.ToString()};
  if (is_pinned) UsePinnedSchema(pin, metadata_, cluster.snapshot);

  absl::StatusOr<RingPtr> fetched = is_pinned ? rings_.Find(RingKey(contact)) : nullptr;
  if (!*fetched || LayoutOf(cluster.snapshot.schema, (*fetched)->ring) != pin.layout) {
    // Another partitioner's ring would not parse, so its error comes first.
    RETURN_IF_ERROR(RemoteThreads::Get().tasks.ForEach(is_pinned ? 1 : 2, [&](size_t step) {
      if (step == 1) return Discover(context, contact, cluster);
      fetched = FetchRing(context, contact);
      return absl::OkStatus();
    }));
  }
  ASSIGN_OR_RETURN(const RingPtr ring, std::move(fetched));
  cluster.ring = {ring, &ring->ring};
  cluster.list = [this, &context, contact, ring, options](size_t node) -> absl::StatusOr<Node> {
    if (!options.is_pinned && ring->down[node])
      return absl::UnavailableError("the ring says that it is down");
    const SidecarSnapshot snapshot = AtNode(contact, *ring, node);
    absl::StatusOr<Node> listed = lister_.List(context, snapshot, options);
    if (absl::IsNotFound(listed.status()) && contact.name == kLatest) {
      listed = absl::NotFoundError(
          "Sidecar lists no snapshots, so none is the latest. Name one, or name none to have one "
          "made");
    }
    return About(snapshot.ToString(), std::move(listed));
  };
  cluster.find_schema = [this, &context, contact, options](Snapshot& snapshot, Pin& made,
                                                           TableName& known) {
    return FindSchema(context, contact, options.ttl.has_value(), metadata_, snapshot, made, known);
  };
  return cluster;
}

absl::StatusOr<Catalog> Sidecars::List(const Context& context, const Location& source,
                                       std::span<const TableName> wanted, Detail detail) {
  ASSIGN_OR_RETURN(const SidecarSnapshot contact,
                   ContactOf(source, client_, /*needs_table=*/false));
  const TableName within = {contact.keyspace, contact.table};
  std::set<std::pair<std::string, std::string>> names;
  std::set<std::string> keyspaces;  // Whose schemas are needed. An empty name is all of them.
  for (const TableName& name : wanted) {
    if (!name.Agrees(within)) continue;
    const std::string& keyspace = std::max(name.keyspace, within.keyspace);
    const std::string& table = std::max(name.table, within.table);
    // A table that is named in full needs no schema, which may be refused or leave it out.
    if (detail == Detail::kChoice && !keyspace.empty() && !table.empty()) {
      names.emplace(keyspace, table);
    } else {
      keyspaces.insert(keyspace);
    }
  }
  for (const std::string& keyspace : keyspaces) {
    SidecarSnapshot place = contact;
    place.keyspace = keyspace;
    ASSIGN_OR_RETURN(
        const std::string answer,
        Ask(context, contact,
            keyspace.empty() ? "/api/v1/cassandra/schema" : place.KeyspaceRoute() + "/schema"));
    ASSIGN_OR_RETURN(const auto found,
                     About("Sidecar's schema", cql::ListTables(StringMember(answer, "schema"))));
    names.insert(found.begin(), found.end());
  }

  Catalog catalog{.snapshot = contact.name, .lists_snapshots = false};
  for (const auto& [keyspace, table] : names) {
    const TableName name = {keyspace, table};
    if (!name.Agrees(within) || !AnyPicks(wanted, name) || !IsPlainName(keyspace) ||
        !IsPlainName(table))
      continue;
    Location own = source;
    own.path = absl::StrCat("/", keyspace, "/", table);
    catalog.tables.push_back(
        {name, {{.name = contact.name, .sources = {own.ToString()}, .needs_no_name = true}}});
  }
  return catalog;
}

absl::Status Sidecars::Release(const Context& context, const Location& source, const Pin& pin) {
  ASSIGN_OR_RETURN(const SidecarSnapshot contact, ContactOf(source, client_));
  if (!IsOurs(contact.name)) return absl::OkStatus();
  RingPtr ring = rings_.Find(RingKey(contact));
  if (!ring || (pin.layout != 0 && LayoutOf(pin.schema, ring->ring) != pin.layout)) {
    ASSIGN_OR_RETURN(ring, FetchRing(context, contact));
  }
  // A request that failed has no layout yet, and its ring is the one just fetched.
  const bool is_same_ring = (pin.layout == 0 || LayoutOf(pin.schema, ring->ring) == pin.layout) &&
                            pin.nodes.size() == ring->down.size();
  std::vector<absl::Status> results(ring->down.size());
  RETURN_IF_ERROR(RemoteThreads::Get().tasks.ForEach(results.size(), [&](size_t node) {
    if (is_same_ring && pin.nodes[node] == 0) return absl::OkStatus();
    const SidecarSnapshot snapshot = AtNode(contact, *ring, node);
    // Clearing an absent snapshot succeeds. 404 means that Sidecar does not know the table.
    const absl::Status status =
        client_->Call(context, snapshot.endpoint, "DELETE", snapshot.Route()).status();
    results[node] =
        About(absl::StrCat("snapshot ", snapshot.name, " may stay on ", snapshot.endpoint.host,
                           " until its TTL ends, or until `nodetool clearsnapshot -t ",
                           snapshot.name, "`"),
              absl::IsNotFound(status) ? absl::FailedPreconditionError(status.message()) : status);
    return absl::OkStatus();
  }));
  for (const absl::Status& result : results) RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

}  // namespace saiplan::storage
