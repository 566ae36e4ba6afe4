#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/digest.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "storage/file/local_file.h"
#include "storage/file/mapping.h"
#include "storage/listing/snapshot_folder.h"
#include "storage/sidecar/sidecar.h"

namespace saiplan::storage {
namespace {

using Entries = std::vector<SidecarEntry>;

constexpr uint64_t kMaxDataDirectories = 64;

const SidecarEntry* Find(const Entries& entries, std::string_view name) {
  const auto found = std::ranges::find(entries, name, &SidecarEntry::name);
  return found == entries.end() ? nullptr : &*found;
}

struct SmallFile {
  SidecarEntry place;
  std::string text;
  bool is_as_listed = false;
};

// Reads a file as it is now: where `listed` puts it, else from whichever data directory has it.
absl::StatusOr<SmallFile> ReadLive(const Context& context, const SidecarSnapshot& snapshot,
                                   const Entries& listed, const std::string& name) {
  const auto read = [&](const SidecarEntry& place, bool is_as_listed) -> absl::StatusOr<SmallFile> {
    ASSIGN_OR_RETURN(std::string text, snapshot.client->Call(context, snapshot.endpoint, "GET",
                                                             snapshot.RouteOf(place)));
    context.bytes_downloaded += text.size();
    return SmallFile{place, std::move(text), is_as_listed};
  };
  if (const SidecarEntry* entry = Find(listed, name)) {
    if (auto file = read(*entry, true); !absl::IsNotFound(file.status())) return file;
  }
  for (uint64_t index = 0; index < kMaxDataDirectories; ++index) {
    absl::StatusOr<SmallFile> file = read({name, snapshot.table, index}, false);
    if (absl::IsInvalidArgument(file.status())) break;
    if (!absl::IsNotFound(file.status())) return file;
    if (absl::StrContains(file.status().message(), "keyspace/table")) break;
  }
  return absl::NotFoundError(absl::StrCat("it has no ", name));
}

bool ListsTheSame(const Entries& entries, const Manifest& manifest) {
  std::vector<std::string> names;
  for (const SidecarEntry& entry : entries) {
    if (IsDataFile(entry.name)) names.push_back(entry.name);
  }
  std::ranges::sort(names);
  return names == manifest.data_files;
}

// Makes a listing from the manifest. Each SSTable's TOC.txt names the files that it may have.
absl::StatusOr<Entries> Probe(const Context& context, const SidecarSnapshot& snapshot,
                              const Manifest& manifest) {
  std::vector<Entries> found(manifest.data_files.size());
  RETURN_IF_ERROR(RemoteThreads::Get().tasks.ForEach(found.size(), [&](size_t sstable) {
    const std::string& data = manifest.data_files[sstable];
    const std::string stem(absl::StripSuffix(data, "Data.db"));
    const absl::StatusOr<SmallFile> toc = ReadLive(context, snapshot, {}, stem + "TOC.txt");
    const absl::Status missing = absl::FailedPreconditionError(
        absl::StrCat("its manifest.json lists ", data, ", which is missing, or its TOC.txt is"));
    if (!toc.ok()) return absl::IsNotFound(toc.status()) ? missing : toc.status();
    for (const std::string_view component : absl::StrSplit(toc->text, '\n')) {
      SidecarEntry entry = toc->place;
      entry.name = absl::StrCat(stem, component);
      if (!entry.name.ends_with(".db") || IsUnread(entry.name)) continue;
      const absl::StatusOr<uint64_t> size =
          snapshot.client->SizeOf(context, snapshot.endpoint, snapshot.RouteOf(entry));
      // A plan is sound without an index that Sidecar refuses.
      if (absl::IsNotFound(size.status()) ||
          (IsSaiFile(entry.name) && absl::IsFailedPrecondition(size.status()))) {
        continue;
      }
      ASSIGN_OR_RETURN(entry.size, size);
      found[sstable].push_back(std::move(entry));
    }
    return Find(found[sstable], data) != nullptr ? absl::OkStatus() : missing;
  }));
  Entries entries;
  for (const Entries& some : found) entries.insert(entries.end(), some.begin(), some.end());
  return entries;
}

// Empty if Sidecar lists no such snapshot, which may be an answer from before it was taken.
absl::StatusOr<Entries> MakeAndList(const Context& context, const SidecarSnapshot& snapshot,
                                    std::optional<absl::Duration> ttl) {
  const auto call = [&](const std::string& method, const std::string& query) {
    return snapshot.client->Call(context, snapshot.endpoint, method, snapshot.Route() + query);
  };
  bool was_retried = false;  // An earlier try began the snapshot, and may not be done.
  if (ttl) {
    const absl::Status made =
        call("PUT", absl::StrCat("?ttl=", absl::ToInt64Seconds(*ttl), "s")).status();
    was_retried = absl::IsAlreadyExists(made);
    if (!was_retried) RETURN_IF_ERROR(made);
  }
  const absl::StatusOr<std::string> text = call("GET", "");
  if (absl::IsNotFound(text.status())) return Entries();
  RETURN_IF_ERROR(text.status());
  ASSIGN_OR_RETURN(Entries entries, ParseSidecarListing(*text));
  if (was_retried && Find(entries, "manifest.json") == nullptr) {
    return absl::UnavailableError("it is unfinished");
  }
  return entries;
}

// Sidecar answers listings from its cache, even when the node is down or the snapshot is gone.
absl::Status CheckStillThere(const Context& context, const std::vector<Folder>& folders) {
  for (const Folder& folder : folders) {
    for (const FilePtr& file : folder.files) {
      char byte = 0;
      if (!IsDataFile(file->name()) || file->size() == 0) continue;
      const absl::Status read = file->ReadAt(context, 0, {&byte, 1});
      return read == Changed(file->location()) ? absl::NotFoundError("it was cleared") : read;
    }
  }
  return absl::OkStatus();
}

// Every node has a folder of this name. Only that of the same node has the same Statistics.db,
// which holds the host's id and commit log positions.
bool IsSameNode(const Context& context, const SidecarSnapshot& snapshot, const Entries& listed,
                bool is_listing_true, const Node& local) {
  std::vector<FilePtr> witnesses;
  FilePtr last;
  for (const Folder& folder : local.folders) {
    for (const FilePtr& file : folder.files) {
      const SidecarEntry* entry = Find(listed, file->name());
      const bool is_listed = entry != nullptr && entry->size == file->size();
      if (!is_listed && is_listing_true) return false;
      if (!file->name().ends_with("-Statistics.db")) continue;
      if (is_listed) {
        last = file;
      } else {
        witnesses.push_back(file);
      }
    }
  }
  if (last) witnesses.push_back(last);
  return !witnesses.empty() && std::ranges::all_of(witnesses, [&](const FilePtr& file) {
    const absl::StatusOr<Blob> ours = ReadWhole(context, *file);
    const absl::StatusOr<SmallFile> theirs = ReadLive(context, snapshot, listed, file->name());
    return ours.ok() && theirs.ok() && ours->bytes == theirs->text;
  });
}

}  // namespace

absl::StatusOr<Node> SidecarLister::FindOnDisk(const Context& context,
                                               const SidecarSnapshot& snapshot) const {
  std::vector<StoredSource> sources;
  for (const std::string& root : local_data_) {
    const absl::StatusOr<Listing> keyspace =
        disk_->List(context, absl::StrCat(root, "/", snapshot.keyspace));
    if (!keyspace.ok()) continue;
    for (const std::string& name : keyspace->folders) {
      if (TableFolder(name).table != snapshot.table) continue;
      sources.push_back({{.scheme = "file",
                          .path = absl::StrCat(keyspace->path, "/", name),
                          .query = {{"snapshot", snapshot.name}}},
                         disk_});
    }
  }
  if (sources.empty()) return absl::NotFoundError("no data directory has the table");
  ASSIGN_OR_RETURN(std::vector<SnapshotFolder> folders, ReadFolders(context, sources, metadata_));
  NodeFolders all;
  for (SnapshotFolder& folder : folders) all.push_back(&folder);
  return JoinFolders(all);
}

absl::StatusOr<Node> SidecarLister::List(const Context& context, const SidecarSnapshot& snapshot,
                                         const Options& options) {
  ASSIGN_OR_RETURN(const Entries listed, MakeAndList(context, snapshot, options.ttl));
  if (absl::StatusOr<Node> local = FindOnDisk(context, snapshot);
      local.ok() && local->manifest &&
      IsSameNode(context, snapshot, listed, options.is_ours, *local)) {
    return local;
  }
  absl::StatusOr<SmallFile> manifest = absl::NotFoundError("it is not needed");
  absl::StatusOr<SmallFile> schema = manifest;
  const size_t small_files = !options.is_pinned ? 2 : options.is_ours ? 0 : 1;
  RETURN_IF_ERROR(RemoteThreads::Get().tasks.ForEach(small_files, [&](size_t i) {
    (i == 0 ? manifest : schema) =
        ReadLive(context, snapshot, listed, i == 0 ? "manifest.json" : "schema.cql");
    return absl::OkStatus();
  }));
  const auto is_withheld = [](const absl::Status& status) {
    return absl::IsNotFound(status) || absl::IsFailedPrecondition(status);
  };
  if (!is_withheld(manifest.status())) RETURN_IF_ERROR(manifest.status());
  if (!manifest.ok() && listed.empty()) return absl::NotFoundError("there is no such snapshot");

  Node node{.may_lack_sstables = !manifest.ok() && !options.is_ours};
  if (manifest.ok()) {
    ASSIGN_OR_RETURN(Manifest parsed, About("manifest.json", ParseManifest(manifest->text)));
    node.manifest = std::make_shared<const Manifest>(std::move(parsed));
  }
  const bool is_stale =
      manifest.ok() && !(manifest->is_as_listed && ListsTheSame(listed, *node.manifest));
  if (!is_stale) node.table_id = TableFolder(listed.front().directory).id;

  // A snapshot that is known by its name or its time never changes, so what its files have proved
  // of themselves still holds.
  Digest key;
  key.Add(snapshot.endpoint.tls ? 1 : 0).Add(snapshot.ToString());
  if (!options.is_ours && manifest.ok()) key.Add(manifest->text);
  for (const SidecarEntry& entry : listed) key.Add(entry.name).Add(entry.size);
  if (const auto known = folders_.Find(key.Hex())) {
    node.folders = *known;
  } else {
    ASSIGN_OR_RETURN(const Entries entries,
                     is_stale ? Probe(context, snapshot, *node.manifest) : listed);
    node.folders = SidecarFolders(snapshot, entries);
    if (options.is_ours || node.created_at()) {
      folders_.Keep(key.Hex(), std::make_shared<const std::vector<Folder>>(node.folders),
                    entries.size() + 1);
    }
  }
  if (!manifest.ok()) RETURN_IF_ERROR(CheckStillThere(context, node.folders));
  if (options.is_pinned) return node;

  if (node.may_lack_sstables && !options.allows_unverified) {
    return absl::FailedPreconditionError(absl::StrCat(
        "its manifest.json cannot be read, so nothing proves which files it has or when it was "
        "taken (",
        manifest.status().message(), "). To read it anyway, add &unverified=true to the source"));
  }
  if (schema.ok()) node.schema = std::make_shared<const std::string>(std::move(schema->text));
  if (!is_withheld(schema.status())) RETURN_IF_ERROR(schema.status());
  return node;
}

}  // namespace saiplan::storage
