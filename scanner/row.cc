#include "scanner/row.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/checkpoint.h"
#include "cql/text.h"

namespace saiplan::scanner {

cql::Value Row::Compute(const cql::Operand& operand, std::string& scratch) const {
  using enum cql::Operand::Source;
  if (operand.source == kToken) {
    AppendBig(token, scratch);
    return scratch;
  }
  const Slot& slot = slots[operand.column];
  if (!slot.is_live || (operand.source == kTtl && slot.liveness.ttl == 0)) return std::nullopt;
  if (operand.source == kLower) cql::LowerCase(slot.value, scratch);
  if (operand.source == kWritetime) AppendBig(slot.liveness.timestamp, scratch);
  if (operand.source == kTtl) {
    // Only a reference time long before the write leaves more than an int holds.
    AppendBig<int32_t>(std::min<int64_t>(slot.liveness.expiry - now, INT32_MAX), scratch);
  }
  return scratch;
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
