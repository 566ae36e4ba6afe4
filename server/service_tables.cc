// The methods of Service that list and pin tables.
#include <algorithm>
#include <filesystem>

#include "base/status.h"
#include "server/envelope.h"
#include "server/limits.h"
#include "server/pins.h"
#include "server/requests.h"
#include "server/service.h"
#include "server/text.h"
#include "storage/request/location.h"

namespace saiplan::server {
namespace {

absl::StatusOr<std::vector<storage::TableName>> ToPatterns(
    const google::protobuf::RepeatedPtrField<std::string>& names) {
  if (static_cast<size_t>(names.size()) > kMaxTables) {
    return Invalid(names.size(), " tables are past the limit of ", kMaxTables);
  }
  std::vector<storage::TableName> patterns(names.empty() ? 1 : 0);
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(patterns.emplace_back(),
                     About(Clip(name, 200), storage::TableName::ParsePattern(name)));
  }
  return patterns;
}

void Fill(const storage::ListedSnapshot& snapshot, v1::ListTablesResponse::Snapshot& out) {
  out.set_name(Clip(snapshot.name));
  if (snapshot.time) SetTime(*snapshot.time, *out.mutable_time());
  out.set_bytes(snapshot.bytes);
  out.set_complete(snapshot.problem.empty());
  if (!snapshot.problem.empty()) out.set_problem(Clip(snapshot.problem, 300));
}

}  // namespace

absl::Status Service::ListTables(Call& call, const v1::ListTablesRequest& request,
                                 Sink<v1::ListTablesResponse> sink) {
  ASSIGN_OR_RETURN(const std::vector<storage::TableName> wanted, ToPatterns(request.tables()));
  const std::vector<std::string> sources(request.sources().begin(), request.sources().end());
  ASSIGN_OR_RETURN(const storage::Catalog catalog,
                   resolver_->List(call.context, sources, wanted, *call.grant));

  const size_t room = std::min(call.max_message_bytes, kMaxMessageBytes) - 2 * kMaxWarningBytes;
  v1::ListTablesResponse message;
  size_t bytes = 0;
  for (const storage::ListedTable& table : catalog.tables) {
    v1::ListTablesResponse::Table out;
    out.set_keyspace(Clip(table.name.keyspace));
    out.set_table(Clip(table.name.table));
    out.set_id(Clip(table.name.id));
    if (catalog.lists_snapshots) {
      for (const storage::ListedSnapshot& snapshot : table.snapshots)
        Fill(snapshot, *out.add_snapshots());
    }
    const size_t size = out.ByteSizeLong() + 8;
    if (size > room) {
      return absl::OutOfRangeError(
          absl::StrCat(table.name.Spelling(), " has ", table.snapshots.size(),
                       " snapshots, more than a message holds; name one in the source"));
    }
    if ((bytes += size) > room) {
      RETURN_IF_ERROR(sink(message));
      message.Clear();
      bytes = size;
    }
    *message.add_tables() = std::move(out);
  }
  return sink(message);
}

absl::StatusOr<v1::PinResponse> Service::Pin(Call& call, const v1::PinRequest& request) {
  if (!request.tables().empty()) return PinMany(call, request);
  const absl::StatusOr<PinnedTable> open = Open(call, WithDataOf<v1::PlanRequest>(request));
  if (storage::IsOfSeveralTables(open.status())) return PinMany(call, request);
  RETURN_IF_ERROR(open.status());
  call.release_snapshots = nullptr;
  v1::PinResponse response;
  response.set_pin(open->pin);
  for (const std::string& source : open->sources) response.add_sources(Clip(source, 8192));
  SetTime(open->reference_time, *response.mutable_reference_time());
  return response;
}

absl::StatusOr<v1::PinResponse> Service::PinMany(Call& call, const v1::PinRequest& request) {
  if (!request.table().empty()) return Invalid("give table or tables, not both");
  ASSIGN_OR_RETURN(const storage::SourceRequest shared,
                   ToSourceRequest(WithDataOf<v1::PlanRequest>(request)));
  ASSIGN_OR_RETURN(const std::vector<storage::TableName> wanted, ToPatterns(request.tables()));
  ASSIGN_OR_RETURN(const storage::Choice choice,
                   resolver_->Choose(call.context, shared.sources, wanted, *call.grant));
  if (choice.tables.size() > kMaxTables) {
    return Invalid(choice.tables.size(), " tables are past the limit of ", kMaxTables);
  }

  const auto resolved =
      std::make_shared<std::vector<absl::StatusOr<storage::Resolved>>>(choice.tables.size());
  call.release_snapshots = [this, resolved, grant = call.grant] {
    std::vector<std::string_view> made;
    for (const auto& table : *resolved) {
      if (table.ok() && table->made_snapshot) made.push_back(table->pin);
    }
    return ReleaseEach({.deadline = absl::Now() + kClearingTime}, made, *grant);
  };
  RETURN_IF_ERROR(RemoteThreads::Get().tasks.ForEach(choice.tables.size(), [&](size_t index) {
    if (!choice.tables[index].status.ok()) {
      (*resolved)[index] = choice.tables[index].status;
      return absl::OkStatus();
    }
    storage::SourceRequest own = shared;
    own.sources = choice.tables[index].sources;
    own.table = choice.tables[index].name.Spelling();
    absl::StatusOr<storage::Resolved>& table = (*resolved)[index] =
        resolver_->Resolve(call.context, own, *call.grant);
    if (table.ok())
      table->snapshot = {.created_at = table->snapshot.created_at};  // The rest is large.
    return call.context.Check();
  }));

  wire::v1::Pin pin;
  v1::PinResponse response;
  pin.set_schema(request.schema());
  pin.set_token_map(request.token_map());
  pin.set_is_by_clock(!request.has_reference_time());
  SetTime(pin.is_by_clock() ? absl::Now() : ToTime(request.reference_time()),
          *pin.mutable_reference_time());
  for (size_t index = 0; const storage::Choice::Table& table : choice.tables) {
    AddTable(table.name.keyspace, table.name.table, (*resolved)[index++], pin, response);
  }
  response.set_pin(ToEnvelope(Envelope::kPin, pin));
  for (const std::string& source : request.sources()) {
    ASSIGN_OR_RETURN(storage::Location location, storage::Location::Parse(source));
    if (location.is_local()) location.path = std::filesystem::absolute(location.path);
    if (!choice.snapshot.empty())
      location.query[location.medusa ? "backup" : "snapshot"] = choice.snapshot;
    response.add_sources(Clip(location.ToString(), 8192));
  }
  if (request.has_reference_time()) *response.mutable_reference_time() = request.reference_time();
  AddWarnings(choice.warnings, kMaxWarningBytes, *response.mutable_warnings());
  if (response.ByteSizeLong() > call.max_message_bytes) {
    return absl::OutOfRangeError(absl::StrCat("a pin of ", choice.tables.size(), " tables takes ",
                                              HumanBytes(response.ByteSizeLong()),
                                              ", which no message holds; pin fewer"));
  }
  call.release_snapshots = nullptr;
  return response;
}

absl::Status Service::ReleaseEach(const Context& context, std::span<const std::string_view> pins,
                                  const storage::Grant& grant) {
  std::vector<absl::Status> results(pins.size());
  RETURN_IF_ERROR(
      RemoteThreads::Get().tasks.ForEachIf(pins.size() > 1, pins.size(), [&](size_t index) {
        results[index] = resolver_->Release(context, pins[index], grant);
        return absl::OkStatus();
      }));
  for (const absl::Status& result : results) RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

absl::StatusOr<v1::ReleaseResponse> Service::Release(Call& call,
                                                     const v1::ReleaseRequest& request) {
  wire::v1::Pin pin;
  RETURN_IF_ERROR(FromEnvelope(Envelope::kPin, request.pin(), pin));
  std::vector<std::string_view> pins;
  if (pin.tables().empty()) pins.push_back(pin.sources());
  for (const wire::v1::Pin::Table& table : pin.tables()) {
    if (table.code() == 0) pins.push_back(table.sources());
  }
  RETURN_IF_ERROR(ReleaseEach(call.context, pins, *call.grant));
  return v1::ReleaseResponse();
}

}  // namespace saiplan::server
