#include <arrow/type.h>

#include "base/status.h"
#include "client/cli/full/reading.h"
#include "client/cli/signals.h"
#include "server/requests.h"

namespace saiplan::cli {
namespace {

absl::Status ScanPinned(const Job& job, Client& client, const std::string& pin, RowOutput& output) {
  ASSIGN_OR_RETURN(const std::unique_ptr<RowSplits> splits, client.Scan(ReadRequest(job, pin)));
  WarnOf(splits->header());
  for (const std::string& name : splits->schema()->field_names()) {
    if (splits->schema()->GetAllFieldIndices(name).size() > 1) {
      return Invalid("--columns names ", name, " twice");
    }
  }
  return output.Write(*splits);
}

}  // namespace

absl::Status Scan(const Job& job, Client& client) {
  const Interrupts interrupts([&client] { client.Cancel(); });
  // A mistake in the filter should not cost a snapshot on every node.
  RETURN_IF_ERROR(server::ToExpression(job.request).status());
  ASSIGN_OR_RETURN(RowOutput output, RowOutput::Open(job));
  ASSIGN_OR_RETURN(const v1::PinResponse pinned,
                   client.Pin(server::WithDataOf<v1::PinRequest>(job.request)));
  const absl::Status status = ScanPinned(job, client, pinned.pin(), output);
  Release(client, pinned.pin());
  return status;
}

}  // namespace saiplan::cli
