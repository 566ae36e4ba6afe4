#include "planner/warm.h"

#include "planner/index/sstable_index.h"
#include "planner/layout/offset_table_source.h"

namespace saiplan::planner {
namespace {

// An index that is at fault is no error: plans will say so, and do without it.
absl::Status WarmSSTable(const View& view, const Table& table, size_t number) {
  const SSTable& sstable = table.sstable(number);
  view.Prefetch(sstable.PlanningFiles(/*with_rows=*/true));
  RETURN_IF_ERROR(FullOffsetTable(view, sstable, table.is_small()).status());
  if (sstable.has_clustering()) {
    sstable.OpenKeys(view, sai::SharedPart::kClusterings).IgnoreError();
    sstable.OpenArray(view, sai::SharedPart::kPartitions).IgnoreError();
  }
  for (const cql::Index& index : table.schema().indexes) {
    const absl::StatusOr<sai::TermCodec> codec = sai::TermCodec::For(table.schema(), index);
    if (!codec.ok()) continue;
    RETURN_IF_ERROR(SSTableIndex::Fetch(view, sstable, index, codec->tree_width()));
    const auto own_index = SSTableIndex::Find(view, table, number, index, *codec);
    if (!own_index.ok()) continue;
    own_index->Open(view).IgnoreError();
    own_index->Vouch(view, {}, absl::InfiniteFuture()).IgnoreError();
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Warm(const View& view, const Table& table,
                  absl::FunctionRef<void(size_t, size_t)> progress) {
  Mutex mutex;
  size_t done = 0;
  return view.Run([&] {
    return view.pool(table.is_local()).ForEach(table.sstable_count(), [&](size_t number) {
      RETURN_IF_ERROR(WarmSSTable(view, table, number));
      const Lock lock(mutex);
      progress(++done, table.sstable_count());
      return view.Check();
    });
  });
}

}  // namespace saiplan::planner
