#include "saiplan/client.h"

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/message.h>
#include <arrow/ipc/reader.h>
#include <arrow/type.h>

#include <utility>

#include "base/status.h"
#include "client/cpp/connection.h"
#include "google/protobuf/json/json.h"
#include "proto/arrow_status.h"
#include "proto/split_parts.h"
#include "saiplan/wire/v1/flight.pb.h"

namespace saiplan {
namespace {

using client::Connection;
using client::FlightStub;
using client::PlannerStub;
using client::Stream;

// Reads one split through Arrow Flight.
class FlightReader final : public RowReader {
 public:
  FlightReader(Connection& connection, const wire::v1::Ticket& ticket,
               std::shared_ptr<arrow::Schema> schema)
      : stream_(connection, &FlightStub::DoGet, ticket), schema_(std::move(schema)) {}

  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Next() override {
    if (!failure_.ok()) return failure_;
    auto batch = Read();
    failure_ = batch.status();
    return batch;
  }

 private:
  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Read() {
    while (true) {
      wire::v1::Data data;
      ASSIGN_OR_RETURN(const bool more, stream_.Read(data));
      if (!more) return nullptr;
      ASSIGN_OR_RETURN(const auto message,
                       FromArrow(arrow::ipc::Message::Open(
                           arrow::Buffer::FromString(std::move(*data.mutable_header())),
                           arrow::Buffer::FromString(std::move(*data.mutable_body())))));
      if (message->type() == arrow::ipc::MessageType::SCHEMA) continue;
      const arrow::ipc::DictionaryMemo no_dictionaries;
      return FromArrow(arrow::ipc::ReadRecordBatch(*message, schema_, &no_dictionaries,
                                                   arrow::ipc::IpcReadOptions::Defaults()));
    }
  }

  Stream stream_;
  const std::shared_ptr<arrow::Schema> schema_;
  absl::Status failure_;
};

class FlightSplits final : public RowSplits {
 public:
  explicit FlightSplits(Connection& connection) : connection_(connection) {}

  absl::Status Plan(const v1::PlanRequest& request) {
    wire::v1::Descriptor descriptor;
    descriptor.set_type(wire::v1::Descriptor::TYPE_COMMAND);
    RETURN_IF_ERROR(
        google::protobuf::json::MessageToJsonString(request, descriptor.mutable_command()));
    RETURN_IF_ERROR(Stream(connection_, &FlightStub::GetFlightInfo, descriptor).ReadOnly(info_));
    arrow::io::BufferReader bytes(arrow::Buffer::FromString(info_.schema()));
    arrow::ipc::DictionaryMemo dictionaries;
    ASSIGN_OR_RETURN(const auto schema, FromArrow(arrow::ipc::ReadSchema(&bytes, &dictionaries)));
    schema_ = schema->RemoveMetadata();
    if (header_.ParseFromString(info_.app_metadata())) return absl::OkStatus();
    return Damaged("the server sent no plan header");
  }

  std::shared_ptr<arrow::Schema> schema() const override { return schema_; }
  const v1::PlanHeader& header() const override { return header_; }
  size_t size() const override { return info_.endpoints_size(); }

  absl::StatusOr<std::unique_ptr<RowReader>> Open(size_t split) const override {
    if (split >= size()) return absl::OutOfRangeError("no such split");
    return std::make_unique<FlightReader>(
        connection_, info_.endpoints(static_cast<int>(split)).ticket(), schema_);
  }

 private:
  Connection& connection_;
  wire::v1::Info info_;
  std::shared_ptr<arrow::Schema> schema_;
  v1::PlanHeader header_;
};

class RemoteClient final : public Client {
 public:
  absl::Status Open(const ConnectOptions& options) { return connection_.Open(options); }

  absl::StatusOr<v1::PlanTotals> Plan(const v1::PlanRequest& request,
                                      Visitor<v1::PlanHeader> on_header,
                                      Visitor<v1::Split> on_split) override {
    std::optional<v1::PlanTotals> totals;
    v1::Split split;
    RETURN_IF_ERROR(
        Each<v1::PlanResponse>(&PlannerStub::Plan, request, [&](v1::PlanResponse& response) {
          if (response.has_header()) return on_header(*response.mutable_header());
          if (response.has_totals()) totals = std::move(*response.mutable_totals());
          if (!response.has_split()) return absl::OkStatus();
          if (split.continued()) {
            wire::JoinPart(*response.mutable_split(), split);
          } else {
            split.Swap(response.mutable_split());
          }
          return split.continued() ? absl::OkStatus() : on_split(split);
        }));
    if (!totals || split.continued())
      return absl::InternalError("the plan ended before its totals");
    return *std::move(totals);
  }

  absl::StatusOr<v1::ExplainResponse> Explain(const v1::PlanRequest& request) override {
    return One<v1::ExplainResponse>(&PlannerStub::Explain, request);
  }

  absl::Status PlanKeys(const v1::PlanKeysRequest& request,
                        Visitor<v1::PlanKeysResponse> visit) override {
    return Each(&PlannerStub::PlanKeys, request, visit);
  }

  absl::Status ListValues(const v1::ListValuesRequest& request,
                          Visitor<v1::ListValuesResponse> visit) override {
    return Each(&PlannerStub::ListValues, request, visit);
  }

  absl::StatusOr<v1::DescribeTableResponse> DescribeTable(
      const v1::DescribeTableRequest& request) override {
    return One<v1::DescribeTableResponse>(&PlannerStub::DescribeTable, request);
  }

  absl::Status ListTables(const v1::ListTablesRequest& request,
                          Visitor<v1::ListTablesResponse> visit) override {
    return Each(&PlannerStub::ListTables, request, visit);
  }

  absl::StatusOr<v1::PinResponse> Pin(const v1::PinRequest& request) override {
    return One<v1::PinResponse>(&PlannerStub::Pin, request);
  }

  absl::Status Release(const v1::ReleaseRequest& request) override {
    return One<v1::ReleaseResponse>(&PlannerStub::Release, request).status();
  }

  absl::StatusOr<std::unique_ptr<RowSplits>> Scan(const v1::PlanRequest& request) override {
    auto splits = std::make_unique<FlightSplits>(connection_);
    RETURN_IF_ERROR(splits->Plan(request));
    return splits;
  }

  void Cancel() override { connection_.Cancel(); }

 private:
  template <typename Response>
  absl::StatusOr<Response> One(auto method, const google::protobuf::MessageLite& request) {
    Response response;
    RETURN_IF_ERROR(Stream(connection_, method, request).ReadOnly(response));
    return response;
  }

  template <typename Response>
  absl::Status Each(auto method, const google::protobuf::MessageLite& request,
                    Visitor<Response> visit) {
    Stream stream(connection_, method, request);
    Response response;
    while (true) {
      ASSIGN_OR_RETURN(const bool more, stream.Read(response));
      if (!more) return absl::OkStatus();
      RETURN_IF_ERROR(visit(response));
    }
  }

  Connection connection_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Client>> Client::Connect(const ConnectOptions& options) {
  auto remote = std::make_unique<RemoteClient>();
  RETURN_IF_ERROR(remote->Open(options));
  return remote;
}

}  // namespace saiplan
