#include "planner/layout/layout.h"

#include "planner/layout/offset_table_source.h"

namespace saiplan::planner {

std::vector<size_t> SSTablesIn(const Table& table, cql::TokenRange slice) {
  std::vector<bool> is_read(table.snapshot().nodes.size());
  for (const storage::ReplicaRange& range : table.snapshot().ranges) {
    if (range.range.Intersect(slice).empty()) continue;
    for (const int node : range.nodes) is_read[node] = true;
  }
  std::vector<size_t> sstables;
  for (size_t index = 0; index < table.sstable_count(); ++index) {
    const SSTable& sstable = table.sstable(index);
    if (is_read[sstable.node()] && !sstable.statistics().tokens.Intersect(slice).empty()) {
      sstables.push_back(index);
    }
  }
  return sstables;
}

void PrefetchOffsets(const View& view, const Table& table, std::span<const size_t> sstables,
                     bool with_rows) {
  if (table.is_local()) return;
  sai::FileGroup files;
  for (const size_t index : sstables) {
    const SSTable& sstable = table.sstable(index);
    for (const auto* file : with_rows ? OffsetTableFiles(sstable) : sstable.PrimaryIndexFiles()) {
      files.push_back(file);
    }
  }
  view.Prefetch(files);
}

}  // namespace saiplan::planner
