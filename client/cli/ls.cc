#include <algorithm>

#include "base/status.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/request.h"
#include "server/requests.h"
#include "server/text.h"
#include "storage/request/table_name.h"

namespace saiplan::cli {
namespace {

void AddRows(const v1::ListTablesResponse::Table& table, TextTable& rows) {
  const std::string name = storage::TableName{table.keyspace(), table.table()}.Spelling();
  if (table.snapshots().empty()) rows.Add({name});
  for (const v1::ListTablesResponse::Snapshot& snapshot : table.snapshots()) {
    const absl::Time second = absl::FromUnixSeconds(snapshot.time().seconds());
    rows.Add({name, snapshot.name(), snapshot.has_time() ? server::IsoTime(second) : "",
              server::HumanBytes(snapshot.bytes()),
              snapshot.complete()
                  ? "yes"
                  : (snapshot.has_time() ? "no: " : "unknown: ") + snapshot.problem()});
  }
}

}  // namespace

absl::Status Ls(const Job& job, Client& client) {
  v1::ListTablesRequest request;
  *request.mutable_sources() = job.request.sources();
  for (std::string& name : TablePatterns(job.flags)) request.add_tables(std::move(name));

  const bool as_json = job.flags.format == "json";
  TextTable rows({"table", "snapshot", "time", "size", "complete"});
  std::string json = R"({"tables":[)";
  const char* comma = "\n";
  RETURN_IF_ERROR(client.ListTables(request, [&](v1::ListTablesResponse& part) {
    WarnOf(part);
    for (const v1::ListTablesResponse::Table& table : part.tables()) {
      as_json ? absl::StrAppend(&json, std::exchange(comma, ",\n"), ToJson(table))
              : AddRows(table, rows);
    }
    return as_json ? job.output.Spill(json) : absl::OkStatus();
  }));
  return job.output.Write(as_json ? json + "\n]}\n" : rows.Take());
}

}  // namespace saiplan::cli
