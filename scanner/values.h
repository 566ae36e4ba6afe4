#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cql/type.h"
#include "scanner/tally.h"
#include "table/table.h"
#include "table/view.h"

namespace saiplan::scanner {

struct ValueList {
  cql::TypePtr type;  // For a collection that is not frozen, of what its index holds.
  Tally values;
  bool exact = false;             // Else counts are upper bounds, and a value may be gone.
  uint64_t sstables_scanned = 0;  // Those whose terms could not answer.
};

// The distinct values of an indexed column. With `exact`, rows are reconciled.
absl::StatusOr<ValueList> ListValues(const View& view, const std::shared_ptr<const Table>& table,
                                     std::string_view column, absl::Time reference_time,
                                     bool exact);

}  // namespace saiplan::scanner
