// Fetches and derives ahead of the first plan.
#include <mutex>

#include "base/status.h"
#include "planner/directory.h"
#include "planner/index_trust.h"
#include "planner/table.h"
#include "planner/workspace.h"

namespace saiplan::planner {

absl::Status Table::Warm(const Context& context,
                         const std::function<void(size_t, size_t)>& progress) const {
  std::mutex mutex;
  size_t done = 0;
  // An index that is at fault is no error: plans will say so, and do without it.
  return loading_pool().ForEach(sstables_.size(), [&](size_t number) -> absl::Status {
    const SSTable& sstable = sstables_[number];
    RETURN_IF_ERROR(FullDirectory(context, sstable, is_small_).status());
    if (sstable.has_clustering()) {
      sstable.OpenKeys(context, sai::Shared::kClusterings).IgnoreError();
      sstable.OpenArray(context, sai::Shared::kPartitions).IgnoreError();
    }
    for (const cql::Index& index : schema_->indexes) {
      const absl::StatusOr<sai::TermCodec> codec = sai::TermCodec::For(*schema_, index);
      if (!codec.ok()) continue;
      RETURN_IF_ERROR(IndexView::Fetch(context, sstable, index, codec->tree_width()));
      const auto view = IndexView::Find(context, *this, number, index, *codec);
      if (!view.ok()) continue;
      view->Open(context).IgnoreError();
      view->Vouch(context, {}, absl::InfiniteFuture()).IgnoreError();
    }
    const std::lock_guard lock(mutex);
    if (progress) progress(++done, sstables_.size());
    return context.Check();
  });
}

}  // namespace saiplan::planner
