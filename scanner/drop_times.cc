#include "scanner/drop_times.h"

#include <utility>

#include "base/status.h"
#include "planner/plan.h"
#include "scanner/rows.h"

namespace saiplan::scanner {
namespace {

// Without the columns that we do not read.
constexpr std::string_view kSchema =
    "CREATE TABLE system_schema.dropped_columns (keyspace_name text, table_name text, "
    "column_name text, dropped_time timestamp, PRIMARY KEY (keyspace_name, table_name, "
    "column_name))";
enum Column : uint8_t { kKeyspace, kTable, kName, kTime, kColumnCount };

absl::Status ReadDropTimes(const View& view, storage::Folder folder, storage::Snapshot& snapshot) {
  const storage::Snapshot drops = {.schema = std::string(kSchema),
                                   .nodes = {{.folders = {std::move(folder)}}},
                                   .ranges = {{.nodes = {0}}}};
  ASSIGN_OR_RETURN(const auto table, Table::Open(view, drops));
  ASSIGN_OR_RETURN(const planner::Plan plan, planner::Plan::Make(view, table, {}, {}));
  auto& times = snapshot.drop_times.emplace();
  return plan.ForEachSplit([&](const planner::Split& split) {
    Rows rows(view, *table, split, absl::UnixEpoch(), std::vector(kColumnCount, true));
    while (rows.Next()) {
      const std::vector<Slot>& row = rows.row().slots;
      if (row[kKeyspace].value == snapshot.keyspace && row[kTable].value == snapshot.table &&
          row[kTime].is_live) {
        const auto milliseconds = ByteReader(row[kTime].value).Big<uint64_t>();
        times.emplace_back(row[kName].value, static_cast<int64_t>(milliseconds * 1000));
      }
    }
    return rows.status();
  });
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Table>> OpenWithDropTimes(const View& view,
                                                               storage::Snapshot snapshot) {
  if (std::optional<storage::Folder> folder = std::exchange(snapshot.dropped_columns, {})) {
    RETURN_IF_ERROR(
        About("system_schema.dropped_columns", ReadDropTimes(view, *std::move(folder), snapshot)));
  }
  return Table::Open(view, std::move(snapshot));
}

}  // namespace saiplan::scanner
