// The methods of Service that plan.

#include "base/status.h"
#include "cql/format.h"
#include "cql/value.h"
#include "planner/splits/keys.h"
#include "saiplan/wire/v1/envelope.pb.h"
#include "server/envelope.h"
#include "server/limits.h"
#include "server/requests.h"
#include "server/service.h"
#include "server/summary.h"
#include "server/text.h"

namespace saiplan::server {
namespace {

void FillTotals(Call& call, const BoundRequest& query, const planner::Plan& plan,
                const v1::Sizes& planned, v1::PlanTotals& totals) {
  totals.set_splits(plan.split_count());
  *totals.mutable_planned() = planned;
  AddReport(plan.report(), *query.table, call.max_message_bytes / 4, totals);
  totals.set_bytes_downloaded(call.context.bytes_downloaded);
  totals.set_cache_hits(call.context.cache_hits);
  totals.set_cache_misses(call.context.cache_misses);
  const timespec elapsed = absl::ToTimespec(absl::Now() - call.start);
  totals.mutable_elapsed()->set_seconds(elapsed.tv_sec);
  totals.mutable_elapsed()->set_nanos(static_cast<int32_t>(elapsed.tv_nsec));
  call.planned_bytes = planned.sliced_bytes();
  call.skipped_bytes = std::max(totals.table_data_bytes(), call.planned_bytes) - call.planned_bytes;
}

absl::StatusOr<std::string> KeyLiteral(const cql::Schema& schema, std::string_view key) {
  std::vector<std::string_view> parts;
  if (!cql::SplitPartitionKey(key, schema.partition_key_size, parts)) {
    return Damaged("a partition key does not fit the schema");
  }
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) text += ", ";
    RETURN_IF_ERROR(cql::AppendLiteral(*schema.columns[i].type, parts[i], text));
  }
  return Clip(parts.size() > 1 ? absl::StrCat("(", text, ")") : text, kMaxMessageBytes);
}

}  // namespace

// The shares of a message leave room for Explain, which holds all parts at once.
void FillHeader(const Call& call, const BoundRequest& query, const planner::Plan& plan,
                v1::PlanHeader& header) {
  const cql::Schema& schema = query.table->schema();
  const storage::Snapshot& snapshot = query.table->snapshot();
  header.set_keyspace(Clip(schema.keyspace));
  header.set_table(Clip(schema.table));
  for (int i = 0; i < schema.partition_key_size; ++i) {
    header.add_partition_key(Clip(schema.columns[i].name));
  }
  header.set_pin(query.pin);
  SetTime(query.reference_time, *header.mutable_reference_time());
  if (snapshot.created_at) SetTime(*snapshot.created_at, *header.mutable_snapshot_time());
  header.set_split_count(plan.split_count());

  const size_t share = call.max_message_bytes / 8;
  if (query.expression.op != cql::Expression::Op::kTrue) {
    const std::string filter = Clip(cql::ToString(query.expression), share);
    header.set_residual_filter_omitted(filter.size() > share);
    if (filter.size() <= share) header.set_residual_filter(filter);
  }
  AddWarnings(call.warnings, kMaxWarningBytes, *header.mutable_warnings());
  AddNotes(header.warnings(), *query.table, *header.mutable_notes());
  for (size_t bytes = 0; const std::string& source : query.sources) {
    std::string clipped = Clip(source, 8192);
    if ((bytes += clipped.size() + 4) > share) {
      header.add_notes(
          absl::StrCat(query.sources.size() - header.sources_size(), " sources were left out"));
      break;
    }
    header.add_sources(std::move(clipped));
  }
}

absl::StatusOr<planner::Plan> MakePlan(Call& call, const BoundRequest& query) {
  ASSIGN_OR_RETURN(planner::Plan plan,
                   planner::Plan::Make(call.view, query.table, query.filter, query.options));
  for (const planner::Fallback& fallback : plan.report().fallbacks) ++call.fallbacks[fallback.kind];
  const std::vector<Warning>& warnings = plan.report().warnings;
  call.warnings.insert(call.warnings.end(), warnings.begin(), warnings.end());
  return plan;
}

absl::Status SendPlan(Call& call, const BoundRequest& query, bool with_ranges,
                      Sink<v1::PlanResponse> sink) {
  ASSIGN_OR_RETURN(const planner::Plan plan, MakePlan(call, query));
  v1::PlanResponse message;
  FillHeader(call, query, plan, *message.mutable_header());
  RETURN_IF_ERROR(sink(message));

  SplitSender sender(*query.table, call.max_message_bytes, sink);
  wire::v1::Handle handle;
  handle.set_request(query.request_envelope);
  v1::Sizes planned;
  RETURN_IF_ERROR(plan.ForEachSplit([&](const planner::Split& split) {
    AddSizes(split, planned);
    handle.mutable_slice()->set_start(split.slice.start);
    handle.mutable_slice()->set_end(split.slice.end);
    handle.mutable_replicas()->Assign(split.replicas.begin(), split.replicas.end());
    handle.set_digest(split.digest);
    return sender.Send(split, ToEnvelope(Envelope::kHandle, handle), with_ranges);
  }));
  FillTotals(call, query, plan, planned, *message.mutable_totals());
  RETURN_IF_ERROR(sink(message));
  plan.WarmLater();
  return absl::OkStatus();
}

absl::Status Service::Plan(Call& call, const v1::PlanRequest& request,
                           Sink<v1::PlanResponse> sink) {
  ASSIGN_OR_RETURN(const BoundRequest query, Prepare(call, request));
  return SendPlan(call, query, !request.handles_only(), [&](v1::PlanResponse& response) {
    RETURN_IF_ERROR(sink(response));
    call.release_snapshots = nullptr;  // The caller has the pin.
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::ExplainResponse> Service::Explain(Call& call, const v1::PlanRequest& request) {
  ASSIGN_OR_RETURN(const BoundRequest query, Prepare(call, request));
  ASSIGN_OR_RETURN(const planner::Plan plan, MakePlan(call, query));
  v1::Sizes planned;
  RingCoverage ring;
  RETURN_IF_ERROR(plan.ForEachSplit([&](const planner::Split& split) {
    AddSizes(split, planned);
    ring.Add(split.token_ranges);
    return absl::OkStatus();
  }));
  const bool made_snapshots = call.release_snapshots != nullptr;
  call.ClearSnapshots();
  v1::ExplainResponse response;
  FillHeader(call, query, plan, *response.mutable_header());
  if (made_snapshots) response.mutable_header()->clear_pin();
  FillTotals(call, query, plan, planned, *response.mutable_totals());
  response.mutable_ring_coverage()->Assign(ring.shares().begin(), ring.shares().end());
  response.set_summary(Summarize(response));
  plan.WarmLater();
  return response;
}

absl::Status Service::PlanKeys(Call& call, const v1::PlanKeysRequest& request,
                               Sink<v1::PlanKeysResponse> sink) {
  const size_t batch_size = request.batch_size() == 0 ? 1024 : request.batch_size();
  if (batch_size > kMaxKeysPerBatch) {
    return Invalid("the batch size is past the limit of ", kMaxKeysPerBatch);
  }
  ASSIGN_OR_RETURN(const BoundRequest query, Prepare(call, request.plan()));
  ASSIGN_OR_RETURN(const planner::Plan plan, MakePlan(call, query));
  v1::PlanKeysResponse batch;
  size_t bytes = 0;
  const auto flush = [&] {
    RETURN_IF_ERROR(call.view.CheckFiles());
    RETURN_IF_ERROR(sink(batch));
    batch.Clear();
    bytes = 0;
    return absl::OkStatus();
  };
  const auto add = [&](cql::Token token, std::string_view key) {
    std::string literal;
    if (request.literals()) {
      ASSIGN_OR_RETURN(literal, KeyLiteral(query.table->schema(), key));
    }
    const size_t size = key.size() + literal.size() + 24;
    if (static_cast<size_t>(batch.keys_size()) == batch_size ||
        bytes + size > call.max_message_bytes - 2 * kMaxWarningBytes) {
      RETURN_IF_ERROR(flush());
    }
    bytes += size;
    batch.add_tokens(token);
    batch.add_keys(key);
    if (request.literals()) batch.add_literals(std::move(literal));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(plan.ForEachSplit([&](const planner::Split& split) {
    return planner::ForEachKey(call.view, *query.table, split, add);
  }));
  plan.WarmLater();
  call.ClearSnapshots();
  AddWarnings(call.warnings, kMaxWarningBytes, *batch.mutable_warnings());
  return batch.keys().empty() && batch.warnings().empty() ? absl::OkStatus() : flush();
}

}  // namespace saiplan::server
