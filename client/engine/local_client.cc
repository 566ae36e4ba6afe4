#include "client/engine/local_client.h"

#include "base/status.h"

namespace saiplan {

std::unique_ptr<server::Call> LocalClient::NewCall() {
  auto call = std::make_unique<server::Call>(service_.tables(), &grant_);
  call->context.deadline = call->start + timeout_;
  call->context.is_cancelled = [this] { return cancelled_.load(); };
  return call;
}

absl::StatusOr<v1::PlanTotals> LocalClient::Plan(const v1::PlanRequest& request,
                                                 Visitor<v1::PlanHeader> on_header,
                                                 Visitor<v1::Split> on_split) {
  v1::PlanTotals totals;
  const auto sink = [&](v1::PlanResponse& response) {
    if (response.has_header()) return on_header(*response.mutable_header());
    if (response.split().continued()) {
      return absl::OutOfRangeError("a split has over 2 GiB of ranges: ask for more splits");
    }
    if (response.has_split()) return on_split(*response.mutable_split());
    totals = std::move(*response.mutable_totals());
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(Run([&](server::Call& call) { return service_.Plan(call, request, sink); }));
  return totals;
}

absl::Status LocalClient::Release(const v1::ReleaseRequest& request) {
  server::Call call(service_.tables(), &grant_);
  call.context.deadline = call.start + absl::Seconds(30);
  return service_.Release(call, request).status();
}

}  // namespace saiplan
