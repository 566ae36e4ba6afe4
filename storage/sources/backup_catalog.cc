#include <algorithm>

#include "base/status.h"
#include "base/thread_pool.h"
#include "storage/sources/backup_index.h"
#include "storage/sources/stored.h"

namespace saiplan::storage {
namespace {

struct Backup {
  ListedSnapshot listed;
  Records records;
  std::map<std::pair<std::string, std::string>, ListedTable>
      tables;  // Each with this one snapshot.
};

// Medusa's manifests have an entry for each table that was backed up, even an empty one.
bool IsHeld(const decltype(Backup::tables)::value_type& named) {
  return !named.second.name.id.empty();
}

class BackupLister {
 public:
  BackupLister(const Context& context, const StoredSource& source, Metadata& metadata)
      : context_(context), source_(source), metadata_(metadata) {}

  absl::StatusOr<std::vector<Backup>> Open(std::span<const std::string> names) const {
    std::vector<Backup> backups(names.size());
    RETURN_IF_ERROR(ForEach(names.size(), [&](size_t index) -> absl::Status {
      Backup& backup = backups[index];
      backup.listed = {.name = names[index], .is_time_recorded = true};
      ASSIGN_OR_RETURN(backup.records, ReadRecords(context_, source_, names[index]));
      for (const auto& [node, record] : backup.records) {
        backup.listed.time = std::max({backup.listed.time, record.started, record.finished});
      }
      return absl::OkStatus();
    }));
    return backups;
  }

  // Sets its problem, unless every node of the ring has finished.
  absl::Status CheckComplete(Backup& backup) const {
    const absl::StatusOr<std::vector<RingNode>> ring =
        ReadNodes(context_, backup.records, metadata_);
    if (!ring.ok()) return NoteDamage(ring.status(), backup);
    std::vector<std::string> unfinished;
    for (const RingNode& node : *ring) {
      const auto record = backup.records.find(node.name);
      if (record == backup.records.end() || !record->second.manifest)
        unfinished.push_back(node.name);
    }
    if (!unfinished.empty())
      backup.listed.problem = absl::StrCat(FirstFew(unfinished), " did not finish");
    if (ring->empty()) backup.listed.problem = "it has no token map";
    return absl::OkStatus();
  }

  absl::Status ReadContents(std::span<const TableName> wanted, Backup& backup) const {
    RETURN_IF_ERROR(ReadTables(wanted, backup));
    return ReadSizes(backup);
  }

  absl::Status ReadTables(std::span<const TableName> wanted, Backup& backup) const {
    const auto record =
        std::ranges::find_if(backup.records, [](auto& each) { return !!each.second.schema; });
    if (record == backup.records.end()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const auto text, metadata_.ReadText(context_, *record->second.schema));
    const auto names = About(record->second.schema->location(), cql::ListTables(*text));
    if (!names.ok()) return NoteDamage(names.status(), backup);
    const std::string only = source_.location.Parameter("table");
    for (const auto& [keyspace, table] : *names) {
      Location location = source_.location;
      location.query = {{"backup", backup.listed.name},
                        {"table", absl::StrCat(keyspace, ".", table)}};
      if (only.empty() ? !AnyPicks(wanted, {keyspace, table})
                       : only != location.Parameter("table")) {
        continue;
      }
      ListedTable& listed = backup.tables[{keyspace, table}] = {{keyspace, table}, {backup.listed}};
      listed.snapshots.front().sources = {location.ToString()};
    }
    return absl::OkStatus();
  }

  absl::Status ReadSizes(Backup& backup) const {
    std::vector<FilePtr> manifests;
    for (const auto& [node, record] : backup.records) {
      if (record.manifest) manifests.push_back(record.manifest);
    }
    Mutex mutex;
    return ForEach(manifests.size(), [&](size_t index) {
      const auto manifest = metadata_.ReadBackupManifest(context_, *manifests[index]);
      const Lock lock(mutex);
      if (!manifest.ok()) return NoteDamage(manifest.status(), backup);
      for (const BackupTable& entry : **manifest) AddEntry(entry, backup);
      return absl::OkStatus();
    });
  }

  absl::Status ForEach(size_t count, absl::FunctionRef<absl::Status(size_t)> task) const {
    return RemoteThreads::Get().tasks.ForEachIf(!source_.location.is_local(), count, task);
  }

 private:
  // One damaged backup must not hide the others.
  static absl::Status NoteDamage(const absl::Status& status, Backup& backup) {
    if (!absl::IsDataLoss(status) && !absl::IsInvalidArgument(status)) return status;
    backup.listed.problem = status.message();
    return absl::OkStatus();
  }

  static void AddEntry(const BackupTable& entry, Backup& backup) {
    const TableFolder folder(entry.directory);
    const auto table = backup.tables.find({entry.keyspace, folder.table});
    if (table == backup.tables.end()) return;
    table->second.name.id = folder.id;
    for (const BackupTable::Object& object : entry.objects) {
      if (IsDataFile(object.path) &&
          object.path.find(entry.directory + "/.") == std::string::npos) {
        table->second.snapshots.front().bytes += object.size;
      }
    }
  }

  const Context& context_;
  const StoredSource& source_;
  Metadata& metadata_;
};

// A backup can be made of just some tables. So this prefers one that has all the `wanted` tables of
// its schema, and then one that has a table for each name.
absl::StatusOr<Backup> NewestComplete(const BackupLister& lister,
                                      std::span<const std::string> names,
                                      std::span<const TableName> wanted, const std::string& where) {
  ASSIGN_OR_RETURN(std::vector<Backup> backups, lister.Open(names));
  std::ranges::stable_sort(backups, std::greater(),
                           [](const Backup& backup) { return backup.listed.time; });
  Backup* best = nullptr;
  std::pair<bool, bool> best_fit;
  for (Backup& backup : backups) {
    RETURN_IF_ERROR(lister.CheckComplete(backup));
    if (backup.listed.problem.empty()) RETURN_IF_ERROR(lister.ReadContents(wanted, backup));
    if (!backup.listed.problem.empty()) continue;
    const auto has = [&](const TableName& name) {
      return std::ranges::any_of(backup.tables, [&](const auto& named) {
        return IsHeld(named) && name.Picks(named.second.name);
      });
    };
    const std::pair fit(std::ranges::all_of(wanted, has),
                        std::ranges::all_of(backup.tables, IsHeld));
    if (best == nullptr || (fit.first && fit > best_fit))
      std::tie(best, best_fit) = std::pair(&backup, fit);
    if (fit.first && fit.second) break;
  }
  if (best != nullptr) return std::move(*best);
  return absl::NotFoundError(absl::StrCat(where, " has no complete backup; it has ",
                                          NameList({names.begin(), names.end()})));
}

// A backup that has no entry for a table does not give its id, and joins the table's last listing.
std::vector<ListedTable> JoinTables(std::vector<Backup>& backups) {
  std::ranges::stable_sort(backups, {}, [](const Backup& backup) { return backup.listed.time; });
  std::vector<ListedTable> tables;
  std::map<std::pair<std::string, std::string>, size_t> last;
  for (Backup& backup : backups) {
    for (auto& [name, table] : backup.tables) {
      table.snapshots.front().problem = backup.listed.problem;
      if (table.name.id.empty() && backup.listed.problem.empty()) table.snapshots.clear();
      const auto known = last.find(name);
      if (known == last.end() || !tables[known->second].name.Agrees(table.name)) {
        last[name] = tables.size();
        tables.push_back(std::move(table));
        continue;
      }
      ListedTable& joined = tables[known->second];
      if (joined.name.id.empty()) joined.name.id = table.name.id;
      std::ranges::move(table.snapshots, std::back_inserter(joined.snapshots));
    }
  }
  return tables;
}

}  // namespace

absl::StatusOr<Catalog> ListBackups(const Context& context, const StoredSource& source,
                                    std::span<const TableName> wanted, Detail detail,
                                    Metadata& metadata) {
  Location prefix = source.location;
  prefix.query.clear();
  Catalog catalog{.where = prefix.ToString(),
                  .snapshot = source.location.Parameter("backup"),
                  .is_of_backups = true};
  std::vector<std::string> names = {catalog.snapshot};
  if (catalog.snapshot.empty() || catalog.snapshot == kLatest) {
    ASSIGN_OR_RETURN(names, ListBackupNames(context, source));
    if (catalog.snapshot.empty() && detail != Detail::kAll) {
      return Invalid("say which backup to read, as in '", catalog.where, "?backup=latest'; it has ",
                     NameList(names));
    }
    if (std::ranges::count(names, catalog.snapshot) > 0) names = {catalog.snapshot};
  }

  const BackupLister lister(context, source, metadata);
  std::vector<Backup> backups;
  if (catalog.snapshot == kLatest && names != std::vector{catalog.snapshot}) {
    ASSIGN_OR_RETURN(backups.emplace_back(), NewestComplete(lister, names, wanted, catalog.where));
    catalog.snapshot = backups.front().listed.name;
  } else {
    ASSIGN_OR_RETURN(backups, lister.Open(names));
    RETURN_IF_ERROR(lister.ForEach(backups.size(), [&](size_t index) {
      RETURN_IF_ERROR(lister.CheckComplete(backups[index]));
      return lister.ReadContents(wanted, backups[index]);
    }));
  }
  catalog.tables = JoinTables(backups);
  return catalog;
}

}  // namespace saiplan::storage
