#include "base/status.h"
#include "cql/format.h"
#include "scanner/values.h"
#include "server/limits.h"
#include "server/requests.h"
#include "server/service.h"
#include "server/text.h"

namespace saiplan::server {

absl::Status Service::ListValues(Call& call, const v1::ListValuesRequest& request,
                                 Sink<v1::ListValuesResponse> sink) {
  ASSIGN_OR_RETURN(const PinnedTable open, Open(call, WithDataOf<v1::PlanRequest>(request)));
  ASSIGN_OR_RETURN(const scanner::ValueList list,
                   scanner::ListValues(call.view, open.table, request.column(), open.reference_time,
                                       request.exact()));
  v1::ListValuesResponse message;
  message.set_type(Clip(list.type->ToString()));
  message.set_exact(list.exact);
  message.set_may_have_nulls(list.values.has_nulls);
  message.set_sstables_scanned(list.sstables_scanned);
  const size_t room = call.max_message_bytes - message.ByteSizeLong();
  // In-process streams have no limit, but need not hold the whole list twice.
  const size_t target = std::min<size_t>(room, 1 << 20);
  size_t bytes = 0;
  RETURN_IF_ERROR(list.values.ForEach([&](std::string_view value, uint64_t rows) {
    std::string literal;
    std::string json;
    RETURN_IF_ERROR(cql::AppendLiteral(*list.type, value, literal));
    RETURN_IF_ERROR(cql::AppendJson(*list.type, value, json));
    const size_t size = literal.size() + json.size() + 32;
    if (size > room) {
      return absl::OutOfRangeError(absl::StrCat(
          "a value of ", request.column(), " takes ", HumanBytes(size),
          " as text, which no message holds; list it with `saiplan values` without --server"));
    }
    if (bytes > 0 && bytes + size > target) {
      RETURN_IF_ERROR(call.context.Check());
      RETURN_IF_ERROR(sink(message));
      message.clear_values();
      bytes = 0;
    }
    bytes += size;
    auto& out = *message.add_values();
    out.set_literal(Clip(literal, room));
    out.set_json(Clip(json, room));
    out.set_rows(rows);
    return absl::OkStatus();
  }));
  call.ClearSnapshots();
  if (!call.warnings.empty() && bytes + 2 * kMaxWarningBytes > room) {
    RETURN_IF_ERROR(sink(message));
    message.clear_values();
  }
  AddWarnings(call.warnings, kMaxWarningBytes, *message.mutable_warnings());
  return sink(message);
}

}  // namespace saiplan::server
