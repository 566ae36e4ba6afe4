#include "base/large_array.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <new>

#include "base/descriptor.h"
#include "base/memory_budget.h"
#include "base/status.h"

namespace saiplan {
namespace {

// It has no name, and its blocks are its own, so that a full disk raises no signal later.
Descriptor OpenScratch(const std::string& folder, size_t bytes) {
  std::string path = folder + "/scratch-XXXXXX";
  Descriptor file(folder.empty() ? -1 : mkostemp(path.data(), O_CLOEXEC));
  const bool is_ready = file && unlink(path.c_str()) == 0 &&
                        posix_fallocate(file.number(), 0, static_cast<off_t>(bytes)) == 0;
  return is_ready ? std::move(file) : Descriptor();
}

}  // namespace

absl::StatusOr<LargeArrays> LargeArrays::Make(const Context& context, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  // Smaller ones come from the allocator, which would keep larger ones after they are freed.
  constexpr size_t kLeastMapped = size_t{256} << 10;
  LargeArrays arrays;
  const size_t whole_pages = (bytes + kHugePage - 1) / kHugePage * kHugePage;
  arrays.size_ = whole_pages - bytes <= kHugePage / 4 ? whole_pages : bytes;
  std::optional<Reservation> reserved = TryReserve(context, arrays.size_);
  const Descriptor file =
      reserved ? Descriptor() : OpenScratch(context.budget->scratch_folder(), arrays.size_);
  if (!reserved && !file) {
    ASSIGN_OR_RETURN(
        reserved, Reserve(context, arrays.size_, "with no room in the cache's folder, an array"));
  }
  if (!file && bytes < kLeastMapped) {
    arrays.memory_.reset(operator new(bytes),
                         [reserved](void* memory) { operator delete(memory); });
    arrays.next_ = static_cast<std::byte*>(arrays.memory_.get());
    return arrays;
  }
  // What lies outside the aligned part is never touched.
  size_t mapped = arrays.size_ + (file ? 0 : kHugePage);
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE,
                     file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, file.number(), 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  arrays.memory_.reset(start, [mapped, reserved](void* memory) { munmap(memory, mapped); });
  if (!file)
    madvise(std::align(kHugePage, arrays.size_, start, mapped), arrays.size_, MADV_HUGEPAGE);
  arrays.next_ = static_cast<std::byte*>(start);
  return arrays;
}

}  // namespace saiplan
