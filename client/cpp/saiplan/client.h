#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "saiplan/v1/planner.pb.h"

namespace arrow {
class RecordBatch;
class Schema;
}  // namespace arrow

namespace saiplan {

struct ConnectOptions {
  std::string address;  // HOST:PORT
  bool tls = false;     // Implied by any of the files.
  std::string ca_file;  // Empty: the system's roots.
  std::string cert_file;
  std::string key_file;
  std::string token;                                  // Sent only over TLS or to loopback.
  absl::Duration timeout = absl::InfiniteDuration();  // For each call.
};

// The rows of one split, in token, key and clustering order.
class RowReader {
 public:
  virtual ~RowReader() = default;

  // Null at the end, and only if every row was read. After a failure, every later call fails too.
  virtual absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Next() = 0;
};

// A plan's splits in token order, ready to be read side by side. Thread-safe.
class RowSplits {
 public:
  virtual ~RowSplits() = default;

  virtual std::shared_ptr<arrow::Schema> schema() const = 0;
  // The plan's warnings are in it.
  virtual const v1::PlanHeader& header() const = 0;
  virtual size_t size() const = 0;
  virtual absl::StatusOr<std::unique_ptr<RowReader>> Open(size_t split) const = 0;
};

// The API of saiplan/v1/planner.proto. Thread-safe, and must outlive all that it returns.
class Client {
 public:
  // Runs on the calling thread, and may move from the message. A failure ends the call.
  template <typename Message>
  using Visitor = absl::FunctionRef<absl::Status(Message&)>;

  // The connection is made by the first call, and again after it breaks.
  static absl::StatusOr<std::unique_ptr<Client>> Connect(const ConnectOptions& options);
  virtual ~Client() = default;

  // Visits the header, and then each whole split, with one entry per SSTable.
  virtual absl::StatusOr<v1::PlanTotals> Plan(const v1::PlanRequest& request,
                                              Visitor<v1::PlanHeader> on_header,
                                              Visitor<v1::Split> on_split) = 0;
  virtual absl::StatusOr<v1::ExplainResponse> Explain(const v1::PlanRequest& request) = 0;
  virtual absl::Status PlanKeys(const v1::PlanKeysRequest& request,
                                Visitor<v1::PlanKeysResponse> visit) = 0;
  virtual absl::Status ListValues(const v1::ListValuesRequest& request,
                                  Visitor<v1::ListValuesResponse> visit) = 0;
  virtual absl::StatusOr<v1::DescribeTableResponse> DescribeTable(
      const v1::DescribeTableRequest& request) = 0;
  virtual absl::Status ListTables(const v1::ListTablesRequest& request,
                                  Visitor<v1::ListTablesResponse> visit) = 0;
  virtual absl::StatusOr<v1::PinResponse> Pin(const v1::PinRequest& request) = 0;
  virtual absl::Status Release(const v1::ReleaseRequest& request) = 0;

  virtual absl::StatusOr<std::unique_ptr<RowSplits>> Scan(const v1::PlanRequest& request) = 0;

  // Fails running and later calls with CANCELLED, except Release, which is for cleaning up.
  virtual void Cancel() = 0;
};

}  // namespace saiplan
