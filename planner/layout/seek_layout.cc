#include "planner/layout/seek_layout.h"

#include <algorithm>

#include "planner/layout/data_check.h"
#include "planner/layout/offset_table_source.h"

namespace saiplan::planner {
namespace {

class SeekLayout final : public Layout {
  Strategy strategy() const override { return Strategy::kSeeks; }
};

}  // namespace

absl::StatusOr<std::unique_ptr<Layout>> Seeks(const View& view, const Table& table,
                                              cql::TokenRange slice,
                                              std::span<const cql::Token> cuts, Seeking seeking) {
  const bool with_rows = seeking == Seeking::kOffsetsAndRows;
  const bool by_pages = seeking == Seeking::kRemoteKeys;
  auto layout = std::make_unique<SeekLayout>();
  std::vector<cql::TokenRange> spans;
  std::vector<std::vector<cql::Token>> node_cuts(table.snapshot().nodes.size());
  for (size_t range = 0; range < table.snapshot().ranges.size(); ++range) {
    const cql::TokenRange span = table.snapshot().ranges[range].range.Intersect(slice);
    if (span.empty()) continue;
    spans.push_back(span);
    layout->parts.push_back({range, &table.replicas_of(range), span});
    for (const int node : table.snapshot().ranges[range].nodes) {
      std::vector<cql::Token>& own = node_cuts[node];
      own.push_back(span.start);
      own.insert(own.end(), std::ranges::upper_bound(cuts, span.start),
                 std::ranges::upper_bound(cuts, span.end));
      own.push_back(span.end);
    }
  }
  for (std::vector<cql::Token>& own : node_cuts) own.push_back(cql::kMaxToken);

  const std::vector<size_t> sstables = SSTablesIn(table, slice);
  if (!by_pages) PrefetchOffsets(view, table, sstables, with_rows);
  OffsetTables& offset_tables = layout->offset_tables;
  offset_tables.resize(table.sstable_count());
  RETURN_IF_ERROR(
      view.pool(table.is_local()).ForEach(sstables.size(), [&](size_t i) -> absl::Status {
        const SSTable& sstable = table.sstable(sstables[i]);
        ASSIGN_OR_RETURN(
            OffsetTable offsets,
            SampleOffsetTable(view, sstable, node_cuts[sstable.node()], with_rows, by_pages));
        if (table.is_local() || by_pages) {
          RETURN_IF_ERROR(
              CheckSample(view, sstable, offsets, node_cuts[sstable.node()], spans, by_pages));
        }
        offset_tables[sstables[i]] = std::make_shared<const OffsetTable>(std::move(offsets));
        return absl::OkStatus();
      }));
  for (Layout::Part& part : layout->parts) {
    ASSIGN_OR_RETURN(Shard shard, layout->MakeShard(view, part));
    part.shard = std::make_shared<const Shard>(std::move(shard));
  }
  return layout;
}

}  // namespace saiplan::planner
