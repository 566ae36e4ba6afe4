#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "base/context.h"
#include "planner/plan.h"
#include "saiplan/v1/flight.pb.h"
#include "saiplan/v1/planner.pb.h"
#include "scanner/arrow/scan.h"
#include "server/config.h"
#include "server/responses.h"
#include "storage/cache/cache.h"
#include "storage/sources/resolver.h"
#include "table/open_tables.h"

namespace saiplan::server {

// One request: who asks, for how long, and what came of it.
struct Call {
  explicit Call(OpenTables& tables, const storage::Grant* own = nullptr)
      : view(tables, context), grant(own) {}

  Context context;
  const View view;
  const storage::Grant* grant;
  size_t max_message_bytes = std::numeric_limits<int32_t>::max();
  const absl::Time start = absl::Now();

  // For metrics and logs, and so free of users' values.
  std::string table;
  uint64_t planned_bytes = 0;
  uint64_t skipped_bytes = 0;
  uint64_t rows = 0;
  std::map<std::string, uint64_t> fallbacks;

  std::vector<Warning> warnings;

  // Set while snapshots that were made for this request are its own to clear. An answer that gives
  // the pin hands them over to the caller.
  std::function<absl::Status()> release_snapshots;

  // Clears those now, and adds a warning if any stays.
  void ClearSnapshots();
  ~Call() { ClearSnapshots(); }
};

struct PinnedTable {
  std::shared_ptr<const Table> table;
  std::vector<std::string> sources;
  std::string pin;
  absl::Time reference_time;
};

// A request with its table open and its filter bound.
struct BoundRequest : PinnedTable {
  cql::Expression expression;
  cql::Filter filter;
  planner::PlanOptions options;
  v1::ReadOptions read;
  std::string request_envelope;  // The part that its splits' handles share.
};

// The API of proto/, free of any transport. Thread-safe.
class Service {
 public:
  // `open_bucket` is null in a program that reads no buckets.
  Service(const Config& config, bool long_lived, storage::OpenBucketStore* open_bucket = nullptr);

  absl::Status Plan(Call& call, const v1::PlanRequest& request, Sink<v1::PlanResponse> sink);
  absl::StatusOr<v1::ExplainResponse> Explain(Call& call, const v1::PlanRequest& request);
  absl::Status PlanKeys(Call& call, const v1::PlanKeysRequest& request,
                        Sink<v1::PlanKeysResponse> sink);
  absl::Status ListValues(Call& call, const v1::ListValuesRequest& request,
                          Sink<v1::ListValuesResponse> sink);
  absl::StatusOr<v1::DescribeTableResponse> DescribeTable(Call& call,
                                                          const v1::DescribeTableRequest& request);
  absl::Status ListTables(Call& call, const v1::ListTablesRequest& request,
                          Sink<v1::ListTablesResponse> sink);
  absl::StatusOr<v1::PinResponse> Pin(Call& call, const v1::PinRequest& request);
  absl::StatusOr<v1::ReleaseResponse> Release(Call& call, const v1::ReleaseRequest& request);

  // Reads only the fields that name the data, and the slice.
  absl::StatusOr<PinnedTable> Open(Call& call, const v1::PlanRequest& request,
                                   std::optional<std::vector<std::string>> replicas = std::nullopt);
  absl::StatusOr<BoundRequest> Prepare(Call& call, const v1::PlanRequest& request);
  // FAILED_PRECONDITION unless the files are those that the handle was planned on.
  absl::StatusOr<BoundRequest> PrepareHandle(Call& call, std::string_view handle);

  storage::Cache& cache() { return *cache_; }
  OpenTables& tables() { return tables_; }

 private:
  static constexpr absl::Duration kClearingTime = absl::Seconds(5);

  absl::StatusOr<v1::PinResponse> PinMany(Call& call, const v1::PinRequest& request);
  absl::Status ReleaseEach(const Context& context, std::span<const std::string_view> pins,
                           const storage::Grant& grant);
  absl::StatusOr<BoundRequest> Bind(Call& call, const v1::PlanRequest& request,
                                    std::optional<std::vector<std::string>> replicas);

  const std::unique_ptr<storage::Cache> cache_;
  const std::unique_ptr<storage::Resolver> resolver_;
  OpenTables tables_;
};

absl::StatusOr<planner::Plan> MakePlan(Call& call, const BoundRequest& query);

void FillHeader(const Call& call, const BoundRequest& query, const planner::Plan& plan,
                v1::PlanHeader& header);

// The stream of Planner.Plan.
absl::Status SendPlan(Call& call, const BoundRequest& query, bool with_ranges,
                      Sink<v1::PlanResponse> sink);

absl::StatusOr<scanner::ScanOptions> ScanOptionsOf(const BoundRequest& query);

}  // namespace saiplan::server
