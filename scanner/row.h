#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cql/filter.h"
#include "cql/schema.h"
#include "cql/token.h"
#include "cql/value.h"
#include "sstable_data/row_decoder.h"

namespace saiplan::scanner {

// One column of a reconciled row. A collection or UDT has its frozen form, and the
// timestamp of its latest cell. A counter is its total.
struct Slot {
  std::string_view value;
  sstable::Liveness liveness;
  bool is_live = false;  // Else the column is null.
};

// A reconciled row, with a slot for each column of the schema.
struct Row {
  // Calls use(is_live, value), whose value may be void and lasts only for the call. It gives no
  // optional, because copying one for each cell slows a scan.
  template <typename Use>
  auto Read(const cql::Operand& operand, Use use) const {
    if (operand.source == cql::Operand::Source::kColumn) [[likely]] {
      const Slot& slot = slots[operand.column];
      return use(slot.is_live, slot.value);
    }
    std::string scratch;
    const cql::Value value = Compute(operand, scratch);
    return use(value.has_value(), value.value_or(""));
  }

  bool Matches(const cql::Filter& filter) const;

  std::vector<Slot> slots;
  // By column, where asked for: of each live cell of a collection, or of each field of a user type.
  std::vector<std::optional<std::vector<sstable::Liveness>>> cell_times;
  cql::Token token = 0;
  int64_t now = 0;  // Seconds.

 private:
  bool AppendTime(const sstable::Liveness& liveness, bool is_ttl, std::string& out) const;
  cql::Value Compute(const cql::Operand& operand, std::string& scratch) const;
};

}  // namespace saiplan::scanner
