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

struct Drops {
  std::string bytes;  // Each column's name, after its length, and then the stored time.

  size_t memory() const { return bytes.size(); }
  std::string Serialize() const { return bytes; }
  static std::optional<Drops> Parse(std::string_view bytes) { return Drops{std::string(bytes)}; }
};

absl::StatusOr<Drops> ReadDrops(const View& view, const storage::Snapshot& snapshot) {
  const storage::Snapshot drops = {.schema = std::string(kSchema),
                                   .nodes = {{.folders = {*snapshot.dropped_columns}}},
                                   .ranges = {{.nodes = {0}}}};
  ASSIGN_OR_RETURN(const auto table, Table::Open(view, drops));
  ASSIGN_OR_RETURN(const planner::Plan plan, planner::Plan::Make(view, table, {}, {}));
  Drops found;
  RETURN_IF_ERROR(plan.ForEachSplit([&](const planner::Split& split) {
    Rows rows(view, *table, split, absl::UnixEpoch(), std::vector(kColumnCount, true));
    while (rows.Next()) {
      const std::vector<Slot>& row = rows.row().slots;
      if (row[kKeyspace].value == snapshot.keyspace && row[kTable].value == snapshot.table &&
          row[kTime].is_live) {
        AppendBig<uint16_t>(row[kName].value.size(), found.bytes);
        AppendBig(ByteReader(row[kTime].value).Big<uint64_t>(),
                  found.bytes.append(row[kName].value));
      }
    }
    return rows.status();
  }));
  return found;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Table>> OpenWithDropTimes(const View& view,
                                                               storage::Snapshot snapshot) {
  if (!snapshot.dropped_columns) return Table::Open(view, std::move(snapshot));
  sai::FileGroup files;
  for (const storage::FilePtr& file : snapshot.dropped_columns->files) files.push_back(file.get());
  view.Prefetch(files, /*most_bytes=*/0);
  ASSIGN_OR_RETURN(
      const std::string key,
      KeyOf(view, absl::StrCat("drops", snapshot.keyspace, ".", snapshot.table), files));
  const auto read = [&](const View& maker) { return ReadDrops(maker, snapshot); };
  ASSIGN_OR_RETURN(const auto drops,
                   About("system_schema.dropped_columns", view.Derive<Drops>(key, read)));
  snapshot.drop_times.emplace();
  for (ByteReader reader(drops->bytes); !reader.empty();) {
    const std::string_view name = reader.ShortPrefixed();
    snapshot.drop_times->emplace_back(name, static_cast<int64_t>(reader.Big<uint64_t>() * 1000));
  }
  return Table::Open(view, std::move(snapshot));
}

}  // namespace saiplan::scanner
