#include "saiplan/client.h"

#include <utility>

#include "base/status.h"
#include "client/cpp/connection.h"
#include "proto/split_parts.h"

namespace saiplan {
namespace {

class RemoteClient final : public Client {
 public:
  explicit RemoteClient(std::unique_ptr<client::Connection> connection)
      : connection_(std::move(connection)) {}

  absl::StatusOr<v1::PlanTotals> Plan(const v1::PlanRequest& request,
                                      Visitor<v1::PlanHeader> on_header,
                                      Visitor<v1::Split> on_split) override {
    std::optional<v1::PlanTotals> totals;
    v1::Split split;
    RETURN_IF_ERROR(Each<v1::PlanResponse>(
        &client::PlannerStub::Plan, request, [&](v1::PlanResponse& response) {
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
    return One<v1::ExplainResponse>(&client::PlannerStub::Explain, request);
  }

  absl::Status PlanKeys(const v1::PlanKeysRequest& request,
                        Visitor<v1::PlanKeysResponse> visit) override {
    return Each(&client::PlannerStub::PlanKeys, request, visit);
  }

  absl::Status ListValues(const v1::ListValuesRequest& request,
                          Visitor<v1::ListValuesResponse> visit) override {
    return Each(&client::PlannerStub::ListValues, request, visit);
  }

  absl::StatusOr<v1::DescribeTableResponse> DescribeTable(
      const v1::DescribeTableRequest& request) override {
    return One<v1::DescribeTableResponse>(&client::PlannerStub::DescribeTable, request);
  }

  absl::StatusOr<v1::PinResponse> Pin(const v1::PinRequest& request) override {
    return One<v1::PinResponse>(&client::PlannerStub::Pin, request);
  }

  absl::Status Release(const v1::ReleaseRequest& request) override {
    return One<v1::ReleaseResponse>(&client::PlannerStub::Release, request).status();
  }

  absl::StatusOr<std::unique_ptr<RowSplits>> Scan(const v1::PlanRequest& request) override {
    return client::Scan(*connection_, request);
  }

  void Cancel() override { connection_->Cancel(); }

 private:
  template <typename Response>
  absl::StatusOr<Response> One(auto method, const google::protobuf::MessageLite& request) {
    Response response;
    RETURN_IF_ERROR(client::Stream(*connection_, method, request).ReadOnly(response));
    return response;
  }

  template <typename Response>
  absl::Status Each(auto method, const google::protobuf::MessageLite& request,
                    Visitor<Response> visit) {
    client::Stream stream(*connection_, method, request);
    Response response;
    while (true) {
      ASSIGN_OR_RETURN(const bool more, stream.Read(response));
      if (!more) return absl::OkStatus();
      RETURN_IF_ERROR(visit(response));
    }
  }

  const std::unique_ptr<client::Connection> connection_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Client>> Client::Connect(const ConnectOptions& options) {
  ASSIGN_OR_RETURN(auto connection, client::Connection::Open(options));
  return std::make_unique<RemoteClient>(std::move(connection));
}

}  // namespace saiplan
