#include "scanner/row.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/checkpoint.h"
#include "cql/text.h"

namespace saiplan::scanner {

// False, with nothing appended, if there is no such time.
bool Row::AppendTime(const sstable::Liveness& liveness, bool is_ttl, std::string& out) const {
  if (is_ttl ? liveness.ttl == 0 : liveness.timestamp == sstable::kNoTimestamp) return false;
  // Only a reference time long before the write leaves more than an int holds.
  is_ttl ? AppendBig<int32_t>(std::min<int64_t>(liveness.expiry - now, INT32_MAX), out)
         : AppendBig(liveness.timestamp, out);
  return true;
}

cql::Value Row::Compute(const cql::Operand& operand, std::string& scratch) const {
  using enum cql::Operand::Source;
  if (operand.source == kToken) {
    AppendBig(token, scratch);
    return scratch;
  }
  const Slot& slot = slots[operand.column];
  if (!slot.is_live) return std::nullopt;
  if (operand.source == kPart) return operand.FindPart(slot.value);
  if (operand.source == kLower) {
    cql::LowerCase(slot.value, scratch);
  } else if (operand.source == kWritetime || operand.source == kTtl) {
    if (!AppendTime(slot.liveness, operand.source == kTtl, scratch)) return std::nullopt;
  } else if (const auto& times = cell_times[operand.column]) {
    AppendBig(static_cast<int32_t>(times->size()), scratch);
    for (const sstable::Liveness& liveness : *times) {
      std::string time;
      const bool is_null = !AppendTime(liveness, operand.source == kTtls, time);
      AppendBig(is_null ? -1 : static_cast<int32_t>(time.size()), scratch);
      scratch += time;
    }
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
