#pragma once

#include "sstable_index/encoding.h"
#include "sstable_index/index_file.h"
#include "table/view.h"

// Reads a few places of a remote file, without downloading the rest.
namespace saiplan {

// Downloads the pages that hold `range`, which lies within the file, and keeps them in the cache.
absl::StatusOr<storage::Blob> ReadByPages(const Context& context, storage::Cache& cache,
                                          const storage::File& file, sstable::ByteRange range,
                                          uint64_t page_bytes);

// The result is for one thread, and the arguments must outlive it. A small or local file is whole.
absl::StatusOr<sstable::IndexFile> OpenByPages(const View& view, const storage::File& file);

}  // namespace saiplan
