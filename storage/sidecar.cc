#include "storage/sidecar.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/random/random.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/address.h"
#include "base/digest.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "storage/local_file.h"
#include "storage/mapping.h"
#include "storage/selection.h"

namespace saiplan::storage {
namespace {

constexpr std::string_view kOurPrefix = "saiplan-";
constexpr size_t kRandomDigits = 16;
constexpr absl::Duration kShortestTtl = absl::Minutes(1);  // Cassandra's own limits.
constexpr absl::Duration kLongestTtl = absl::Seconds(INT32_MAX - 1);
constexpr size_t kReleaseThreads = 32;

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
                                          std::shared_ptr<SidecarClient> client) {
  const std::vector<std::string> names = absl::StrSplit(source.path, '/', absl::SkipEmpty());
  const absl::StatusOr<Address> address = Address::Parse(source.authority);
  if (names.size() != 2 || !address.ok() || address->port == 0) {
    return absl::InvalidArgumentError(
        "a Sidecar source is sidecar://HOST:PORT/KEYSPACE/TABLE[?snapshot=NAME]");
  }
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

// Sidecar lowers the case of a keyspace's name when it looks for the schema, unless it is quoted.
std::string KeyspaceRoute(const std::string& keyspace, std::string_view leaf) {
  const bool is_plain = keyspace == absl::AsciiStrToLower(keyspace);
  return absl::StrCat("/api/v1/keyspaces/",
                      Escape(is_plain ? keyspace : absl::StrCat("\"", keyspace, "\"")), "/", leaf);
}

std::string RingKey(const SidecarSnapshot& contact) {
  return absl::StrCat(contact.endpoint.tls, contact.endpoint.Authority(), "/", contact.keyspace);
}

std::map<std::string, FilePtr> ByName(const std::vector<Folder>& folders) {
  std::map<std::string, FilePtr> files;
  for (const Folder& folder : folders) {
    for (const FilePtr& file : folder.files) files[file->name()] = file;
  }
  return files;
}

}  // namespace

Sidecars::Sidecars(const SidecarOptions& options, std::shared_ptr<Throttle> downloads,
                   std::unique_ptr<Store> disk)
    : client_(std::make_shared<SidecarClient>(options, std::move(downloads))),
      local_data_(options.local_data),
      disk_(std::move(disk)) {}

absl::StatusOr<std::string> Sidecars::Ask(const Context& context, const SidecarSnapshot& contact,
                                          const std::string& route) {
  return About(absl::StrCat(contact.endpoint.Authority(), route),
               client_->Call(context, contact.endpoint, "GET", route));
}

absl::StatusOr<Sidecars::RingPtr> Sidecars::FetchRing(const Context& context,
                                                      const SidecarSnapshot& contact) {
  ASSIGN_OR_RETURN(const std::string text,
                   Ask(context, contact, KeyspaceRoute(contact.keyspace, "token-range-replicas")));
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

absl::Status Sidecars::Discover(const Context& context, const SidecarSnapshot& contact,
                                Cluster& cluster) {
  ASSIGN_OR_RETURN(const std::string settings, Ask(context, contact, "/api/v1/cassandra/settings"));
  const std::string partitioner = StringMember(settings, "partitioner");
  if (!partitioner.ends_with("Murmur3Partitioner")) {
    return absl::UnimplementedError(absl::StrCat("the partitioner is '", partitioner,
                                                 "'; only Murmur3Partitioner is supported"));
  }
  cluster.datacenter = StringMember(settings, "datacenter");
  if (!cluster.snapshot.schema.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string answer,
                   Ask(context, contact, KeyspaceRoute(contact.keyspace, "schema")));
  cluster.snapshot.schema = StringMember(answer, "schema");
  return absl::OkStatus();
}

absl::StatusOr<Cluster> Sidecars::Open(const Context& context, Location source,
                                       const SourceRequest& request, const Pin& pin) {
  ASSIGN_OR_RETURN(SidecarSnapshot contact, ContactOf(source, client_));
  const bool is_pinned = !request.pin.empty();
  Cluster cluster{
      .snapshot = {.keyspace = contact.keyspace, .table = contact.table, .schema = pin.schema},
      .is_remote = true,
      .makes_snapshot = contact.name.empty(),
      .has_live_schema = true};
  std::optional<absl::Duration> ttl;
  if (cluster.makes_snapshot) {
    if (is_pinned) return absl::InvalidArgumentError("the pin names no snapshot");
    ttl = request.snapshot_ttl;
    if (ttl < kShortestTtl || ttl > kLongestTtl) {
      return absl::InvalidArgumentError("a snapshot's TTL must be from 1 minute to 68 years");
    }
    source.query["snapshot"] = contact.name = NewSnapshotName();
  }
  cluster.sources = {source.ToString()};
  if (!is_pinned) RETURN_IF_ERROR(Discover(context, contact, cluster));

  RingPtr ring = is_pinned ? rings_.Find(RingKey(contact)) : nullptr;
  if (!ring || LayoutOf(cluster.snapshot.schema, ring->ring) != pin.layout) {
    ASSIGN_OR_RETURN(ring, FetchRing(context, contact));
  }
  cluster.ring = {ring, &ring->ring};
  cluster.list = [this, &context, contact, ring, ttl,
                  is_pinned](size_t node) -> absl::StatusOr<std::vector<Folder>> {
    if (!is_pinned && ring->down[node])
      return absl::UnavailableError("the ring says that it is down");
    return List(context, AtNode(contact, *ring, node), ttl);
  };
  return cluster;
}

absl::StatusOr<std::vector<Folder>> Sidecars::List(const Context& context,
                                                   const SidecarSnapshot& snapshot,
                                                   std::optional<absl::Duration> ttl) {
  const std::string route = snapshot.Route(snapshot.table);
  const std::string subject =
      absl::StrCat("snapshot ", snapshot.name, " of ", snapshot.keyspace, ".", snapshot.table,
                   " on ", snapshot.endpoint.Authority());
  bool was_retried = false;  // An earlier try began the snapshot, and may not be done.
  if (ttl) {
    const std::string target = absl::StrCat(route, "?ttl=", absl::ToInt64Seconds(*ttl), "s");
    const absl::Status made = client_->Call(context, snapshot.endpoint, "PUT", target).status();
    was_retried = absl::IsAlreadyExists(made);
    if (!was_retried) RETURN_IF_ERROR(About(subject, made));
  }
  ASSIGN_OR_RETURN(const std::string text,
                   About(subject, client_->Call(context, snapshot.endpoint, "GET", route)));
  ASSIGN_OR_RETURN(const std::vector<SidecarEntry> entries,
                   About(subject, ParseSidecarListing(text)));
  if (was_retried &&
      std::ranges::find(entries, "manifest.json", &SidecarEntry::name) == entries.end()) {
    return absl::UnavailableError(absl::StrCat(subject, " is unfinished"));
  }

  // Our own snapshots never change, so what their files have proved of themselves still holds.
  const std::string key = Digest().Add(RingKey(snapshot)).Add(route).Add(text).Hex();
  std::shared_ptr<const std::vector<Folder>> folders = listings_.Find(key);
  if (!folders)
    folders = std::make_shared<const std::vector<Folder>>(SidecarFolders(snapshot, entries));
  if (folders->empty()) return *folders;
  if (IsOurs(snapshot.name)) listings_.Keep(key, folders, entries.size());
  if (auto local = FindOnDisk(context, snapshot, entries.front().directory, *folders))
    return *std::move(local);

  // Sidecar answers listings from its cache, even when the node is down or the snapshot is gone.
  for (const FilePtr& file : folders->front().files) {
    char byte = 0;
    if (!IsDataFile(file->name()) || file->size() == 0) continue;
    const absl::Status read = file->ReadAt(context, 0, {&byte, 1});
    if (read == Changed(file->location())) return absl::NotFoundError(subject + " was cleared");
    RETURN_IF_ERROR(read);
    break;
  }
  return *folders;
}

// Every node has a folder of this name. Ours has the same files, and the same Statistics.db, which
// holds the host's id and commit log positions.
std::optional<std::vector<Folder>> Sidecars::FindOnDisk(const Context& context,
                                                        const SidecarSnapshot& snapshot,
                                                        const std::string& directory,
                                                        const std::vector<Folder>& remote) const {
  if (local_data_.empty() || !IsPlainName(directory)) return std::nullopt;
  std::vector<Folder> local;
  for (const std::string& root : local_data_) {
    auto listing = disk_->List(context, absl::StrCat(root, "/", snapshot.keyspace, "/", directory,
                                                     "/snapshots/", snapshot.name));
    if (!listing.ok()) continue;
    std::erase_if(listing->files,
                  [](const FilePtr& file) { return !file->name().ends_with(".db"); });
    local.push_back({std::move(listing->files)});
  }
  const std::map<std::string, FilePtr> ours = ByName(local);
  const std::map<std::string, FilePtr> theirs = ByName(remote);
  const auto is_alike = [](const auto& one, const auto& other) {
    return one.first == other.first && one.second->size() == other.second->size();
  };
  if (!std::ranges::equal(ours, theirs, is_alike)) return std::nullopt;
  const auto last = std::find_if(ours.rbegin(), ours.rend(),
                                 [](auto& file) { return file.first.ends_with("-Statistics.db"); });
  if (last == ours.rend()) return std::nullopt;
  const absl::StatusOr<Blob> one = ReadWhole(context, *last->second);
  const absl::StatusOr<Blob> other = ReadWhole(context, *theirs.at(last->first));
  if (!one.ok() || !other.ok() || one->bytes != other->bytes) return std::nullopt;
  return local;
}

absl::Status Sidecars::Release(const Context& context, const Location& source, const Pin& pin) {
  ASSIGN_OR_RETURN(const SidecarSnapshot contact, ContactOf(source, client_));
  if (!IsOurs(contact.name)) return absl::OkStatus();
  RingPtr ring = rings_.Find(RingKey(contact));
  if (!ring || LayoutOf(pin.schema, ring->ring) != pin.layout) {
    ASSIGN_OR_RETURN(ring, FetchRing(context, contact));
  }
  const bool is_same_ring =
      LayoutOf(pin.schema, ring->ring) == pin.layout && pin.nodes.size() == ring->down.size();
  std::vector<absl::Status> results(ring->down.size());
  RETURN_IF_ERROR(ThreadPool(kReleaseThreads).ForEach(results.size(), [&](size_t node) {
    if (is_same_ring && pin.nodes[node] == 0) return absl::OkStatus();
    const SidecarSnapshot snapshot = AtNode(contact, *ring, node);
    const absl::Status status =
        client_->Call(context, snapshot.endpoint, "DELETE", snapshot.Route(snapshot.table))
            .status();
    if (!absl::IsNotFound(status)) {
      results[node] = About(absl::StrCat("snapshot ", snapshot.name, " stays on ",
                                         snapshot.endpoint.host, " until its TTL ends"),
                            status);
    }
    return absl::OkStatus();
  }));
  for (const absl::Status& result : results) RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

}  // namespace saiplan::storage
