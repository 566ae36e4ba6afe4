// Arrow Flight, spoken directly over gRPC. Arrow's own server cannot send FAILED_PRECONDITION,
// DATA_LOSS or RESOURCE_EXHAUSTED, tell a handler its deadline, or reload a certificate.

#include <arrow/buffer.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "google/protobuf/io/coded_stream.h"
#include "proto/arrow_status.h"
#include "saiplan/wire/v1/flight.pb.h"
#include "server/limits.h"
#include "server/network/rpc_stream.h"
#include "server/parsing.h"
#include "server/requests.h"
#include "server/text.h"

namespace saiplan::server {
namespace {

using When = RpcStream::When;

absl::StatusOr<BoundRequest> PrepareCommand(Service& service, Call& call,
                                            const wire::v1::Descriptor& descriptor) {
  if (descriptor.type() != wire::v1::Descriptor::TYPE_COMMAND) {
    return Invalid("the descriptor must be a command: a PlanRequest in JSON");
  }
  v1::PlanRequest request;
  RETURN_IF_ERROR(ParseJson(descriptor.command(), request));
  return service.Prepare(call, request);
}

absl::StatusOr<std::shared_ptr<arrow::Schema>> SchemaOf(const BoundRequest& query) {
  ASSIGN_OR_RETURN(const scanner::ScanOptions options, ScanOptionsOf(query));
  return scanner::ArrowSchema(query.table->schema(), options);
}

// Stock clients cannot parse a PlanHeader, so they get its warnings as the schema's metadata.
absl::StatusOr<std::string> Serialize(std::shared_ptr<arrow::Schema> schema,
                                      const Warnings& warnings) {
  const auto as_json = [](std::string* out, const v1::Warning& warning) {
    absl::StrAppend(out, R"({"kind":)", JsonString(warning.kind()), R"(,"message":)",
                    JsonString(warning.message()), "}");
  };
  if (!warnings.empty()) {
    schema = schema->WithMetadata(arrow::key_value_metadata(
        {"saiplan.warnings"}, {absl::StrCat("[", absl::StrJoin(warnings, ",", as_json), "]")}));
  }
  ASSIGN_OR_RETURN(const auto bytes, FromArrow(arrow::ipc::SerializeSchema(*schema)));
  return bytes->ToString();
}

// A Data message whose body points into the batch's buffers, with no copy.
grpc::ByteBuffer Encode(const arrow::ipc::IpcPayload& payload, std::string app_metadata) {
  using google::protobuf::io::CodedOutputStream;
  using Owner = std::shared_ptr<arrow::Buffer>;
  wire::v1::Data data;
  data.set_header(std::string_view(*payload.metadata));
  data.set_app_metadata(std::move(app_metadata));
  std::string head = data.SerializeAsString();
  if (payload.type != arrow::ipc::MessageType::SCHEMA) {
    constexpr uint32_t kBodyTag = wire::v1::Data::kBodyFieldNumber << 3 | 2;
    uint8_t prefix[16];
    uint8_t* end = CodedOutputStream::WriteTagToArray(kBodyTag, prefix);
    head.append(prefix, CodedOutputStream::WriteVarint64ToArray(payload.body_length, end));
  }
  std::vector<grpc::Slice> slices = {grpc::Slice(head)};
  for (const Owner& buffer : payload.body_buffers) {
    if (buffer == nullptr || buffer->size() == 0) continue;
    slices.emplace_back(
        const_cast<uint8_t*>(buffer->data()), buffer->size(),
        [](void* owner) { delete static_cast<Owner*>(owner); }, new Owner(buffer));
    if (const size_t padding = -buffer->size() & 7; padding > 0) {
      slices.emplace_back("\0\0\0\0\0\0\0", padding, grpc::Slice::STATIC_SLICE);
    }
  }
  return {slices.data(), slices.size()};
}

// Checksums vouch for all that a scan reads, so it has no need to check its view's files.
absl::Status SendRows(RpcStream& stream, scanner::Scan& scan) {
  Call& call = stream.call();
  while (true) {
    ASSIGN_OR_RETURN(const scanner::Batch batch, scan.Next());
    if (batch.rows == nullptr) return absl::OkStatus();
    v1::BatchInfo info;
    info.mutable_last_key()->set_partition_key(batch.last_key.partition_key);
    const auto& clustering = batch.last_key.clustering;
    info.mutable_last_key()->mutable_clustering()->Assign(clustering.begin(), clustering.end());
    info.mutable_last_key()->set_null_clustering(batch.last_key.null_clustering);
    info.set_bytes_read(call.context.data_bytes_read);
    arrow::ipc::IpcPayload payload;
    RETURN_IF_ERROR(FromArrow(arrow::ipc::GetRecordBatchPayload(
        *batch.rows, arrow::ipc::IpcWriteOptions::Defaults(), &payload)));
    RETURN_IF_ERROR(stream.Send(Encode(payload, info.SerializeAsString()), When::kNow));
    call.rows += batch.rows->num_rows();
  }
}

}  // namespace

absl::Status GetSchema(Service& service, RpcStream& stream) {
  ASSIGN_OR_RETURN(const auto descriptor, stream.Parse<wire::v1::Descriptor>());
  ASSIGN_OR_RETURN(const BoundRequest query, PrepareCommand(service, stream.call(), descriptor));
  wire::v1::SchemaResult result;
  ASSIGN_OR_RETURN(const auto schema, SchemaOf(query));
  ASSIGN_OR_RETURN(*result.mutable_schema(), Serialize(schema, {}));
  return stream.Send(result, When::kLast);
}

absl::Status GetFlightInfo(Service& service, RpcStream& stream) {
  wire::v1::Info info;
  ASSIGN_OR_RETURN(*info.mutable_request(), stream.Parse<wire::v1::Descriptor>());
  ASSIGN_OR_RETURN(const BoundRequest query,
                   PrepareCommand(service, stream.call(), info.request()));
  ASSIGN_OR_RETURN(const auto schema, SchemaOf(query));
  info.set_total_records(-1);
  info.set_total_bytes(-1);
  info.set_ordered(true);
  stream.call().max_message_bytes = kMaxFlightInfoBytes;
  size_t bytes = 0;
  RETURN_IF_ERROR(
      SendPlan(stream.call(), query, false, [&](v1::PlanResponse& response) -> absl::Status {
        if (response.has_header()) {
          info.set_app_metadata(response.header().SerializeAsString());
          ASSIGN_OR_RETURN(*info.mutable_schema(), Serialize(schema, response.header().warnings()));
        }
        if (!response.has_split()) return absl::OkStatus();
        v1::Split& split = *response.mutable_split();
        bytes += split.ByteSizeLong();
        if (bytes > kMaxFlightInfoBytes) {
          return absl::OutOfRangeError(
              absl::StrCat("the handles take over ", HumanBytes(kMaxFlightInfoBytes),
                           ": ask for fewer splits, or stream them with Plan and handles_only"));
        }
        wire::v1::Endpoint& endpoint = *info.add_endpoints();
        endpoint.mutable_ticket()->mutable_ticket()->swap(*split.mutable_handle());
        endpoint.set_app_metadata(split.SerializeAsString());
        return absl::OkStatus();
      }));
  RETURN_IF_ERROR(stream.Send(info, When::kLast));
  stream.call().release_snapshots = nullptr;
  return absl::OkStatus();
}

absl::Status DoGet(Service& service, RpcStream& stream) {
  Call& call = stream.call();
  ASSIGN_OR_RETURN(const auto raw, stream.Parse<wire::v1::Ticket>());
  v1::ReadTicket ticket;
  if (absl::StripLeadingAsciiWhitespace(raw.ticket()).starts_with('{')) {
    RETURN_IF_ERROR(ParseJson(raw.ticket(), ticket));
  } else {
    ticket.set_handle(raw.ticket());
  }
  ASSIGN_OR_RETURN(BoundRequest query, service.PrepareHandle(call, ticket.handle()));
  if (ticket.has_read()) query.read = ticket.read();
  ASSIGN_OR_RETURN(scanner::ScanOptions options, ScanOptionsOf(query));
  if (ticket.has_resume_after()) {
    ASSIGN_OR_RETURN(options.resume_after,
                     ToPrimaryKey(ticket.resume_after(), query.table->schema()));
  }
  ASSIGN_OR_RETURN(const auto schema, scanner::ArrowSchema(query.table->schema(), options));
  ASSIGN_OR_RETURN(const planner::Plan plan, MakePlan(call, query));
  if (plan.split_count() > 1) {
    return absl::FailedPreconditionError("the replicas of the handle's slice have changed");
  }

  arrow::ipc::IpcPayload payload;
  RETURN_IF_ERROR(FromArrow(
      arrow::ipc::GetSchemaPayload(*schema, arrow::ipc::IpcWriteOptions::Defaults(),
                                   arrow::ipc::DictionaryFieldMapper(*schema), &payload)));
  RETURN_IF_ERROR(stream.Send(Encode(payload, ""), When::kNow));
  if (plan.split_count() == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(planner::Split split, plan.Resolve(0));
  plan.WarmLater();
  ASSIGN_OR_RETURN(const auto scan, scanner::Scan::Open(call.context, query.table, std::move(split),
                                                        std::move(options)));
  return SendRows(stream, *scan);
}

}  // namespace saiplan::server
