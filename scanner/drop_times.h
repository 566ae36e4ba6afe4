#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "storage/request/snapshot.h"
#include "table/table.h"
#include "table/view.h"

namespace saiplan::scanner {

// Table::Open, with the drop times that the snapshot's system_schema.dropped_columns holds.
absl::StatusOr<std::shared_ptr<const Table>> OpenWithDropTimes(const View& view,
                                                               storage::Snapshot snapshot);

}  // namespace saiplan::scanner
