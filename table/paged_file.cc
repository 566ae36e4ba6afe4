#include "table/paged_file.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <new>

namespace saiplan {
namespace {

struct Pages {
  std::string bytes;
  size_t memory() const { return bytes.size(); }
};

}  // namespace

absl::StatusOr<storage::Blob> ReadByPages(const Context& context, storage::Cache& cache,
                                          const storage::File& file, sstable::ByteRange range,
                                          uint64_t page_bytes) {
  const uint64_t start = range.start / page_bytes * page_bytes;
  const uint64_t end =
      std::min((range.end + page_bytes - 1) / page_bytes * page_bytes, file.size());
  ASSIGN_OR_RETURN(const std::string key,
                   KeyOf(context, absl::StrCat("pages", start, "-", end), std::array{&file}));
  std::optional<storage::Blob> pages = cache.Get(context, key);
  if (!pages) {
    ASSIGN_OR_RETURN(pages, file.ReadBlob(context, start, end - start));
    cache.Put(key, {&pages->bytes, 1});
  }
  pages->bytes = pages->bytes.substr(range.start - start, range.size());
  return *std::move(pages);
}

absl::StatusOr<sstable::IndexFile> OpenByPages(const View& view, const storage::File& file) {
  const uint64_t size = file.size();
  if (file.is_local() || size <= view.thresholds().largest_unpaged_bytes) return view.Load(file);
  ASSIGN_OR_RETURN(const std::string key, KeyOf(view, "pages", std::array{&file}));
  // Only the pages that are filled take memory.
  void* const memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  char* const bytes = static_cast<char*>(memory);
  sstable::IndexFile paged({{bytes, size}, {memory, [size](void* start) { munmap(start, size); }}});
  paged.fetch = [&view, &file, key, bytes, size, filled = absl::flat_hash_set<uint64_t>()](
                    uint64_t offset, uint64_t count) mutable {
    if (offset >= size) return true;
    const uint64_t page = view.thresholds().page_bytes;
    const uint64_t end = offset + std::min(count, size - offset);
    uint64_t start = offset / page * page;
    while (filled.contains(start)) start += page;
    if (start >= end) return true;
    const sstable::ByteRange range = {start, std::min((end + page - 1) / page * page, size)};
    const auto pages = view.Get<Pages>(
        absl::StrCat(key, start, "+", range.end), [&](const View& maker) -> absl::StatusOr<Pages> {
          ASSIGN_OR_RETURN(const storage::Blob read,
                           ReadByPages(view, view.cache(), file, range, page));
          maker.Hold(read.mapping);
          return Pages{std::string(read.bytes)};
        });
    if (!pages.ok()) return false;
    std::ranges::copy((*pages)->bytes, bytes + start);
    for (; start < end; start += page) filled.insert(start);
    return true;
  };
  return paged;
}

}  // namespace saiplan
