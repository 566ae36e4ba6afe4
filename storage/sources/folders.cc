#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "storage/sources/stored.h"

namespace saiplan::storage {
namespace {

// Copies are often laid out as KEYSPACE/TABLE, as for sstableloader. Such names prove nothing, so
// they only choose among the tables of a schema that has several.
void GuessTable(const SnapshotFolder& folder, Metadata& metadata, Snapshot& snapshot) {
  if (metadata.ParseSchema(snapshot.schema, snapshot.keyspace, snapshot.table).ok()) return;
  const std::string& table = snapshot.table.empty() ? folder.name.table : snapshot.table;
  for (const std::string& keyspace : {folder.name.keyspace, std::string()}) {
    if (!metadata.ParseSchema(snapshot.schema, keyspace, table).ok()) continue;
    std::tie(snapshot.keyspace, snapshot.table) = std::pair(keyspace, table);
    return;
  }
}

// Fills in the names, the schema, the drop times and the time.
absl::Status Describe(const std::vector<SnapshotFolder>& folders, const Pin& request,
                      Metadata& metadata, Cluster& cluster) {
  Snapshot& snapshot = cluster.snapshot;
  const SnapshotFolder* named = nullptr;
  std::vector<SchemaFile> schemas;
  for (const SnapshotFolder& folder : folders) {
    schemas.push_back({folder.source, folder.schema,
                       folder.manifest ? folder.manifest->created_at : std::nullopt});
    snapshot.created_at = std::max(snapshot.created_at, schemas.back().created_at);
    if (folder.name.id.empty()) continue;
    if (named && named->name.id != folder.name.id)
      return DifferentTables(named->source, folder.source);
    named = &folder;
  }
  ASSIGN_OR_RETURN(const OwnSchema own, NewestSchema(schemas, metadata));
  if (request.schema.empty() &&
      std::ranges::none_of(schemas, [](auto& file) { return !!file.text; })) {
    return absl::FailedPreconditionError(
        absl::StrCat(folders.front().source,
                     " has no schema.cql. If the node has several data directories, give them all. "
                     "Or give the schema with --schema FILE, as DESCRIBE KEYSPACE ... WITH "
                     "INTERNALS prints it"));
  }
  UseSchema(request.schema, own, metadata, snapshot);
  // A copy's parent folder may have any name, so the snapshot's own schema knows better.
  ASSIGN_OR_RETURN(TableName name, TableName::Parse(request.table));
  if (const auto parsed = metadata.ParseSchema(own.text); parsed.ok()) {
    name = cluster.known = TableName::Of(**parsed);
  } else if (named) {
    cluster.known = {.table = named->name.table, .id = named->name.id};
    if (name.table.empty()) name = named->name;
  }
  snapshot.keyspace = name.keyspace;
  snapshot.table = name.table;
  if (request.table.empty() && own.text.empty()) {
    GuessTable(named ? *named : folders.front(), metadata, snapshot);
  }
  return absl::OkStatus();
}

// A view's own schema gives neither its columns' types nor its base table's key.
void AddBaseTable(const Context& context, const std::vector<SnapshotFolder>& folders,
                  Metadata& metadata, Snapshot& snapshot) {
  const auto view = metadata.ParseSchema(snapshot.schema, snapshot.keyspace, snapshot.table);
  if (!view.ok() || (*view)->undefined_base.empty()) return;
  for (const SnapshotFolder& folder : folders) {
    const auto base = SchemaBeside(context, folder, (*view)->undefined_base, metadata);
    if (base == nullptr) continue;
    absl::StrAppend(&snapshot.schema, "\n;\n", *base);
    snapshot.table = (*view)->table;
    return;
  }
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
  return Invalid(
      "the token map gives ", folder.source, " to ", owners.size(),
      " nodes. Name it under one node's \"sources\", or keep it in a folder named as the node is");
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
    return Invalid("the token map gives ", other->name, " the ", what, " '", other->*label,
                   "', and ", node.name, " '", node.*label,
                   "'; give each node one, spelled as `nodetool status` does");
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
    return Invalid("the token map has no \"replication\", and the schema has no CREATE KEYSPACE");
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
      return Invalid("by the token map, ", ring.nodes[node].name, " in datacenter '",
                     ring.nodes[node].datacenter,
                     "' is no replica of any range; mend its tokens, its \"dc\" or the "
                     "replication, or leave out ",
                     folder.source);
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

// Statistics.db holds a host's id and commit log positions, so no two nodes write the same one.
absl::Status RefuseTwins(const Context& context, const std::vector<NodeFolders>& nodes,
                         Metadata& metadata) {
  const auto is_statistics = [](const FilePtr& file) {
    return file->name().ends_with("-Statistics.db");
  };
  std::multimap<absl::Time, std::pair<const SnapshotFolder*, FilePtr>> seen;
  for (const NodeFolders& node : nodes) {
    const auto folder = std::ranges::find_if(node, [](auto* one) { return !!one->manifest; });
    if (folder == node.end() || !(*folder)->manifest->created_at) continue;
    const auto file = std::ranges::find_if((*folder)->listing.files, is_statistics);
    if (file == (*folder)->listing.files.end()) continue;
    const auto own = seen.insert({*(*folder)->manifest->created_at, {*folder, *file}});
    for (auto other = seen.lower_bound(own->first); other != own; ++other) {
      ASSIGN_OR_RETURN(const auto ours, metadata.ReadText(context, **file));
      ASSIGN_OR_RETURN(const auto theirs, metadata.ReadText(context, *other->second.second));
      if (*ours != *theirs) continue;
      return absl::FailedPreconditionError(
          absl::StrCat(other->second.first->source, " and ", (*folder)->source,
                       " are copies of one node's snapshot, but the token map gives them to two "
                       "nodes. Copy the other node's again, or leave it out"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Cluster> OpenFolders(const Context& context, std::span<const StoredSource> sources,
                                    const Pin& request, Metadata& metadata) {
  ASSIGN_OR_RETURN(std::vector<SnapshotFolder> folders, ReadFolders(context, sources, metadata));
  Cluster cluster;
  for (const SnapshotFolder& folder : folders) cluster.sources.push_back(folder.source);
  if (std::ranges::all_of(folders, &SnapshotFolder::is_blank)) {
    RETURN_IF_ERROR(folders.front().absence);
    return absl::NotFoundError(absl::StrCat("no SSTables in ", absl::StrJoin(cluster.sources, ", "),
                                            ". A source is a data directory with ?snapshot=TAG, or "
                                            "a folder like DATA/KEYSPACE/TABLE-ID/snapshots/TAG"));
  }
  RETURN_IF_ERROR(Describe(folders, request, metadata, cluster));
  AddBaseTable(context, folders, metadata, cluster.snapshot);

  std::vector<NodeFolders> nodes(1);
  if (request.token_map.empty()) {
    for (SnapshotFolder& folder : folders) nodes[0].push_back(&folder);
    cluster.ring = std::make_shared<const Ring>(Ring{.nodes = {{}}, .ranges = {{{}, {0}}}});
    cluster.is_single = true;
  } else {
    ASSIGN_OR_RETURN(nodes, ApplyTokenMap(context, folders, request, metadata, cluster));
    if (request.nodes.empty()) RETURN_IF_ERROR(RefuseTwins(context, nodes, metadata));
  }
  auto joined = std::make_shared<std::vector<absl::StatusOr<Node>>>();
  for (const NodeFolders& node : nodes) {
    if (std::ranges::all_of(node, &SnapshotFolder::is_blank)) {
      joined->push_back(absl::UnavailableError(
          node.empty() ? "no source holds its files"
                       : node.front()->source + " has no SSTable and no manifest.json"));
    } else {
      ASSIGN_OR_RETURN(joined->emplace_back(), JoinFolders(node));
    }
  }
  cluster.list = [joined](size_t node) { return std::move((*joined)[node]); };
  return cluster;
}

}  // namespace saiplan::storage
