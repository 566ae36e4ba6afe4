// LocalClient::Scan. One plan serves all splits, so none is planned again from its handle.

#include "base/checkpoint.h"
#include "base/status.h"
#include "client/cli/local_client.h"

namespace saiplan::cli {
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

class LocalSplits final : public RowSplits {
 public:
  struct Parts {
    std::unique_ptr<server::Call> call;
    std::shared_ptr<const planner::Table> table;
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
    ASSIGN_OR_RETURN(planner::Split split,
                     Interruptibly(&context, [&] { return parts_.plan.Resolve(context, index); }));
    ASSIGN_OR_RETURN(auto scan,
                     scanner::Scan::Open(context, parts_.table, std::move(split), parts_.options));
    return std::make_unique<LocalReader>(std::move(scan));
  }

 private:
  const Parts parts_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RowSplits>> LocalClient::Scan(const v1::PlanRequest& request) {
  std::unique_ptr<server::Call> call = NewCall();
  return Interruptibly(&call->context, [&]() -> absl::StatusOr<std::unique_ptr<RowSplits>> {
    ASSIGN_OR_RETURN(const server::Query query, service_.Prepare(*call, request));
    ASSIGN_OR_RETURN(scanner::ScanOptions options, server::ScanOptionsOf(query));
    ASSIGN_OR_RETURN(auto schema, scanner::ArrowSchema(query.table->schema(), options));
    ASSIGN_OR_RETURN(planner::Plan plan, server::MakePlan(*call, query));
    v1::PlanHeader header;
    server::FillHeader(*call, query, plan, header);
    return std::make_unique<LocalSplits>(LocalSplits::Parts{std::move(call), query.table,
                                                            std::move(plan), std::move(options),
                                                            std::move(schema), std::move(header)});
  });
}

}  // namespace saiplan::cli
