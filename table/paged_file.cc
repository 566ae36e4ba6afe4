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

absl::StatusOr<sstable::IndexFile> OpenByPages(const View& view, const storage::File& file) {
  const uint64_t size = file.size();
  if (size == 0) return sstable::IndexFile();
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
    const uint64_t length = std::min((end + page - 1) / page * page, size) - start;
    const auto pages = view.Get<Pages>(absl::StrCat(key, start, "+", length),
                                       [&](const View&) -> absl::StatusOr<Pages> {
                                         Pages read = {std::string(length, '\0')};
                                         RETURN_IF_ERROR(file.ReadAt(view, start, read.bytes));
                                         return read;
                                       });
    if (!pages.ok()) return false;
    std::ranges::copy((*pages)->bytes, bytes + start);
    for (; start < end; start += page) filled.insert(start);
    return true;
  };
  return paged;
}

}  // namespace saiplan
