#include "server/service.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "cql/format.h"
#include "saiplan/wire/v1/envelope.pb.h"
#include "scanner/drop_times.h"
#include "scanner/values.h"
#include "server/envelope.h"
#include "server/limits.h"
#include "server/pins.h"
#include "server/requests.h"
#include "server/text.h"

namespace saiplan::server {
namespace {

storage::ResolverOptions ResolverOptionsOf(const Config& config,
                                           storage::OpenBucketStore* open_bucket) {
  return {.open_bucket = open_bucket,
          .sidecar = {.ca_file = config.sidecar_ca,
                      .cert_file = config.sidecar_cert,
                      .key_file = config.sidecar_key,
                      .token_file = config.sidecar_token_file,
                      .timeout = config.sidecar_timeout,
                      .local_data = config.local_data},
          .buckets = {config.sse_c_key, config.azure_sas_token_file},
          .disk_bytes_per_second = config.disk_rate.count,
          .disk_reads_per_second = config.disk_reads,
          .download_bytes_per_second = config.download_rate.count};
}

std::string RequestEnvelope(const v1::PlanRequest& request, std::string_view pin) {
  v1::PlanRequest shared;
  shared.set_pin(pin);
  shared.set_filter(request.filter());
  if (request.has_expression()) *shared.mutable_expression() = request.expression();
  shared.set_max_ranges(request.max_ranges());
  shared.set_bypass_result_cache(request.bypass_result_cache());
  if (request.has_read()) *shared.mutable_read() = request.read();
  return ToEnvelope(Envelope::kRequest, shared);
}

absl::Status CheckName(const cql::Schema& schema, std::string_view name) {
  ASSIGN_OR_RETURN(const storage::TableName wanted, storage::TableName::Parse(name));
  const storage::TableName found = {schema.keyspace, schema.table};
  if (found.Agrees(wanted)) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("the pin is of ", found.Spelling(), ", not of ", wanted.Spelling()));
}

// The time as of which the files stand, unless only the clock can say.
std::optional<absl::Time> TimeOfFiles(const Table& table, absl::Time now) {
  const std::optional<absl::Time> created = table.snapshot().created_at;
  if (!created || !table.newest_backup_write()) return created;
  const absl::Time latest = std::max(*created, *table.newest_backup_write());
  return latest <= now ? std::optional(latest) : std::nullopt;
}

}  // namespace

void Call::ClearSnapshots() {
  if (!release_snapshots) return;
  const absl::Status released = std::exchange(release_snapshots, nullptr)();
  if (!released.ok()) warnings.push_back({"snapshot_left", std::string(released.message())});
}

Service::Service(const Config& config, bool long_lived, storage::OpenBucketStore* open_bucket)
    : cache_(storage::Cache::Open({config.cache_dir, config.cache_size.count})),
      resolver_(storage::Resolver::Create(ResolverOptionsOf(config, open_bucket), *cache_)),
      tables_(*cache_, {.threads = config.threads,
                        .memory_bytes = config.memory.count,
                        .memory_patience = config.queue_timeout,
                        .has_background = long_lived}) {}

absl::StatusOr<PinnedTable> Service::Open(Call& call, const v1::PlanRequest& request,
                                          std::optional<std::vector<std::string>> replicas) {
  ASSIGN_OR_RETURN(storage::SourceRequest sources, ToSourceRequest(request));
  sources.replicas = std::move(replicas);
  wire::v1::Pin pin;
  const bool is_pinned = !request.pin().empty();
  if (is_pinned) RETURN_IF_ERROR(FromEnvelope(Envelope::kPin, request.pin(), pin));
  const bool is_of_many = !pin.tables().empty();
  if (is_of_many) {
    ASSIGN_OR_RETURN(pin, PickTable(pin, request.table()));
  }
  sources.pin = pin.sources();
  ASSIGN_OR_RETURN(storage::Resolved resolved,
                   resolver_->Resolve(call.context, sources, *call.grant));

  PinnedTable open{.sources = std::move(resolved.sources)};
  if (!is_pinned) pin.set_sources(resolved.pin);
  if (resolved.made_snapshot) {
    call.release_snapshots = [this, own = std::move(resolved.pin), grant = call.grant] {
      return resolver_->Release({.deadline = absl::Now() + kClearingTime}, own, *grant);
    };
  }
  resolved.snapshot.stored_types = pin.stored_types();
  ASSIGN_OR_RETURN(open.table, scanner::OpenWithDropTimes(call.view, std::move(resolved.snapshot)));
  if (is_pinned && !is_of_many) RETURN_IF_ERROR(CheckName(open.table->schema(), request.table()));
  pin.set_stored_types(open.table->snapshot().stored_types);
  if (request.has_reference_time()) {
    open.reference_time = ToTime(request.reference_time());
    pin.set_is_by_clock(false);
  } else if (is_pinned && !(is_of_many && pin.is_by_clock())) {
    open.reference_time = ToTime(pin.reference_time());
  } else {
    const absl::Time now = is_of_many ? ToTime(pin.reference_time()) : absl::Now();
    const std::optional<absl::Time> recorded = TimeOfFiles(*open.table, now);
    open.reference_time = recorded.value_or(now);
    pin.set_is_by_clock(!recorded);
  }
  call.warnings = open.table->warnings();
  const auto has_ttl = [](const SSTable& sstable) { return sstable.statistics().has_ttl; };
  if (pin.is_by_clock() && std::ranges::any_of(open.table->sstables(), has_ttl)) {
    call.warnings.push_back(
        {"ttl_by_clock",
         "nothing records when the files were taken, so TTLs are judged by the clock, and rows "
         "that were live then may be missing. Give that time with --now (reference_time)"});
  }
  SetTime(open.reference_time, *pin.mutable_reference_time());
  open.pin = ToEnvelope(Envelope::kPin, pin);
  if (open.pin.size() > kMaxPinBytes) {
    return Invalid("the sources, schema and token map compress to ", HumanBytes(open.pin.size()),
                   ", past the limit of ", HumanBytes(kMaxPinBytes));
  }
  call.table = absl::StrCat(open.table->schema().keyspace, ".", open.table->schema().table);
  return open;
}

absl::StatusOr<BoundRequest> Service::Bind(Call& call, const v1::PlanRequest& request,
                                           std::optional<std::vector<std::string>> replicas) {
  BoundRequest query;
  ASSIGN_OR_RETURN(query.expression, ToExpression(request));
  ASSIGN_OR_RETURN(query.options, ToPlanOptions(request));
  ASSIGN_OR_RETURN(static_cast<PinnedTable&>(query), Open(call, request, std::move(replicas)));
  ASSIGN_OR_RETURN(query.filter, cql::Bind(query.expression, query.table->schema()));
  query.options.reference_time = query.reference_time;
  query.read = request.read();
  if (request.has_read()) {
    RETURN_IF_ERROR(ToScanOptions(query.read, query.table->schema()).status());
  }
  return query;
}

absl::StatusOr<BoundRequest> Service::Prepare(Call& call, const v1::PlanRequest& request) {
  if (!request.handle().empty()) {
    v1::PlanRequest rest = request;
    rest.clear_handle();
    if (rest.ByteSizeLong() > 0) {
      return Invalid("a handle stands in for all other fields of a request");
    }
    return PrepareHandle(call, request.handle());
  }
  ASSIGN_OR_RETURN(BoundRequest query, Bind(call, request, std::nullopt));
  query.request_envelope = RequestEnvelope(request, query.pin);
  return query;
}

absl::StatusOr<BoundRequest> Service::PrepareHandle(Call& call, std::string_view bytes) {
  wire::v1::Handle handle;
  v1::PlanRequest request;
  RETURN_IF_ERROR(FromEnvelope(Envelope::kHandle, bytes, handle));
  RETURN_IF_ERROR(FromEnvelope(Envelope::kRequest, handle.request(), request));
  *request.mutable_slice() = handle.slice();
  request.set_split_count(1);
  std::optional<std::vector<std::string>> replicas;
  if (!handle.replicas().empty())
    replicas.emplace(handle.replicas().begin(), handle.replicas().end());
  ASSIGN_OR_RETURN(BoundRequest query, Bind(call, request, std::move(replicas)));
  ASSIGN_OR_RETURN(const std::string digest, planner::DigestOf(*query.table, query.options.slice));
  if (digest != handle.digest()) {
    return absl::FailedPreconditionError(
        "the SSTables or schema here differ from those that the handle was planned on");
  }
  query.request_envelope = handle.request();
  return query;
}

absl::StatusOr<v1::DescribeTableResponse> Service::DescribeTable(
    Call& call, const v1::DescribeTableRequest& request) {
  ASSIGN_OR_RETURN(const PinnedTable open, Open(call, WithDataOf<v1::PlanRequest>(request)));
  ASSIGN_OR_RETURN(v1::DescribeTableResponse response, Describe(call.view, *open.table));
  call.ClearSnapshots();
  AddWarnings(call.warnings, kMaxWarningBytes, *response.mutable_warnings());
  AddNotes(response.warnings(), *open.table, *response.mutable_notes());
  return response;
}

absl::StatusOr<scanner::ScanOptions> ScanOptionsOf(const BoundRequest& query) {
  ASSIGN_OR_RETURN(scanner::ScanOptions options, ToScanOptions(query.read, query.table->schema()));
  options.filter = query.filter;
  options.reference_time = query.reference_time;
  return options;
}

absl::Status Service::ListValues(Call& call, const v1::ListValuesRequest& request,
                                 Sink<v1::ListValuesResponse> sink) {
  ASSIGN_OR_RETURN(const PinnedTable open, Open(call, WithDataOf<v1::PlanRequest>(request)));
  ASSIGN_OR_RETURN(const scanner::ValueList list,
                   scanner::ListValues(call.view, open.table, request.column(), open.reference_time,
                                       request.exact()));
  v1::ListValuesResponse message;
  message.set_type(Clip(list.type->ToString()));
  message.set_exact(list.exact);
  message.set_may_have_nulls(list.values.has_nulls);
  message.set_sstables_scanned(list.sstables_scanned);
  const size_t room = call.max_message_bytes - message.ByteSizeLong();
  // In-process streams have no limit, but need not hold the whole list twice.
  const size_t target = std::min<size_t>(room, 1 << 20);
  size_t bytes = 0;
  RETURN_IF_ERROR(list.values.ForEach([&](std::string_view value, uint64_t rows) {
    std::string literal;
    std::string json;
    RETURN_IF_ERROR(cql::AppendLiteral(*list.type, value, literal));
    RETURN_IF_ERROR(cql::AppendJson(*list.type, value, json));
    const size_t size = literal.size() + json.size() + 32;
    if (size > room) {
      return absl::OutOfRangeError(absl::StrCat(
          "a value of ", request.column(), " takes ", HumanBytes(size),
          " as text, which no message holds; list it with `saiplan values` without --server"));
    }
    if (bytes > 0 && bytes + size > target) {
      RETURN_IF_ERROR(call.context.Check());
      RETURN_IF_ERROR(sink(message));
      message.clear_values();
      bytes = 0;
    }
    bytes += size;
    auto& out = *message.add_values();
    out.set_literal(Clip(literal, room));
    out.set_json(Clip(json, room));
    out.set_rows(rows);
    return absl::OkStatus();
  }));
  call.ClearSnapshots();
  if (!call.warnings.empty() && bytes + 2 * kMaxWarningBytes > room) {
    RETURN_IF_ERROR(sink(message));
    message.clear_values();
  }
  AddWarnings(call.warnings, kMaxWarningBytes, *message.mutable_warnings());
  return sink(message);
}

}  // namespace saiplan::server
