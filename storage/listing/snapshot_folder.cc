#include "storage/listing/snapshot_folder.h"

#include <algorithm>
#include <filesystem>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "storage/request/path_guard.h"

namespace saiplan::storage {
namespace {

bool IsInSnapshots(const std::filesystem::path& path) {
  return path.parent_path().filename() == "snapshots";
}

std::filesystem::path TableFolderOf(const std::filesystem::path& path) {
  if (IsInSnapshots(path)) return path.parent_path().parent_path();
  return path.filename() == "backups" ? path.parent_path() : path;
}

bool HasLegacyIndex(const SnapshotFolder* folder) {
  return folder->listing.has_hidden_folders ||
         (folder->schema && absl::StrContains(*folder->schema, "CREATE INDEX"));
}

absl::Status RefuseLive(const SnapshotFolder& folder) {
  const TableName& name = folder.name;
  const std::string table =
      name.id.empty() ? "KEYSPACE.TABLE" : absl::StrCat(name.keyspace, ".", name.table);
  return absl::FailedPreconditionError(
      absl::StrCat(folder.source,
                   " is a table's live folder, which a compaction may be changing. Run `nodetool "
                   "snapshot -t saiplan -kt ",
                   table, "`, then use the source '", folder.source, "?snapshot=saiplan'"));
}

absl::StatusOr<SnapshotFolder> ReadFolder(const Context& context, const StoredSource& source,
                                          Metadata& metadata) {
  RETURN_IF_ERROR(context.Check());
  SnapshotFolder folder{.given = source.location.ToString(), .origin = &source};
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
  if (!location.is_local() && tag.empty() && absl::IsNotFound(listing.status())) {
    folder.absence = listing.status();
    listing = Listing{.path = location.path};
  }
  ASSIGN_OR_RETURN(folder.listing, std::move(listing));
  location.path = folder.listing.path;
  folder.source = location.ToString();
  folder.name = NameByPath(location.path);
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

using HolderCounts = absl::flat_hash_map<std::string_view, int>;  // Folders, by Data.db.

// A folder beside a snapshot is either the snapshot's part in another data directory, or
// incremental backups. The path or a schema.cql tells, or else that the snapshot is not whole
// without the folder.
absl::Status RefuseUnlisted(const SnapshotFolder& folder, const SnapshotFolder& described,
                            const HolderCounts& holders) {
  if (!folder.manifest && folder.listing.path.ends_with("/backups") &&
      !described.listing.path.ends_with("/backups")) {
    return absl::OkStatus();
  }
  bool is_of_snapshot = folder.manifest || folder.schema || IsInSnapshots(folder.listing.path);
  std::vector<std::string> unlisted;
  for (const FilePtr& file : folder.listing.files) {
    if (!IsDataFile(file->name())) continue;
    if (!described.manifest->Lists(file->name())) {
      unlisted.push_back(file->name());
    } else if (holders.at(file->name()) == 1) {
      is_of_snapshot = true;
    }
  }
  if (unlisted.empty() || !is_of_snapshot) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      folder.source, " holds SSTables that ", described.source,
      "/manifest.json does not list: ", FirstFew(unlisted),
      ". Remove them, as they may be left from an earlier copy. If they are incremental backups, "
      "give them in a folder named backups. If they are another node's, give a token map"));
}

}  // namespace

std::string UrlOf(const StoredSource& source, const std::string& path) {
  return Location{
      .scheme = source.location.scheme, .authority = source.location.authority, .path = path}
      .ToString();
}

TableName NameByPath(const std::string& path) {
  const std::filesystem::path own = TableFolderOf(path);
  const TableFolder folder(own.filename().native());
  return {own.parent_path().filename(), folder.id.empty() ? own.filename().native() : folder.table,
          folder.id};
}

bool MayListOnlyAnIndex(const Manifest& manifest) {
  const auto is_of_those_releases = [](const std::string& name) { return name < "me"; };
  return !manifest.created_at && std::ranges::all_of(manifest.data_files, is_of_those_releases) &&
         (manifest.data_files.empty() || !manifest.lists_legacy_indexes);
}

// Cassandra keeps these in a table's own folder, and never in a snapshot.
bool IsLive(const Listing& listing) {
  const auto is_log = [](std::string_view name) {
    return name.ends_with(".log") && name.find("_txn_") != name.npos;
  };
  return std::ranges::any_of(listing.folders,
                             [](auto& name) { return name == "backups" || name == "snapshots"; }) ||
         std::ranges::any_of(listing.files, is_log, &File::name) ||
         std::ranges::any_of(listing.other_files, is_log);
}

std::shared_ptr<const std::string> SchemaBeside(const Context& context,
                                                const SnapshotFolder& folder,
                                                const std::string& name, Metadata& metadata) {
  const StoredSource& source = *folder.origin;
  const std::filesystem::path own = TableFolderOf(folder.listing.path);
  const Location keyspace{.scheme = source.location.scheme,
                          .authority = source.location.authority,
                          .path = own.parent_path()};
  if (source.grant == nullptr || !PathGuard::To(keyspace, *source.grant).ok()) return nullptr;
  const Listing tables = source.store->Glance(context, keyspace.path).value_or(Listing());
  for (const std::string& other : tables.folders) {
    if (other != name && TableFolder(other).table != name) continue;
    const auto listing = source.store->List(
        context,
        absl::StrCat(keyspace.path, "/", other, folder.listing.path.substr(own.native().size())));
    if (const FilePtr file = listing.ok() ? listing->Find("schema.cql") : nullptr) {
      return metadata.ReadText(context, *file).value_or(nullptr);
    }
  }
  return nullptr;
}

bool SnapshotFolder::is_blank() const {
  return !manifest && std::ranges::none_of(listing.files, IsDataFile, &File::name);
}

absl::StatusOr<std::vector<SnapshotFolder>> ReadFolders(const Context& context,
                                                        std::span<const StoredSource> sources,
                                                        Metadata& metadata) {
  std::vector<SnapshotFolder> all(sources.size());
  const bool is_remote = !sources.front().location.is_local();
  RETURN_IF_ERROR(RemoteThreads::Get().tasks.ForEachIf(
      is_remote, sources.size(), [&](size_t index) -> absl::Status {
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

absl::StatusOr<Node> JoinFolders(const NodeFolders& folders) {
  Node node;
  const SnapshotFolder* described = nullptr;
  HolderCounts holders;
  for (const SnapshotFolder* folder : folders) {
    RETURN_IF_ERROR(folder->absence);
    if (folder->manifest) {
      if (described && *described->manifest != *folder->manifest) {
        return NotOneNode(described->source, folder->source, "each has a manifest.json of its own");
      }
      described = folder;
    }
    if (folder->schema) node.schema = folder->schema;
    for (const FilePtr& file : folder->listing.files) {
      if (IsDataFile(file->name())) ++holders[file->name()];
    }
  }
  if (described && std::ranges::any_of(folders, HasLegacyIndex) &&
      MayListOnlyAnIndex(*described->manifest))
    described = nullptr;
  node.may_lack_sstables = described == nullptr;
  if (described) {
    node.manifest = described->manifest;
    for (const std::string& name : node.manifest->data_files) {
      if (holders.contains(name)) continue;
      return absl::FailedPreconditionError(
          absl::StrCat(described->source, "/manifest.json lists ", name,
                       ", which no source holds. If the node has several data directories, give "
                       "the snapshot's folder in each"));
    }
    for (const SnapshotFolder* folder : folders) {
      RETURN_IF_ERROR(RefuseUnlisted(*folder, *described, holders));
    }
  }
  for (SnapshotFolder* folder : folders) node.folders.push_back({std::move(folder->listing.files)});
  return node;
}

}  // namespace saiplan::storage
