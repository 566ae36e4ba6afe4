#include "base/checkpoint.h"
#include "base/status.h"
#include "client/engine/local_client.h"
#include "saiplan/engine.h"
#include "storage/bucket/bucket.h"

namespace saiplan {
namespace {

class LocalReader final : public RowReader {
 public:
  explicit LocalReader(std::unique_ptr<scanner::Scan> scan) : scan_(std::move(scan)) {}

  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Next() override {
    ASSIGN_OR_RETURN(scanner::Batch batch, scan_->Next());
    return std::move(batch.rows);
  }

 private:
  const std::unique_ptr<scanner::Scan> scan_;
};

// One plan serves all splits, so none is planned again from its handle.
class LocalSplits final : public RowSplits {
 public:
  struct Parts {
    std::unique_ptr<server::Call> call;
    std::shared_ptr<const Table> table;
    planner::Plan plan;
    scanner::ScanOptions options;
    std::shared_ptr<arrow::Schema> schema;
    v1::PlanHeader header;
  };
  explicit LocalSplits(Parts parts) : parts_(std::move(parts)) {}

  std::shared_ptr<arrow::Schema> schema() const override { return parts_.schema; }
  const v1::PlanHeader& header() const override { return parts_.header; }
  size_t size() const override { return parts_.plan.split_count(); }

  absl::StatusOr<std::unique_ptr<RowReader>> Open(size_t index) const override {
    const Context& context = parts_.call->context;
    ASSIGN_OR_RETURN(planner::Split split, parts_.plan.Resolve(index));
    ASSIGN_OR_RETURN(auto scan,
                     scanner::Scan::Open(context, parts_.table, std::move(split), parts_.options));
    return std::make_unique<LocalReader>(std::move(scan));
  }

 private:
  const Parts parts_;
};

class FullClient final : public LocalClient {
 public:
  using LocalClient::LocalClient;

  absl::StatusOr<std::unique_ptr<RowSplits>> Scan(const v1::PlanRequest& request) override {
    std::unique_ptr<server::Call> call = NewCall();
    return Interruptibly(&call->context, [&]() -> absl::StatusOr<std::unique_ptr<RowSplits>> {
      ASSIGN_OR_RETURN(const server::BoundRequest query, service().Prepare(*call, request));
      ASSIGN_OR_RETURN(scanner::ScanOptions options, server::ScanOptionsOf(query));
      ASSIGN_OR_RETURN(auto schema, scanner::ArrowSchema(query.table->schema(), options));
      ASSIGN_OR_RETURN(planner::Plan plan, server::MakePlan(*call, query));
      v1::PlanHeader header;
      server::FillHeader(*call, query, plan, header);
      return std::make_unique<LocalSplits>(
          LocalSplits::Parts{std::move(call), query.table, std::move(plan), std::move(options),
                             std::move(schema), std::move(header)});
    });
  }
};

}  // namespace

std::unique_ptr<LocalClient> OpenFullClient(const server::Config& config, absl::Duration timeout) {
  return std::make_unique<FullClient>(config, timeout, storage::BucketStore);
}

absl::StatusOr<std::unique_ptr<Client>> OpenEngine(const EngineOptions& options) {
  std::map<std::string_view, server::Setting::List> settings;
  if (options.threads > 0) settings["threads"] = {absl::StrCat(options.threads)};
  if (options.memory_bytes > 0) settings["memory"] = {absl::StrCat(options.memory_bytes)};
  if (!options.cache_dir.empty()) settings["cache_dir"] = {options.cache_dir};
  ASSIGN_OR_RETURN(const server::Config config,
                   server::LoadConfig("", settings, /*for_server=*/false));
  return OpenFullClient(config, options.timeout);
}

}  // namespace saiplan
