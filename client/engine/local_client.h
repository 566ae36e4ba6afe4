#pragma once

#include <atomic>
#include <memory>
#include <type_traits>

#include "base/checkpoint.h"
#include "saiplan/client.h"
#include "server/service.h"

namespace saiplan {

// The server's own service, in this process, free to read whatever the user may. It uses no Arrow,
// so it reads neither buckets nor rows.
class LocalClient : public Client {
 public:
  LocalClient(const server::Config& config, absl::Duration timeout,
              storage::OpenBucketStore* open_bucket = nullptr)
      : service_(config, /*long_lived=*/false, open_bucket), timeout_(timeout) {}

  server::Service& service() { return service_; }
  std::unique_ptr<server::Call> NewCall();

  // Does `work` for a new call, until the timeout or Cancel().
  template <typename Work>
  std::invoke_result_t<Work, server::Call&> Run(Work work) {
    const std::unique_ptr<server::Call> call = NewCall();
    return Interruptibly(&call->context, [&] { return work(*call); });
  }

  absl::StatusOr<v1::PlanTotals> Plan(const v1::PlanRequest& request,
                                      Visitor<v1::PlanHeader> on_header,
                                      Visitor<v1::Split> on_split) override;
  absl::StatusOr<v1::ExplainResponse> Explain(const v1::PlanRequest& request) override {
    return Run([&](server::Call& call) { return service_.Explain(call, request); });
  }
  absl::Status PlanKeys(const v1::PlanKeysRequest& request,
                        Visitor<v1::PlanKeysResponse> visit) override {
    return Run([&](server::Call& call) { return service_.PlanKeys(call, request, visit); });
  }
  absl::Status ListValues(const v1::ListValuesRequest& request,
                          Visitor<v1::ListValuesResponse> visit) override {
    return Run([&](server::Call& call) { return service_.ListValues(call, request, visit); });
  }
  absl::StatusOr<v1::DescribeTableResponse> DescribeTable(
      const v1::DescribeTableRequest& request) override {
    return Run([&](server::Call& call) { return service_.DescribeTable(call, request); });
  }
  absl::Status ListTables(const v1::ListTablesRequest& request,
                          Visitor<v1::ListTablesResponse> visit) override {
    return Run([&](server::Call& call) { return service_.ListTables(call, request, visit); });
  }
  absl::StatusOr<v1::PinResponse> Pin(const v1::PinRequest& request) override {
    return Run([&](server::Call& call) { return service_.Pin(call, request); });
  }
  absl::Status Release(const v1::ReleaseRequest& request) override;
  absl::StatusOr<std::unique_ptr<RowSplits>> Scan(const v1::PlanRequest&) override {
    return absl::UnimplementedError("this program reads no rows");
  }
  void Cancel() override { cancelled_ = true; }

 private:
  server::Service service_;
  const absl::Duration timeout_;
  const storage::Grant grant_{.everything = true};
  std::atomic<bool> cancelled_ = false;
};

// One that reads both. It is in the library saiplan_engine.
std::unique_ptr<LocalClient> OpenFullClient(const server::Config& config, absl::Duration timeout);

}  // namespace saiplan
