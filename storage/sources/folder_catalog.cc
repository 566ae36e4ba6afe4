#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <tuple>

#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "storage/file/local_file.h"
#include "storage/sources/stored.h"

namespace saiplan::storage {
namespace {

// Tables lie in the folders of keyspaces, and those in a data directory.
constexpr int kDeepestTable = 2;
constexpr uint64_t kMaxManifestBytes = 256 << 20;

// What one folder holds of a snapshot.
struct Part {
  ListedSnapshot snapshot;
  std::optional<Manifest> manifest;
  std::vector<std::string> data_files;  // Of the SSTables that have all the files we need.
  bool has_schema = false;
};

struct TablePlace {
  const StoredSource* source = nullptr;
  std::string path;
  TableName name;
  bool is_keyspace_sure = false;  // A copy of a keyspace's folder may have any name.
  bool has_live_sstables = false;
  std::vector<Part> parts;
  std::vector<std::string> unread_snapshots;
};

std::string Below(const std::string& path, std::string_view name) {
  return absl::StrCat(absl::StripSuffix(path, "/"), "/", name);
}

bool HasFolder(const Listing& listing, std::string_view name) {
  return std::ranges::binary_search(listing.folders, name);
}

bool HoldsFiles(const Listing& listing) {
  return listing.Find("manifest.json") ||
         std::ranges::any_of(listing.files, IsDataFile, &File::name);
}

bool IsOfOneTable(const Listing& listing) {
  const auto is_own = [](const std::string& name) {
    return name == "snapshots" || name == "backups";
  };
  return HoldsFiles(listing) || !NameByPath(listing.path).id.empty() ||
         (HasFolder(listing, "snapshots") && std::ranges::all_of(listing.folders, is_own));
}

// What cannot be entered is not the caller's to see, as lost+found is not. What is gone was
// cleared.
bool IsOutOfSight(const absl::Status& status) {
  return absl::IsPermissionDenied(status) || absl::IsNotFound(status);
}

ListedSnapshot JoinParts(std::span<Part* const> parts) {
  ListedSnapshot joined = std::move(parts.front()->snapshot);
  for (const Part* part : parts.subspan(1)) {
    const ListedSnapshot& more = part->snapshot;
    joined.sources.push_back(more.sources.front());
    joined.bytes += more.bytes;
    joined.time = std::max(joined.time, more.time);
    joined.is_time_recorded |= more.is_time_recorded;
    if (std::pair(more.last_id.size(), more.last_id) >
        std::pair(joined.last_id.size(), joined.last_id)) {
      joined.last_id = more.last_id;
    }
    if (joined.problem.empty()) joined.problem = more.problem;
  }
  if (!joined.problem.empty()) return joined;

  const auto is_held = [&](const std::string& name) {
    return std::ranges::any_of(parts, [&](const Part* part) {
      return std::ranges::binary_search(part->data_files, name);
    });
  };
  joined.lacks_manifest =
      std::ranges::none_of(parts, [](const Part* part) { return part->manifest.has_value(); });
  joined.problem = "it has no manifest.json";
  for (const Part* part : parts) {
    if (!part->manifest) continue;
    const auto missing = std::ranges::find_if_not(part->manifest->data_files, is_held);
    if (missing != part->manifest->data_files.end()) {
      joined.problem = absl::StrCat("it lacks ", *missing, ", or a file beside it");
      break;
    }
    joined.problem = part->manifest->is_of_repair ? "a repair took it, of some SSTables only" : "";
  }
  return joined;
}

class FolderLister {
 public:
  FolderLister(const Context& context, std::span<const TableName> wanted, std::string snapshot,
               Detail detail, Metadata& metadata)
      : context_(context),
        wanted_(wanted),
        snapshot_(std::move(snapshot)),
        detail_(detail),
        metadata_(metadata) {}

  // Gives whether the source is one table's own folder.
  absl::StatusOr<bool> AddPlaces(const StoredSource& source, std::vector<TablePlace>& places) {
    ASSIGN_OR_RETURN(const Listing root, source.store->Glance(context_, source.location.path));
    const size_t first = places.size();
    if (seen_.insert(UrlOf(source, root.path)).second)
      RETURN_IF_ERROR(Walk(source, root, 0, places));
    NameKeyspace(std::span(places).subspan(first));
    return IsOfOneTable(root);
  }

  absl::Status ReadSnapshots(TablePlace& place) const {
    if (detail_ == Detail::kNames) return absl::OkStatus();
    const StoredSource& source = *place.source;
    const absl::StatusOr<Listing> own = source.store->Glance(context_, place.path);
    if (!own.ok()) return IsOutOfSight(own.status()) ? absl::OkStatus() : own.status();
    if (HoldsFiles(*own) && (own->Find("manifest.json") || !IsLive(*own))) {
      const std::filesystem::path path(place.path);
      Part& part = place.parts.emplace_back();
      part.snapshot = {.name = path.parent_path().filename() == "snapshots" ? path.filename() : "",
                       .sources = {SourceOf(place, "")},
                       .needs_no_name = true};
      return ReadPart(*own, part);
    }
    place.has_live_sstables = HoldsFiles(*own);
    if (!HasFolder(*own, "snapshots")) return absl::OkStatus();

    const absl::StatusOr<Listing> all = source.store->Glance(context_, place.path + "/snapshots");
    if (!all.ok()) return IsOutOfSight(all.status()) ? absl::OkStatus() : all.status();
    // A grant may have narrowed this source to one snapshot.
    const std::string only = source.location.Parameter("snapshot");
    for (const std::string& name : all->folders) {
      if (only.empty() || only == name || (only == kLatest && snapshot_ == kLatest)) {
        place.parts.push_back({{.name = name, .sources = {SourceOf(place, name)}}});
      } else if (source.may_list_all) {
        place.unread_snapshots.push_back(name);
      }
    }
    return RemoteThreads::Get().tasks.ForEachIf(
        !source.location.is_local(), place.parts.size(), [&](size_t index) {
          Part& part = place.parts[index];
          const auto listing = source.store->Glance(
              context_, absl::StrCat(place.path, "/snapshots/", part.snapshot.name));
          if (listing.ok()) return ReadPart(*listing, part);
          part.snapshot.problem = "it cannot be read";
          return IsOutOfSight(listing.status()) ? absl::OkStatus() : listing.status();
        });
  }

 private:
  static std::string SourceOf(const TablePlace& place, const std::string& snapshot) {
    Location location{.scheme = place.source->location.scheme,
                      .authority = place.source->location.authority,
                      .path = place.path};
    if (!snapshot.empty()) location.query["snapshot"] = snapshot;
    return location.ToString();
  }

  absl::Status Walk(const StoredSource& source, const Listing& listing, int depth,
                    std::vector<TablePlace>& places) const {
    RETURN_IF_ERROR(context_.Check());
    if (IsOfOneTable(listing)) {
      TablePlace& place = places.emplace_back(
          TablePlace{&source, listing.path, NameByPath(listing.path), depth == kDeepestTable});
      // The folder of a copy may have any name.
      if (place.name.id.empty() || HoldsFiles(listing)) NameBySchema(listing.path, place);
      return absl::OkStatus();
    }
    if (depth == kDeepestTable) return absl::OkStatus();

    std::vector<std::string> others;
    for (const std::string& name : listing.folders) {
      const std::string path = Below(listing.path, name);
      if (!TableFolder(name).id.empty()) {
        places.push_back({&source, path, NameByPath(path), depth + 1 == kDeepestTable});
      } else if (depth > 0 || MayHoldWanted(listing, name)) {
        others.push_back(path);
      }
    }
    std::vector<std::vector<TablePlace>> found(others.size());
    RETURN_IF_ERROR(RemoteThreads::Get().tasks.ForEachIf(
        !source.location.is_local(), others.size(), [&](size_t index) {
          const absl::StatusOr<Listing> inner = source.store->Glance(context_, others[index]);
          if (inner.ok()) return Walk(source, *inner, depth + 1, found[index]);
          return IsOutOfSight(inner.status()) ? absl::OkStatus() : inner.status();
        }));
    for (auto& some : found) std::ranges::move(some, std::back_inserter(places));
    return absl::OkStatus();
  }

  // Where the wanted keyspaces have their folders, no other is entered.
  bool MayHoldWanted(const Listing& root, const std::string& folder) const {
    return std::ranges::any_of(wanted_, [&](const TableName& name) {
      return name.keyspace == folder || !HasFolder(root, name.keyspace);
    });
  }

  void NameBySchema(const std::string& folder, TablePlace& place) const {
    const absl::StatusOr<Listing> listing = place.source->store->List(context_, folder);
    const FilePtr file = listing.ok() ? listing->Find("schema.cql") : nullptr;
    if (file == nullptr) return;
    const auto text = metadata_.ReadText(context_, *file);
    const auto schema = text.ok() ? metadata_.ParseSchema(**text) : text.status();
    if (!schema.ok() || (*schema)->keyspace.empty()) return;
    place.name = TableName::Of(**schema);
    place.is_keyspace_sure = true;
  }

  // Asks one snapshot's schema for the keyspace of the tables' folders that lie right in a source.
  void NameKeyspace(std::span<TablePlace> places) const {
    constexpr int kMostTries = 4;
    std::string keyspace;
    for (int tries = 0; const TablePlace& place : places) {
      if (place.is_keyspace_sure || place.name.id.empty()) continue;
      const auto snapshots = place.source->store->Glance(context_, place.path + "/snapshots");
      TablePlace named{place.source};
      if (snapshots.ok() && !snapshots->folders.empty() && place.source->may_list_all) {
        NameBySchema(absl::StrCat(place.path, "/snapshots/", snapshots->folders.back()), named);
      }
      keyspace = named.name.keyspace;
      if (!keyspace.empty() || ++tries == kMostTries) break;
    }
    for (TablePlace& place : places) {
      if (!keyspace.empty() && !place.is_keyspace_sure && !place.name.id.empty())
        place.name.keyspace = keyspace;
    }
  }

  absl::Status ReadPart(const Listing& listing, Part& part) const {
    ListedSnapshot& snapshot = part.snapshot;
    part.has_schema = listing.Has("schema.cql");
    for (const FilePtr& file : listing.files) {
      if (!IsDataFile(file->name())) continue;
      snapshot.bytes += file->size();
      const std::string_view stem = absl::StripSuffix(file->name(), "Data.db");
      const auto has = [&](std::string_view component) {
        return listing.Has(absl::StrCat(stem, component));
      };
      if (has("Statistics.db") && (has("Index.db") || (has("Partitions.db") && has("Rows.db"))) &&
          (has("CompressionInfo.db") || has("CRC.db")))
        part.data_files.push_back(file->name());
      std::string_view id = stem.substr(stem.find('-') + 1);
      id = id.substr(0, id.find('-'));
      if (std::pair(id.size(), id) >
          std::pair<size_t, std::string_view>(snapshot.last_id.size(), snapshot.last_id)) {
        snapshot.last_id = id;
      }
    }
    const FilePtr file = listing.Find("manifest.json");
    if (file == nullptr || file->size() > kMaxManifestBytes) return absl::OkStatus();
    std::string text(file->size(), '\0');
    const absl::Status read = file->ReadAt(context_, 0, text);
    absl::StatusOr<Manifest> manifest = read.ok() ? ParseManifest(text) : read;
    if (!manifest.ok()) {
      snapshot.problem = absl::StrCat("manifest.json: ", manifest.status().message());
      return absl::IsUnavailable(read) ? read : context_.Check();
    }
    snapshot.is_time_recorded = manifest->created_at.has_value();
    snapshot.time = manifest->created_at.value_or(file->modified());
    manifest->is_of_repair |= listing.Has("ephemeral.snapshot");
    if (listing.has_hidden_folders && MayListOnlyAnIndex(*manifest)) manifest->data_files.clear();
    part.manifest = *std::move(manifest);
    return absl::OkStatus();
  }

  const Context& context_;
  const std::span<const TableName> wanted_;
  const std::string snapshot_;
  const Detail detail_;
  Metadata& metadata_;
  std::set<std::string> seen_;  // A source may be given twice.
};

// The data directories of a node each hold a part of a table. Two folders in one source never do.
std::vector<ListedTable> JoinPlaces(std::vector<TablePlace>& places) {
  using Name = std::tuple<std::string_view, std::string_view, std::string_view>;
  struct Joined {
    ListedTable table;
    std::map<std::string, std::vector<Part*>> parts;
  };
  std::map<std::pair<Name, int>, Joined> joined;
  std::map<std::tuple<const StoredSource*, Name, std::string_view>, int> seen;
  for (TablePlace& place : places) {
    const Name name(place.name.keyspace, place.name.table, place.name.id);
    const bool is_one_snapshot = place.parts.size() == 1 && place.parts[0].snapshot.needs_no_name;
    Joined& one = joined[{
        name, seen[{place.source, name,
                    is_one_snapshot ? place.parts[0].snapshot.name : std::string_view()}]++}];
    one.table.name = place.name;
    one.table.has_live_sstables |= place.has_live_sstables;
    for (Part& part : place.parts) one.parts[part.snapshot.name].push_back(&part);
  }
  std::vector<ListedTable> tables;
  for (auto& [key, one] : joined) {
    const auto has_schema = [](const auto& named) {
      return std::ranges::any_of(named.second, &Part::has_schema);
    };
    const bool any_has_schema = std::ranges::any_of(one.parts, has_schema);
    for (const auto& named : one.parts) {
      ListedSnapshot& snapshot = one.table.snapshots.emplace_back(JoinParts(named.second));
      if (snapshot.problem.empty() && any_has_schema && !has_schema(named))
        snapshot.problem = "it lacks schema.cql";
    }
    tables.push_back(std::move(one.table));
  }
  return tables;
}

}  // namespace

absl::StatusOr<Catalog> ListFolders(const Context& context, std::span<const StoredSource> sources,
                                    const std::string& snapshot, std::span<const TableName> wanted,
                                    Detail detail, Metadata& metadata) {
  Catalog catalog{.snapshot = snapshot, .is_one_folder = true};
  FolderLister lister(context, wanted, snapshot, detail, metadata);
  std::vector<TablePlace> places;
  for (const StoredSource& source : sources) {
    const absl::StatusOr<bool> is_one_folder = lister.AddPlaces(source, places);
    if (source.is_narrowed && IsOutOfSight(is_one_folder.status())) continue;
    RETURN_IF_ERROR(is_one_folder.status());
    catalog.is_one_folder &= *is_one_folder && !source.is_narrowed;
  }
  std::erase_if(places, [&](const TablePlace& place) { return !AnyPicks(wanted, place.name); });
  RETURN_IF_ERROR(RemoteThreads::Get().tasks.ForEach(
      places.size(), [&](size_t index) { return lister.ReadSnapshots(places[index]); }));
  for (const TablePlace& place : places) {
    std::ranges::copy(place.unread_snapshots, std::back_inserter(catalog.unread_snapshots));
  }
  catalog.tables = JoinPlaces(places);
  return catalog;
}

}  // namespace saiplan::storage
