#pragma once

#include "sstable_index/index_file.h"
#include "table/view.h"

namespace saiplan {

// A remote file whose pages are downloaded as they are needed, and kept in the memory cache. The
// result is for one thread, and the arguments must outlive it.
absl::StatusOr<sstable::IndexFile> OpenByPages(const View& view, const storage::File& file);

}  // namespace saiplan
