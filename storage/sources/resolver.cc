#include "storage/sources/resolver.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "storage/listing/local_store.h"
#include "storage/sidecar/sidecar.h"
#include "storage/sources/recent_listings.h"
#include "storage/sources/stored.h"

namespace saiplan::storage {
namespace {

constexpr size_t kMaxTextBytes = 16 << 20;
constexpr absl::Duration kCleanUpTime = absl::Seconds(2);

struct Permitted {
  Location location;
  PathGuard guard;
};

// Judges all the sources before any is contacted.
absl::StatusOr<std::vector<Permitted>> Permit(const Pin& pin, const Grant& grant) {
  if (pin.sources.empty()) return Invalid("no source was given");
  if (pin.sources.size() > kMaxSources) return Invalid("there are over ", kMaxSources, " sources");
  if (pin.schema.size() > kMaxTextBytes || pin.token_map.size() > kMaxTextBytes) {
    return Invalid("the schema or the token map is over ", kMaxTextBytes >> 20, " MiB");
  }
  std::vector<Permitted> sources;
  for (const std::string& text : pin.sources) {
    ASSIGN_OR_RETURN(Location location, Location::Parse(text));
    ASSIGN_OR_RETURN(PathGuard guard, PathGuard::To(location, grant));
    if ((location.medusa || location.is_sidecar()) &&
        (pin.sources.size() > 1 || !pin.token_map.empty())) {
      return Invalid(location.ToString(),
                     " stands for a whole cluster: give no other source, and no token map");
    }
    sources.push_back({std::move(location), std::move(guard)});
  }
  return sources;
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
    if (request.pin.empty()) {
      return Resolve(context, request, grant,
                     {.sources = request.sources,
                      .schema = request.schema,
                      .token_map = request.token_map,
                      .datacenter = request.datacenter,
                      .consistency = request.consistency,
                      .table = request.table});
    }
    ASSIGN_OR_RETURN(Pin pin, Pin::Decode(request.pin));
    absl::StatusOr<Resolved> resolved = Resolve(context, request, grant, std::move(pin));
    if (!absl::IsNotFound(resolved.status())) return resolved;
    return absl::FailedPreconditionError(
        absl::StrCat("the pinned snapshot is gone: ", resolved.status().message()));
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
  absl::StatusOr<Resolved> Resolve(const Context& context, const SourceRequest& request,
                                   const Grant& grant, Pin pin) {
    ASSIGN_OR_RETURN(std::vector<Permitted> sources, Permit(pin, grant));
    const bool is_remote = std::ranges::none_of(sources, &Location::is_local, &Permitted::location);
    // Any server may have released a snapshot that saiplan made, which a new plan should learn.
    if (is_remote && (!pin.made_at || request.replicas)) {
      if (std::optional<Resolved> listed = recent_.Find(request)) return *std::move(listed);
    }
    ASSIGN_OR_RETURN(Cluster cluster, Open(context, std::move(sources), request, pin));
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
                               const SourceRequest& request, const Pin& pin) {
    if (sources.front().location.is_sidecar())
      return sidecars_.Open(context, sources.front().location, request, pin);
    std::vector<StoredSource> stored;
    for (auto& [location, guard] : sources) {
      std::unique_ptr<Store> store;
      if (location.is_local()) {
        store = LocalStore(std::move(guard), disk_, watch_);
      } else if (open_bucket_ == nullptr) {
        return absl::UnimplementedError("this program reads no buckets");
      } else {
        ASSIGN_OR_RETURN(store, open_bucket_(context, location, buckets_, downloads_));
      }
      stored.push_back({std::move(location), std::move(store)});
    }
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

std::unique_ptr<Resolver> Resolver::Create(const ResolverOptions& options, Cache& cache) {
  return std::make_unique<SourceResolver>(options, cache);
}

}  // namespace saiplan::storage
