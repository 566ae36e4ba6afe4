#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/message.h>
#include <arrow/ipc/reader.h>
#include <arrow/type.h>

#include "base/status.h"
#include "client/cpp/connection.h"
#include "google/protobuf/json/json.h"
#include "proto/arrow_status.h"
#include "saiplan/wire/v1/flight.pb.h"

namespace saiplan::client {
namespace {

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
  FlightSplits(Connection& connection, wire::v1::Info info, std::shared_ptr<arrow::Schema> schema,
               v1::PlanHeader header)
      : connection_(connection),
        info_(std::move(info)),
        schema_(std::move(schema)),
        header_(std::move(header)) {}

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
  const wire::v1::Info info_;
  const std::shared_ptr<arrow::Schema> schema_;
  const v1::PlanHeader header_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RowSplits>> Scan(Connection& connection,
                                                const v1::PlanRequest& request) {
  wire::v1::Descriptor descriptor;
  descriptor.set_type(wire::v1::Descriptor::TYPE_COMMAND);
  RETURN_IF_ERROR(
      google::protobuf::json::MessageToJsonString(request, descriptor.mutable_command()));
  wire::v1::Info info;
  RETURN_IF_ERROR(Stream(connection, &FlightStub::GetFlightInfo, descriptor).ReadOnly(info));
  arrow::io::BufferReader bytes(arrow::Buffer::FromString(info.schema()));
  arrow::ipc::DictionaryMemo dictionaries;
  ASSIGN_OR_RETURN(auto schema, FromArrow(arrow::ipc::ReadSchema(&bytes, &dictionaries)));
  v1::PlanHeader header;
  if (!header.ParseFromString(info.app_metadata()))
    return Damaged("the server sent no plan header");
  return std::make_unique<FlightSplits>(connection, std::move(info), schema->RemoveMetadata(),
                                        std::move(header));
}

}  // namespace saiplan::client
