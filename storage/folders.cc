#include "storage/folders.h"

#include <algorithm>
#include <filesystem>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/thread_pool.h"

namespace saiplan::storage {
namespace {

constexpr size_t kListingThreads = 16;

struct SnapshotFolder {
  std::string given;   // The source as the caller spelled it.
  std::string source;  // Canonical.
  absl::Status found;  // NOT_FOUND for a data directory that has no part of the snapshot.
  Listing listing;
  std::shared_ptr<const Manifest> manifest;
  std::shared_ptr<const std::string> schema;
  // From a path like KEYSPACE/TABLE-ID[/snapshots/TAG]; else empty.
  std::string keyspace;
  std::string table;
  std::string table_id;
};
using NodeFolders = std::vector<SnapshotFolder*>;

void ReadPath(SnapshotFolder& folder) {
  std::vector<std::string_view> parts = absl::StrSplit(folder.listing.path, '/');
  if (parts.size() > 2 && parts[parts.size() - 2] == "snapshots") parts.resize(parts.size() - 2);
  TableFolder name(parts.back());
  if (name.id.empty() || parts.size() < 2) return;
  folder.keyspace = parts[parts.size() - 2];
  folder.table = std::move(name.table);
  folder.table_id = std::move(name.id);
}

// Cassandra keeps these in a table's own folder, and never in a snapshot.
bool IsLive(const Listing& listing) {
  return std::ranges::any_of(listing.folders,
                             [](auto& name) { return name == "backups" || name == "snapshots"; }) ||
         std::ranges::any_of(listing.files, [](const FilePtr& file) {
           return file->name().ends_with(".log") && file->name().find("_txn_") != std::string::npos;
         });
}

absl::Status RefuseLive(const SnapshotFolder& folder) {
  const std::string table =
      folder.table.empty() ? "KEYSPACE.TABLE" : absl::StrCat(folder.keyspace, ".", folder.table);
  return absl::FailedPreconditionError(
      absl::StrCat(folder.source,
                   " is a table's live folder, which a compaction may be changing. Run `nodetool "
                   "snapshot -t saiplan -kt ",
                   table, "`, then use the source '", folder.source, "?snapshot=saiplan'"));
}

absl::StatusOr<SnapshotFolder> ReadFolder(const Context& context, const StoredSource& source,
                                          Metadata& metadata) {
  RETURN_IF_ERROR(context.Check());
  SnapshotFolder folder{.given = source.location.ToString()};
  Location location = source.location;
  const std::string tag = location.Parameter("snapshot");
  location.query.clear();
  absl::StatusOr<Listing> listing = source.store->List(
      context, tag.empty() ? location.path : absl::StrCat(location.path, "/snapshots/", tag));
  if (!tag.empty() && absl::IsNotFound(listing.status()) &&
      source.store->List(context, location.path).ok()) {
    folder.found =
        absl::NotFoundError(absl::StrCat(location.ToString(), " has no snapshot '", tag, "'"));
    return folder;
  }
  ASSIGN_OR_RETURN(folder.listing, std::move(listing));
  location.path = folder.listing.path;
  folder.source = location.ToString();
  ReadPath(folder);
  if (const FilePtr file = folder.listing.Find("manifest.json")) {
    ASSIGN_OR_RETURN(folder.manifest, metadata.ReadManifest(context, *file));
  } else if (IsLive(folder.listing)) {
    return RefuseLive(folder);
  }
  if (const FilePtr file = folder.listing.Find("schema.cql")) {
    ASSIGN_OR_RETURN(folder.schema, metadata.ReadText(context, *file));
  }
  std::erase_if(folder.listing.files,
                [](const FilePtr& file) { return !file->name().ends_with(".db"); });
  return folder;
}

// Leaves out a folder that was given before, and data directories without the snapshot.
absl::StatusOr<std::vector<SnapshotFolder>> ReadFolders(const Context& context,
                                                        std::span<const StoredSource> sources,
                                                        Metadata& metadata) {
  std::vector<SnapshotFolder> all(sources.size());
  ThreadPool pool(sources.front().location.is_local() ? 1 : kListingThreads);
  RETURN_IF_ERROR(pool.ForEach(sources.size(), [&](size_t index) -> absl::Status {
    ASSIGN_OR_RETURN(all[index], ReadFolder(context, sources[index], metadata));
    return absl::OkStatus();
  }));
  // Only a manifest can prove that a directory without the snapshot had nothing to add to it.
  const bool has_manifest =
      std::ranges::any_of(all, [](auto& folder) { return !!folder.manifest; });
  std::vector<SnapshotFolder> folders;
  absl::flat_hash_set<std::string> seen;
  for (SnapshotFolder& folder : all) {
    if (!has_manifest) RETURN_IF_ERROR(folder.found);
    if (folder.found.ok() && seen.insert(folder.source).second)
      folders.push_back(std::move(folder));
  }
  return folders;
}

absl::Status DifferentTables(const SnapshotFolder& one, const SnapshotFolder& other) {
  return absl::InvalidArgumentError(
      absl::StrCat(one.source, " and ", other.source, " hold different tables; a plan reads one"));
}

// Fills in the names, the schema, the drop times and the time.
absl::Status Describe(const std::vector<SnapshotFolder>& folders, const Pin& request,
                      Metadata& metadata, Snapshot& snapshot) {
  const SnapshotFolder* named = nullptr;
  const SnapshotFolder* newest = nullptr;  // Of those with a schema.
  const auto time_of = [](const SnapshotFolder& folder) {
    return folder.manifest ? folder.manifest->created_at : std::nullopt;
  };
  for (const SnapshotFolder& folder : folders) {
    snapshot.created_at = std::max(snapshot.created_at, time_of(folder));
    if (!folder.table.empty()) {
      if (named && named->table_id != folder.table_id) return DifferentTables(*named, folder);
      named = &folder;
    }
    if (!folder.schema) continue;
    if (newest && *newest->schema != *folder.schema) {
      ASSIGN_OR_RETURN(const auto one,
                       About(newest->source, metadata.ParseSchema(*newest->schema)));
      ASSIGN_OR_RETURN(const auto other,
                       About(folder.source, metadata.ParseSchema(*folder.schema)));
      if (one->keyspace != other->keyspace || one->table != other->table)
        return DifferentTables(*newest, folder);
      if (one->indexes != other->indexes) snapshot.schema_then = "";
    }
    if (!newest || time_of(folder) > time_of(*newest)) newest = &folder;
  }
  if (request.schema.empty()) {
    if (!newest) {
      return absl::FailedPreconditionError(
          absl::StrCat(folders.front().source,
                       " has no schema.cql. Give the schema with --schema FILE, as DESCRIBE "
                       "KEYSPACE ... WITH INTERNALS prints it"));
    }
    snapshot.schema = *newest->schema;
  } else {
    snapshot.schema = request.schema;
    if (!snapshot.schema_then) snapshot.schema_then = newest ? *newest->schema : "";
  }
  if (named) {
    snapshot.keyspace = named->keyspace;
    snapshot.table = named->table;
  }
  if (!newest) return absl::OkStatus();
  // A copy's parent folder may have any name, so the snapshot's own schema knows better.
  if (const auto own = metadata.ParseSchema(*newest->schema); own.ok()) {
    snapshot.keyspace = (*own)->keyspace;
    snapshot.table = (*own)->table;
    if (!request.schema.empty() && (*own)->has_drop_times) {
      snapshot.drop_times.emplace((*own)->drop_times.begin(), (*own)->drop_times.end());
    }
  }
  return absl::OkStatus();
}

absl::Status NotOneNode(const SnapshotFolder& one, const SnapshotFolder& other,
                        std::string_view sign) {
  return absl::InvalidArgumentError(absl::StrCat(
      one.source, " and ", other.source, " are not parts of one node's snapshot: ", sign,
      ". Folders from several nodes need a token map (--token-map FILE) that tells them apart"));
}

// Checks that the folders are one snapshot of one node, and all of it.
absl::StatusOr<std::vector<Folder>> JoinFolders(const NodeFolders& folders) {
  const SnapshotFolder* described = nullptr;
  absl::flat_hash_map<std::string_view, const SnapshotFolder*> holders;
  for (const SnapshotFolder* folder : folders) {
    if (folder->manifest) {
      if (described && *described->manifest != *folder->manifest) {
        return NotOneNode(*described, *folder, "each has a manifest.json of its own");
      }
      described = folder;
    }
    for (const FilePtr& file : folder->listing.files) {
      if (!IsDataFile(file->name())) continue;
      const auto [holder, is_new] = holders.emplace(file->name(), folder);
      if (!is_new) return NotOneNode(*holder->second, *folder, "both hold " + file->name());
    }
  }
  if (described) {
    for (const std::string& name : described->manifest->data_files) {
      if (holders.contains(name)) continue;
      return absl::FailedPreconditionError(
          absl::StrCat(described->source, "/manifest.json lists ", name,
                       ", which no source holds. If the node has several data directories, give "
                       "the snapshot's folder in each"));
    }
  }
  std::vector<Folder> joined;
  for (SnapshotFolder* folder : folders) joined.push_back({std::move(folder->listing.files)});
  return joined;
}

// Whether the map's `entry` for a node's sources stands for `folder`, or for a folder above it.
bool Claims(const std::string& entry, const SnapshotFolder& folder) {
  return IsWithin(folder.source, entry) || IsWithin(folder.given, entry) || folder.given == entry ||
         (!entry.starts_with('/') &&
          (folder.source + "/")
                  .find((std::filesystem::path("/") / entry / "").lexically_normal().native()) !=
              std::string::npos);
}

absl::StatusOr<size_t> NodeOf(const SnapshotFolder& folder, const TokenMap& map) {
  std::vector<size_t> owners;
  for (size_t node = 0; node < map.nodes.size(); ++node) {
    const std::string& name = map.nodes[node].name;
    const auto claims = [&](const std::string& entry) {
      return !entry.empty() && Claims(entry, folder);
    };
    if (map.sources.contains(name) ? std::ranges::any_of(map.sources.at(name), claims)
                                   : claims(name)) {
      owners.push_back(node);
    }
  }
  if (owners.size() == 1) return owners.front();
  return absl::InvalidArgumentError(absl::StrCat(
      "the token map gives ", folder.source, " to ", owners.size(),
      " nodes. Name it under one node's \"sources\", or keep it in a folder named as the node is"));
}

// Cassandra tells "Rack1" from "rack1", so a slip of this kind would put replicas on other nodes.
absl::Status CheckLabels(const TokenMap& map, std::string RingNode::* label,
                         std::string_view what) {
  absl::flat_hash_map<std::string, const RingNode*> spellings;
  for (const RingNode& node : map.nodes) {
    const std::string plain = absl::AsciiStrToLower(absl::StripAsciiWhitespace(node.*label));
    const RingNode* other = spellings.emplace(plain, &node).first->second;
    if (other->*label == node.*label) {
      other = &map.nodes.front();
      if ((other->*label).empty() == (node.*label).empty()) continue;
    }
    return absl::InvalidArgumentError(absl::StrCat(
        "the token map gives ", other->name, " the ", what, " '", other->*label, "', and ",
        node.name, " '", node.*label, "'; give each node one, spelled as `nodetool status` does"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<NodeFolders>> ApplyTokenMap(const Context& context,
                                                       std::vector<SnapshotFolder>& folders,
                                                       const Pin& request, Metadata& metadata,
                                                       Cluster& cluster) {
  ASSIGN_OR_RETURN(TokenMap map, About("the token map", ParseTokenMap(request.token_map)));
  RETURN_IF_ERROR(CheckLabels(map, &RingNode::datacenter, "datacenter"));
  RETURN_IF_ERROR(CheckLabels(map, &RingNode::rack, "rack"));
  if (map.replication.empty()) {
    const Snapshot& snapshot = cluster.snapshot;
    ASSIGN_OR_RETURN(const auto schema,
                     metadata.ParseSchema(snapshot.schema, snapshot.keyspace, snapshot.table));
    map.replication = schema->replication;
  }
  if (map.replication.empty()) {
    return absl::InvalidArgumentError(
        "the token map has no \"replication\", and the schema has no CREATE KEYSPACE");
  }
  ASSIGN_OR_RETURN(Ring ring, PlaceReplicas(context, map.nodes, map.replication));
  std::vector<NodeFolders> nodes(ring.nodes.size());
  for (SnapshotFolder& folder : folders) {
    RETURN_IF_ERROR(context.Check());
    ASSIGN_OR_RETURN(const size_t node, NodeOf(folder, map));
    const auto is_held = [&](const ReplicaRange& range) {
      return std::ranges::binary_search(range.nodes, static_cast<int>(node));
    };
    if (nodes[node].empty() && std::ranges::none_of(ring.ranges, is_held)) {
      return absl::InvalidArgumentError(
          absl::StrCat("by the token map, ", ring.nodes[node].name, " in datacenter '",
                       ring.nodes[node].datacenter,
                       "' is no replica of any range; mend its tokens, its \"dc\" or the "
                       "replication, or leave out ",
                       folder.source));
    }
    nodes[node].push_back(&folder);
    if (&folder == &folders.front()) cluster.datacenter = ring.nodes[node].datacenter;
    // A pin must lead back to the same node, which a path with its links resolved may not.
    const SnapshotFolder canonical{.given = folder.source, .source = folder.source};
    if (NodeOf(canonical, map).value_or(nodes.size()) != node) {
      cluster.sources[&folder - folders.data()] = folder.given;
    }
  }
  cluster.ring = std::make_shared<const Ring>(std::move(ring));
  return nodes;
}

}  // namespace

absl::StatusOr<Cluster> OpenFolders(const Context& context, std::span<const StoredSource> sources,
                                    const Pin& request, Metadata& metadata) {
  ASSIGN_OR_RETURN(std::vector<SnapshotFolder> folders, ReadFolders(context, sources, metadata));
  Cluster cluster;
  for (const SnapshotFolder& folder : folders) cluster.sources.push_back(folder.source);
  if (std::ranges::all_of(folders, [](const SnapshotFolder& folder) {
        return folder.listing.files.empty() &&
               (!folder.manifest || folder.manifest->data_files.empty());
      })) {
    return absl::NotFoundError(
        absl::StrCat("no SSTables in ", absl::StrJoin(cluster.sources, ", "),
                     ". A source is a folder like DATA/KEYSPACE/TABLE-ID/snapshots/TAG"));
  }
  RETURN_IF_ERROR(Describe(folders, request, metadata, cluster.snapshot));

  std::vector<NodeFolders> nodes(1);
  if (request.token_map.empty()) {
    for (SnapshotFolder& folder : folders) nodes[0].push_back(&folder);
    cluster.ring = std::make_shared<const Ring>(Ring{.nodes = {{}}, .ranges = {{{}, {0}}}});
    cluster.is_single = true;
  } else {
    ASSIGN_OR_RETURN(nodes, ApplyTokenMap(context, folders, request, metadata, cluster));
  }
  auto joined = std::make_shared<std::vector<std::vector<Folder>>>();
  for (const NodeFolders& node : nodes) {
    ASSIGN_OR_RETURN(joined->emplace_back(), JoinFolders(node));
  }
  cluster.list = [joined](size_t node) -> absl::StatusOr<std::vector<Folder>> {
    if ((*joined)[node].empty()) return absl::UnavailableError("no source holds its files");
    return std::move((*joined)[node]);
  };
  return cluster;
}

}  // namespace saiplan::storage
