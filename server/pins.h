#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "saiplan/v1/planner.pb.h"
#include "saiplan/wire/v1/envelope.pb.h"
#include "storage/request/resolved.h"

// Pins of many tables.
namespace saiplan::server {

// Adds a table to `many`, and tells of it in `response`.
void AddTable(const std::string& keyspace, const std::string& table,
              const absl::StatusOr<storage::Resolved>& resolved, wire::v1::Pin& many,
              v1::PinResponse& response);

// The pin of the one table that `name` picks. Its reference time is by the clock if the files' own
// time should count first.
absl::StatusOr<wire::v1::Pin> PickTable(const wire::v1::Pin& many, std::string_view name);

}  // namespace saiplan::server
