#include "storage/sources/resolver.h"

#include <algorithm>

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "storage/listing/local_store.h"
#include "storage/sidecar/sidecar.h"
#include "storage/sources/permits.h"
#include "storage/sources/recent_listings.h"
#include "storage/sources/stored.h"

namespace saiplan::storage {
namespace {

constexpr size_t kMaxTextBytes = 16 << 20;
constexpr absl::Duration kCleanUpTime = absl::Seconds(2);

constexpr std::string_view kSeveralTables = "saiplan/several_tables";

absl::StatusOr<std::vector<Permitted>> Permit(const Pin& pin, const Grant& grant) {
  if (pin.schema.size() > kMaxTextBytes || pin.token_map.size() > kMaxTextBytes) {
    return Invalid("the schema or the token map is over ", kMaxTextBytes >> 20, " MiB");
  }
  ASSIGN_OR_RETURN(std::vector<Permitted> sources, Permit(pin.sources, grant));
  if (IsCluster(sources.front().location) && !pin.token_map.empty()) {
    return Invalid(sources.front().location.ToString(),
                   " stands for a whole cluster: give no other source, and no token map");
  }
  return sources;
}

// False where the spelling shows that a source is not of one table.
bool MayBeOneTable(const Location& source) {
  if (source.is_sidecar()) return std::ranges::count(source.path, '/') >= 2;
  return !source.medusa || (source.query.contains("table") && source.query.contains("backup"));
}

absl::Status NotOneSnapshot() {
  return Invalid("each data directory must name the same snapshot, with ?snapshot=NAME");
}

std::vector<std::string> SpellingsOf(const auto& tables) {
  std::vector<std::string> names;
  for (const auto& table : tables) names.push_back(table.name.Spelling());
  return names;
}

class SourceResolver final : public Resolver {
 public:
  SourceResolver(const ResolverOptions& options, Cache& cache)
      : disk_(std::make_shared<Throttle>(options.disk_bytes_per_second,
                                         options.disk_reads_per_second)),
        downloads_(std::make_shared<Throttle>(options.download_bytes_per_second)),
        open_bucket_(options.open_bucket),
        buckets_(options.buckets),
        metadata_(cache),
        sidecars_(options.sidecar, downloads_, LocalStore(PathGuard::Everything(), disk_, watch_),
                  metadata_) {}

  absl::StatusOr<Resolved> Resolve(const Context& context, const SourceRequest& request,
                                   const Grant& grant) override {
    if (request.pin.empty()) return ResolveNew(context, request, grant);
    ASSIGN_OR_RETURN(Pin pin, Pin::Decode(request.pin));
    absl::StatusOr<Resolved> resolved = Resolve(context, request, grant, std::move(pin));
    if (!absl::IsNotFound(resolved.status())) return resolved;
    return absl::FailedPreconditionError(
        absl::StrCat("the pinned snapshot is gone: ", resolved.status().message()));
  }

  absl::StatusOr<Catalog> List(const Context& context, std::span<const std::string> sources,
                               std::span<const TableName> wanted, const Grant& grant) override {
    ASSIGN_OR_RETURN(Catalog catalog, ReadCatalog(context, sources, wanted, Detail::kAll, grant));
    RETURN_IF_ERROR(CheckNames(context, sources, wanted, catalog, grant));
    if (catalog.snapshot.empty() || !catalog.lists_snapshots) return catalog;
    ASSIGN_OR_RETURN(catalog.snapshot, NameOfSnapshot(catalog, wanted));
    const auto is_other = [&](const ListedSnapshot& snapshot) {
      return snapshot.name != catalog.snapshot;
    };
    const auto lacks_it = [&](const ListedTable& table) {
      return std::ranges::all_of(table.snapshots, is_other);
    };
    if (std::ranges::all_of(catalog.tables, lacks_it))
      RETURN_IF_ERROR(storage::Choose(catalog, wanted).status());
    std::erase_if(catalog.tables, lacks_it);
    for (ListedTable& table : catalog.tables) std::erase_if(table.snapshots, is_other);
    return catalog;
  }

  absl::StatusOr<Choice> Choose(const Context& context, std::span<const std::string> sources,
                                std::span<const TableName> wanted, const Grant& grant) override {
    ASSIGN_OR_RETURN(const Catalog catalog,
                     ReadCatalog(context, sources, wanted, Detail::kChoice, grant));
    RETURN_IF_ERROR(CheckNames(context, sources, wanted, catalog, grant));
    return storage::Choose(catalog, wanted);
  }

  absl::Status Release(const Context& context, std::string_view bytes,
                       const Grant& grant) override {
    ASSIGN_OR_RETURN(const Pin pin, Pin::Decode(bytes));
    ASSIGN_OR_RETURN(const std::vector<Permitted> sources, Permit(pin, grant));
    const Location& source = sources.front().location;
    if (!pin.made_at || !source.is_sidecar()) return absl::OkStatus();
    recent_.Forget();
    return sidecars_.Release(context, source, pin);
  }

 private:
  // Most sources are one table's own, so they are looked into by name only if that fails.
  absl::StatusOr<Resolved> ResolveNew(const Context& context, const SourceRequest& request,
                                      const Grant& grant) {
    Pin pin = {.sources = request.sources,
               .schema = request.schema,
               .token_map = request.token_map,
               .datacenter = request.datacenter,
               .consistency = request.consistency,
               .table = request.table};
    ASSIGN_OR_RETURN(const Location first,
                     Location::Parse(pin.sources.empty() ? "/" : pin.sources.front()));
    if (first.is_local() && !first.medusa && absl::StrContains(first.path, "?backup=")) {
      return Invalid(
          "?backup= is for Medusa, as in medusa+file:///PATH?backup=NAME; a data directory takes "
          "?snapshot=");
    }
    absl::Status as_one;
    if (MayBeOneTable(first)) {
      absl::StatusOr<Resolved> resolved = Resolve(context, request, grant, pin);
      as_one = resolved.status();
      const bool may_be_many = absl::IsNotFound(as_one) || absl::IsFailedPrecondition(as_one) ||
                               absl::IsPermissionDenied(as_one);
      if (!may_be_many || first.is_sidecar()) return resolved;
    }
    ASSIGN_OR_RETURN(Choice::Table table, FindTable(context, pin, first, as_one, grant));
    pin.sources = std::move(table.sources);
    // A source's own name for a keyspace proves nothing, unless the caller gave it too.
    if (pin.table.empty() && !pin.schema.empty())
      pin.table = TableName{.table = table.name.table}.Spelling();
    absl::StatusOr<Resolved> resolved = Resolve(context, request, grant, std::move(pin));
    if (first.is_sidecar() && absl::IsNotFound(resolved.status())) {
      const std::span wanted(&table.name, 1);
      const auto known = ReadCatalog(context, request.sources, wanted, Detail::kNames, grant);
      if (known.ok()) RETURN_IF_ERROR(CheckNames(context, request.sources, wanted, *known, grant));
    }
    return resolved;
  }

  // Fails with `as_one`, if that is a failure, where the sources hold no more than it took them
  // for.
  absl::StatusOr<Choice::Table> FindTable(const Context& context, const Pin& pin,
                                          const Location& first, const absl::Status& as_one,
                                          const Grant& grant) {
    ASSIGN_OR_RETURN(const TableName name, TableName::Parse(pin.table));
    const std::span wanted(&name, 1);
    // Incremental backups beside a snapshot are taken as they are.
    std::vector<std::string> sources = pin.sources;
    std::vector<std::string> others;
    if (first.query.contains("snapshot")) {
      const auto rest = std::ranges::stable_partition(sources, [](const std::string& source) {
        return Location::Parse(source).value_or(Location()).query.contains("snapshot");
      });
      others.assign(rest.begin(), rest.end());
      sources.erase(rest.begin(), rest.end());
    }
    const absl::StatusOr<Catalog> catalog =
        ReadCatalog(context, sources, wanted, Detail::kChoice, grant);
    if (absl::IsNotFound(as_one) && absl::IsInvalidArgument(catalog.status())) {
      return absl::NotFoundError(absl::StrCat(
          as_one.message(), "; or if these are data directories: ", catalog.status().message()));
    }
    const bool tells_no_more =
        !catalog.ok() ? first.Parameter("backup") != kLatest || absl::IsPermissionDenied(as_one)
                      : (catalog->is_one_folder && catalog->snapshot.empty()) ||
                            (catalog->tables.empty() &&
                             (name.table.empty() || absl::IsPermissionDenied(as_one)));
    if (!as_one.ok() && tells_no_more) return as_one;
    RETURN_IF_ERROR(catalog.status());
    if (!others.empty() && !catalog->is_one_folder) return NotOneSnapshot();
    RETURN_IF_ERROR(CheckNames(context, sources, wanted, *catalog, grant));
    absl::StatusOr<Choice> choice = storage::Choose(*catalog, wanted);
    if (!choice.ok())
      return absl::IsPermissionDenied(as_one) && absl::IsNotFound(choice.status())
                 ? as_one
                 : choice.status();
    if (choice->tables.size() > 1) {
      absl::Status several =
          Invalid(catalog->where, " has several tables; say which is meant with --table (table): ",
                  NameList(SpellingsOf(choice->tables)));
      const bool would_make_snapshots = first.is_sidecar() && catalog->snapshot.empty();
      if (name.table.empty() && !would_make_snapshots)
        several.SetPayload(kSeveralTables, absl::Cord());
      return several;
    }
    Choice::Table& table = choice->tables.front();
    RETURN_IF_ERROR(table.status);
    table.sources.insert(table.sources.end(), others.begin(), others.end());
    return std::move(table);
  }

  // A wrong name lists the right ones.
  absl::Status CheckNames(const Context& context, std::span<const std::string> sources,
                          std::span<const TableName> wanted, const Catalog& catalog,
                          const Grant& grant) {
    for (const TableName& name : wanted) {
      const auto is_picked = [&](const ListedTable& table) { return name.Picks(table.name); };
      if (std::ranges::any_of(catalog.tables, is_picked)) continue;
      const TableName every;
      const Catalog all =
          ReadCatalog(context, sources, {&every, 1}, Detail::kNames, grant).value_or(Catalog());
      return NoSuchTable(catalog.where, name, all);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Catalog> ReadCatalog(const Context& context, std::span<const std::string> texts,
                                      std::span<const TableName> wanted, Detail detail,
                                      const Grant& grant) {
    ASSIGN_OR_RETURN(std::vector<Permitted> parts, PermitParts(texts, grant));
    ASSIGN_OR_RETURN(Location first, Location::Parse(texts.front()));
    const std::string snapshot = first.Parameter(first.medusa ? "backup" : "snapshot");
    for (const std::string& text : texts.subspan(1)) {
      if (Location::Parse(text).value_or(Location()).Parameter("snapshot") == snapshot) continue;
      return NotOneSnapshot();
    }
    Catalog catalog;
    if (first.is_sidecar()) {
      for (const Permitted& part : parts) {
        ASSIGN_OR_RETURN(Catalog more, sidecars_.List(context, part.location, wanted, detail));
        catalog.Absorb(std::move(more));
      }
    } else {
      ASSIGN_OR_RETURN(const std::vector<StoredSource> stored,
                       OpenStores(context, std::move(parts), grant));
      if (!first.medusa) {
        ASSIGN_OR_RETURN(catalog,
                         ListFolders(context, stored, snapshot, wanted, detail, metadata_));
      }
      for (const StoredSource& part : std::span(stored).first(first.medusa ? stored.size() : 0)) {
        ASSIGN_OR_RETURN(Catalog more, ListBackups(context, part, wanted, detail, metadata_));
        // Each part of a grant may have a latest backup of its own.
        if (&part != &stored.front() && more.snapshot != catalog.snapshot) more.snapshot = snapshot;
        catalog.Absorb(std::move(more));
      }
    }
    first.query.clear();
    catalog.where = first.ToString();
    catalog.Sort();
    return catalog;
  }

  absl::StatusOr<std::vector<StoredSource>> OpenStores(const Context& context,
                                                       std::vector<Permitted> sources,
                                                       const Grant& grant) {
    std::vector<StoredSource> stored;
    for (auto& [location, guard, is_narrowed, may_list_all] : sources) {
      std::unique_ptr<Store> store;
      if (location.is_local()) {
        store = LocalStore(std::move(guard), disk_, watch_);
      } else if (open_bucket_ == nullptr) {
        return absl::UnimplementedError("this program reads no buckets");
      } else {
        ASSIGN_OR_RETURN(store, open_bucket_(context, location, buckets_, downloads_));
      }
      stored.push_back({std::move(location), std::move(store), &grant, is_narrowed, may_list_all});
    }
    return stored;
  }

  absl::StatusOr<Resolved> Resolve(const Context& context, const SourceRequest& request,
                                   const Grant& grant, Pin pin) {
    ASSIGN_OR_RETURN(std::vector<Permitted> sources, Permit(pin, grant));
    const bool is_remote = std::ranges::none_of(sources, &Location::is_local, &Permitted::location);
    // Any server may have released a snapshot that saiplan made, which a new plan should learn.
    if (is_remote && (!pin.made_at || request.replicas)) {
      if (std::optional<Resolved> listed = recent_.Find(request)) return *std::move(listed);
    }
    ASSIGN_OR_RETURN(Cluster cluster, Open(context, std::move(sources), request, pin, grant));
    absl::StatusOr<Snapshot> snapshot = SelectNodes(cluster, request, pin);
    if (snapshot.ok() && request.pin.empty()) {
      const absl::Status same = CheckTable(*snapshot, cluster, pin);
      if (!same.ok()) snapshot = same;
    }
    if (!snapshot.ok()) {
      return cluster.makes_snapshot ? Abandon(cluster, pin, snapshot.status()) : snapshot.status();
    }
    if (cluster.makes_snapshot) {
      pin.made_at =
          absl::FromUnixMicros(absl::ToUnixMicros(snapshot->created_at.value_or(absl::Now())));
    }
    if (pin.made_at) snapshot->created_at = pin.made_at;
    snapshot->keeps_old_backups = pin.version == 1;
    pin.sources = cluster.sources;
    Resolved resolved = {*std::move(snapshot), std::move(cluster.sources),
                         request.pin.empty() ? pin.Encode() : request.pin, cluster.makes_snapshot};
    if (is_remote) recent_.Keep(request, resolved);
    return resolved;
  }

  // With the schema of another table, rows would read as nulls.
  absl::Status CheckTable(const Snapshot& snapshot, const Cluster& cluster, const Pin& pin) {
    ASSIGN_OR_RETURN(const auto schema,
                     metadata_.ParseSchema(snapshot.schema, snapshot.keyspace, snapshot.table));
    ASSIGN_OR_RETURN(const TableName wanted, TableName::Parse(pin.table));
    const TableName found = TableName::Of(*schema);
    if (!found.Agrees(cluster.known)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the schema is of the table ", found.ToString(), ", but ", cluster.sources.front(),
          " holds ", cluster.known.ToString(),
          found.table == cluster.known.table
              ? ". If the table was restored from these files, take ID out of the schema"
              : ""));
    }
    if (found.Agrees(wanted)) return absl::OkStatus();
    return absl::NotFoundError(
        absl::StrCat("the table is ", found.ToString(), ", not ", wanted.ToString()));
  }

  absl::StatusOr<Cluster> Open(const Context& context, std::vector<Permitted> sources,
                               const SourceRequest& request, const Pin& pin, const Grant& grant) {
    if (sources.front().location.is_sidecar())
      return sidecars_.Open(context, sources.front().location, request, pin);
    ASSIGN_OR_RETURN(const std::vector<StoredSource> stored,
                     OpenStores(context, std::move(sources), grant));
    return stored.front().location.medusa ? OpenBackup(context, stored.front(), pin, metadata_)
                                          : OpenFolders(context, stored, pin, metadata_);
  }

  // No pin will tell the caller of these snapshots, so `failure` tells of any that stay.
  absl::Status Abandon(const Cluster& cluster, const Pin& pin, const absl::Status& failure) {
    const Context context{.deadline = absl::Now() + kCleanUpTime};
    ASSIGN_OR_RETURN(const Location source, Location::Parse(cluster.sources.front()));
    // A node that knows no such table has made no snapshot of it, and cannot clear one.
    const absl::Status released = sidecars_.Release(context, source, pin);
    if (released.ok() || absl::IsNotFound(failure)) return failure;
    return {failure.code(), absl::StrCat(failure.message(), ". Also, ", released.message())};
  }

  const std::shared_ptr<Throttle> disk_;
  const std::shared_ptr<Throttle> downloads_;
  OpenBucketStore* const open_bucket_;
  const BucketOptions buckets_;
  FolderWatch watch_;
  Metadata metadata_;
  Sidecars sidecars_;
  RecentListings recent_;
};

}  // namespace

bool IsOfSeveralTables(const absl::Status& status) {
  return status.GetPayload(kSeveralTables).has_value();
}

std::unique_ptr<Resolver> Resolver::Create(const ResolverOptions& options, Cache& cache) {
  return std::make_unique<SourceResolver>(options, cache);
}

}  // namespace saiplan::storage
