#include "scanner/row.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/checkpoint.h"
#include "cql/text.h"

namespace saiplan::scanner {

cql::Value Row::Compute(const cql::Operand& operand, std::string& scratch) const {
  using enum cql::Operand::Source;
  if (operand.source == kToken) return scratch = BigBytes(token);
  const Slot& slot = slots[operand.column];
  if (!slot.is_live) return std::nullopt;
  if (operand.source == kLower) {
    cql::LowerCase(slot.value, scratch);
    return scratch;
  }
  if (operand.source == kWritetime) return scratch = BigBytes(slot.liveness.timestamp);
  if (slot.liveness.ttl == 0) return std::nullopt;
  // Only a reference time long before the write leaves more than an int holds.
  const int64_t left = std::min<int64_t>(slot.liveness.expiry - now, INT32_MAX);
  return scratch = BigBytes(static_cast<int32_t>(left));
}

bool Row::Matches(const cql::Filter& filter) const {
  using enum cql::Filter::Op;
  if (filter.op == kLeaf) {
    const cql::Operand& operand = filter.predicate.operand;
    return Read(operand, [&](bool is_live, std::string_view value) {
      Checkpoint(StepsFor(value.size()));
      const bool is_null = !is_live || cql::IsVoid(*operand.type, value);
      return filter.predicate.Matches(is_null ? std::nullopt : cql::Value(value));
    });
  }
  const bool needs_all = filter.op == kAnd || filter.op == kTrue;
  for (const cql::Filter& child : filter.children) {
    if (Matches(child) != needs_all) return !needs_all;
  }
  return needs_all;
}

}  // namespace saiplan::scanner
