#pragma once

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cql/expression.h"
#include "cql/schema.h"
#include "planner/plan.h"
#include "saiplan/v1/flight.pb.h"
#include "saiplan/v1/planner.pb.h"
#include "scanner/arrow/scan.h"
#include "storage/sources/resolver.h"

// Checks the parts of requests and turns them into the libraries' own types.
namespace saiplan::server {

// Copies fields 1 to 9, which name the data, between any two kinds of request.
template <typename To, typename From>
To WithDataOf(const From& from) {
  To to;
  *to.mutable_sources() = from.sources();
  to.set_schema(from.schema());
  to.set_table(from.table());
  if constexpr (requires { to.set_pin(from.pin()); }) to.set_pin(from.pin());
  to.set_datacenter(from.datacenter());
  to.set_consistency(from.consistency());
  to.set_token_map(from.token_map());
  if (from.has_reference_time()) *to.mutable_reference_time() = from.reference_time();
  if (from.has_snapshot_ttl()) *to.mutable_snapshot_ttl() = from.snapshot_ttl();
  return to;
}

absl::Time ToTime(const google::protobuf::Timestamp& time);
void SetTime(absl::Time time, google::protobuf::Timestamp& out);

// All but the pin and the replicas.
absl::StatusOr<storage::SourceRequest> ToSourceRequest(const v1::PlanRequest& request);

// The filter's text and its tree, joined by AND.
absl::StatusOr<cql::Expression> ToExpression(const v1::PlanRequest& request);

absl::StatusOr<planner::PlanOptions> ToPlanOptions(const v1::PlanRequest& request);

// All but the filter and the reference time.
absl::StatusOr<scanner::ScanOptions> ToScanOptions(const v1::ReadOptions& read,
                                                   const cql::Schema& schema);

absl::StatusOr<scanner::PrimaryKey> ToPrimaryKey(const v1::PrimaryKey& key,
                                                 const cql::Schema& schema);

}  // namespace saiplan::server
