#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "storage/sources/backup_index.h"
#include "storage/sources/stored.h"

namespace saiplan::storage {
namespace {

bool Is(const BackupTable& entry, const std::string& keyspace, const std::string& table) {
  return entry.keyspace == keyspace && TableFolder(entry.directory).table == table;
}

class Backup {
 public:
  Backup(const Context& context, const StoredSource& source, Metadata& metadata)
      : context_(context), source_(source), metadata_(metadata) {}

  absl::Status Open() {
    ASSIGN_OR_RETURN(records_, ReadRecords(context_, source_, name_));
    return absl::OkStatus();
  }

  const Records& records() const { return records_; }

  // The files that the node's manifest lists. A differential backup's folder also holds those of
  // other backups.
  absl::StatusOr<Folder> ReadTable(const std::string& node, const std::string& keyspace,
                                   const std::string& table) const {
    const auto record = records_.find(node);
    if (record == records_.end() || !record->second.manifest) {
      return absl::UnavailableError(absl::StrCat("it has no finished backup ", name_));
    }
    ASSIGN_OR_RETURN(const auto manifest,
                     metadata_.ReadBackupManifest(context_, *record->second.manifest));
    std::map<std::string, std::map<std::string, uint64_t>> wanted;  // Sizes, by folder and name.
    std::set<std::string> directories;
    for (const BackupTable& entry : *manifest) {
      if (!Is(entry, keyspace, table)) continue;
      const std::string below = absl::StrCat("/data/", keyspace, "/", entry.directory);
      for (const BackupTable::Object& object : entry.objects) {
        const std::string name = object.path.substr(object.path.rfind('/') + 1);
        const std::string_view folder = absl::StripSuffix(object.path, "/" + name);
        const bool is_legacy_index = folder.substr(folder.rfind('/') + 1).starts_with('.');
        if (is_legacy_index || !name.ends_with(".db") || IsUnread(name)) continue;
        // Only the kind of backup is taken from the path, so a manifest cannot point elsewhere.
        const bool is_full = folder.ends_with(absl::StrCat(node, "/", name_, below));
        wanted[absl::StrCat(source_.location.path, "/", node, is_full ? "/" + name_ : "", below)]
              [name] = object.size;
        directories.insert(entry.directory);
      }
    }
    if (directories.size() > 1) {
      return absl::FailedPreconditionError(
          absl::StrCat("backup ", name_, " of ", node,
                       " has several tables of that name: ", absl::StrJoin(directories, ", ")));
    }
    Folder folder;
    for (const auto& [path, sizes] : wanted) RETURN_IF_ERROR(Collect(path, sizes, folder));
    SortByName(folder.files);
    return folder;
  }

  // Empty if the node's backup has no such table.
  absl::StatusOr<std::string> IdOfTable(const NodeRecord& record, const std::string& keyspace,
                                        const std::string& table) const {
    ASSIGN_OR_RETURN(const auto manifest, metadata_.ReadBackupManifest(context_, *record.manifest));
    const auto entry =
        std::ranges::find_if(*manifest, [&](auto& one) { return Is(one, keyspace, table); });
    return entry == manifest->end() ? "" : TableFolder(entry->directory).id;
  }

 private:
  // A later differential backup uploads a changed file over the earlier one.
  absl::Status Collect(const std::string& path, const std::map<std::string, uint64_t>& sizes,
                       Folder& folder) const {
    absl::StatusOr<Listing> listing = source_.store->List(context_, path);
    if (!absl::IsNotFound(listing.status())) RETURN_IF_ERROR(listing.status());
    for (const auto& [name, size] : sizes) {
      FilePtr file = listing.ok() ? listing->Find(name) : nullptr;
      if (!file) {
        return absl::FailedPreconditionError(
            absl::StrCat("backup ", name_, " lists ", UrlOf(source_, absl::StrCat(path, "/", name)),
                         ", which is missing"));
      }
      if (file->size() == size || name.ends_with("-Summary.db") ||
          name.ends_with("-Statistics.db")) {
        folder.files.push_back(std::move(file));
      } else if (!IsSaiFile(name)) {  // A rebuilt index is left out, which only widens the plan.
        return absl::FailedPreconditionError(
            absl::StrCat("backup ", name_, " lists ", file->location(), " with ", size,
                         " bytes, but it has ", file->size(), ": it was overwritten or cut"));
      }
    }
    return absl::OkStatus();
  }

  const Context& context_;
  const StoredSource source_;
  Metadata& metadata_;
  const std::string name_ = source_.location.Parameter("backup");
  Records records_;
};

}  // namespace

absl::StatusOr<Cluster> OpenBackup(const Context& context, const StoredSource& source,
                                   const Pin& request, Metadata& metadata) {
  const std::vector<std::string> names = absl::StrSplit(source.location.Parameter("table"), '.');
  if (names.size() != 2 || !std::ranges::all_of(names, IsPlainName) ||
      !source.location.query.contains("backup")) {
    return Invalid("a Medusa source ends in ?backup=NAME&table=KEYSPACE.TABLE");
  }
  const auto backup = std::make_shared<Backup>(context, source, metadata);
  RETURN_IF_ERROR(backup->Open());
  Cluster cluster{.snapshot = {.keyspace = names[0], .table = names[1]},
                  .sources = {source.location.ToString()},
                  .is_remote = !source.location.is_local()};
  Snapshot& snapshot = cluster.snapshot;
  const Records::value_type* first = nullptr;
  for (const auto& record : backup->records()) {
    if (!record.second.manifest) continue;
    snapshot.created_at = std::max(snapshot.created_at, record.second.finished);
    if (!first && record.second.schema) first = &record;
  }
  if (!first)
    return absl::UnavailableError(absl::StrCat("no node has finished ", cluster.sources[0]));

  ASSIGN_OR_RETURN(const auto own_schema, metadata.ReadText(context, *first->second.schema));
  snapshot.schema = request.schema.empty() ? *own_schema : request.schema;
  snapshot.is_schema_given = !request.schema.empty();
  if (snapshot.is_schema_given) snapshot.schema_then = *own_schema;
  // Replicas lie where the replication of that day put them.
  auto schema = About(first->second.schema->location(),
                      metadata.ParseSchema(*own_schema, names[0], names[1]));
  if (!schema.ok() && !request.schema.empty())
    schema = metadata.ParseSchema(request.schema, names[0], names[1]);
  RETURN_IF_ERROR(schema.status());
  if ((*schema)->keyspace != names[0] || (*schema)->table != names[1]) {
    return absl::NotFoundError(absl::StrCat("the backup has no table ", names[0], ".", names[1]));
  }
  ASSIGN_OR_RETURN(std::vector<RingNode> nodes, ReadNodes(context, backup->records(), metadata));
  ASSIGN_OR_RETURN(Ring ring, PlaceReplicas(context, std::move(nodes), (*schema)->replication));
  const auto home = std::ranges::find(ring.nodes, first->first, &RingNode::name);
  cluster.datacenter = (home == ring.nodes.end() ? ring.nodes.front() : *home).datacenter;
  cluster.ring = std::make_shared<const Ring>(std::move(ring));

  cluster.known = {names[0], names[1]};
  ASSIGN_OR_RETURN(cluster.known.id, backup->IdOfTable(first->second, names[0], names[1]));
  ASSIGN_OR_RETURN(const std::string drops_id,
                   backup->IdOfTable(first->second, "system_schema", "dropped_columns"));
  if (!drops_id.empty()) {
    ASSIGN_OR_RETURN(snapshot.dropped_columns,
                     backup->ReadTable(first->first, "system_schema", "dropped_columns"));
  }
  cluster.list = [backup, names, ring = cluster.ring,
                  is_pinned = !request.nodes.empty()](size_t node) -> absl::StatusOr<Node> {
    const auto record = backup->records().find(ring->nodes[node].name);
    if (!is_pinned && record != backup->records().end() && record->second.manifest) {
      // Even an empty table has an entry, unless it was left out of the backup.
      ASSIGN_OR_RETURN(const std::string id, backup->IdOfTable(record->second, names[0], names[1]));
      if (id.empty())
        return absl::NotFoundError(
            absl::StrCat("the backup of ", record->first, " leaves out ", names[0], ".", names[1]));
    }
    ASSIGN_OR_RETURN(Folder folder, backup->ReadTable(ring->nodes[node].name, names[0], names[1]));
    return Node{.folders = {std::move(folder)}};
  };
  return cluster;
}

}  // namespace saiplan::storage
