#include "planner/engine.h"

#include <utility>

#include "base/digest.h"
#include "planner/table.h"
#include "planner/workspace.h"

namespace saiplan::planner {
namespace {

struct KeptTable {
  std::shared_ptr<const Table> table;
  size_t memory() const {
    const storage::Snapshot& snapshot = table->snapshot();
    // A schema is held as text and parsed.
    size_t bytes = table->sstable_count() * (size_t{16} << 10) +
                   2 * (snapshot.schema.size() + snapshot.stored_types.size()) +
                   (snapshot.schema_then ? snapshot.schema_then->size() : 0);
    for (const storage::ReplicaRange& range : snapshot.ranges) {
      bytes += 2 * sizeof(range) + range.nodes.size() * sizeof(int);
    }
    return bytes;
  }
};

// A local folder gives the same File objects for as long as it is unchanged, and a kept table keeps
// their addresses taken. Nothing for remote files, which are listed anew each time.
std::optional<std::string> LocalKeyOf(const storage::Snapshot& snapshot) {
  Digest digest;
  digest.Add("table").Add(snapshot.keyspace).Add(snapshot.table).Add(snapshot.schema);
  digest.Add(snapshot.stored_types);
  digest.Add(snapshot.schema_then ? 1 : 0).Add(snapshot.schema_then.value_or(""));
  digest.Add(absl::ToUnixMicros(snapshot.created_at.value_or(absl::InfinitePast())));
  digest.Add(snapshot.drop_times ? snapshot.drop_times->size() + 1 : 0);
  if (snapshot.drop_times) {
    for (const auto& [column, time] : *snapshot.drop_times) digest.Add(column).Add(time);
  }
  digest.Add(snapshot.nodes.size());
  for (const storage::Node& node : snapshot.nodes) {
    digest.Add(node.name)
        .Add(node.folders.size())
        .Add(reinterpret_cast<uintptr_t>(node.manifest.get()));
    for (const storage::Folder& folder : node.folders) {
      if (!folder.files.empty() && !folder.files.front()->is_local()) return std::nullopt;
      digest.Add(Checksum({reinterpret_cast<const char*>(folder.files.data()),
                           folder.files.size() * sizeof(storage::FilePtr)}));
    }
  }
  digest.Add(snapshot.ranges.size());
  for (const auto& [range, nodes] : snapshot.ranges) {
    digest.Add(range.start).Add(range.end).Add(nodes.size());
    for (const int node : nodes) digest.Add(node);
  }
  for (const Warning& warning : snapshot.warnings) digest.Add(warning.message);
  digest.Add(snapshot.keeps_old_backups ? 1 : 0).Add(snapshot.is_schema_given ? 1 : 0);
  return digest.Hex();
}

}  // namespace

Engine::Engine(storage::Cache& cache, const EngineOptions& options)
    : workspace_(std::make_unique<Workspace>(cache, options)) {}

Engine::~Engine() = default;

absl::StatusOr<std::shared_ptr<const Table>> Engine::Open(const Context& context,
                                                          storage::Snapshot snapshot) {
  const std::optional<std::string> key = LocalKeyOf(snapshot);
  if (!key) return Table::Open(context, *workspace_, std::move(snapshot));
  ASSIGN_OR_RETURN(
      const auto kept,
      workspace_->memory().Get<KeptTable>(context, *key, [&]() -> absl::StatusOr<KeptTable> {
        ASSIGN_OR_RETURN(auto table, Table::Open(context, *workspace_, std::move(snapshot)));
        return KeptTable{std::move(table)};
      }));
  return kept->table;
}

uint64_t Engine::memory_in_use() const { return workspace_->memory().bytes(); }

}  // namespace saiplan::planner
