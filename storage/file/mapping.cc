#include "storage/file/mapping.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <csignal>
#include <vector>

#include "absl/base/no_destructor.h"
#include "base/large_array.h"
#include "base/mutex.h"
#include "base/status.h"

namespace saiplan::storage {
namespace {

constexpr size_t kMaxMappings = 1 << 18;
constexpr size_t kTailBytes = 64;

// What the signal handler reads: it can take no lock.
struct Extent {
  std::atomic<char*> begin;
  std::atomic<size_t> size;
  std::atomic<bool> is_cut;
};
std::array<Extent, kMaxMappings> extents;
std::atomic<size_t> extents_used;
size_t page_size;
struct sigaction earlier_action;

bool ZeroFrom(const char* address) {
  for (size_t slot = 0; slot < extents_used; ++slot) {
    char* const begin = extents[slot].begin;
    const size_t size = extents[slot].size;
    if (begin == nullptr || address < begin || address >= begin + size) continue;
    if (begin != extents[slot].begin) continue;  // The slot changed hands between the two loads.
    const size_t kept = (address - begin) / page_size * page_size;
    extents[slot].is_cut = true;
    return mmap(begin + kept, size - kept, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1,
                0) != MAP_FAILED;
  }
  return false;
}

void OnBusError(int number, siginfo_t* info, void* machine) {
  const int saved_errno = errno;
  const bool ours = info->si_code > 0 && ZeroFrom(static_cast<const char*>(info->si_addr));
  errno = saved_errno;
  if (ours) return;
  if ((earlier_action.sa_flags & SA_SIGINFO) != 0) {
    earlier_action.sa_sigaction(number, info, machine);
  } else if (earlier_action.sa_handler != SIG_DFL && earlier_action.sa_handler != SIG_IGN) {
    earlier_action.sa_handler(number);
  } else {
    signal(number, SIG_DFL);
    raise(number);
  }
}

struct Registry {
  Registry() {
    page_size = sysconf(_SC_PAGESIZE);
    struct sigaction action{};
    action.sa_sigaction = OnBusError;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &action, &earlier_action);
  }

  Mutex mutex;
  std::vector<size_t> free_slots ABSL_GUARDED_BY(mutex);  // Of `extents`.
};

Registry& TheRegistry() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

}  // namespace

absl::StatusOr<Blob> Mapping::Make(const Descriptor& file, uint64_t size, std::string path,
                                   bool watches_writes) {
  if (size == 0) return Blob{};
  const auto mapping = std::make_shared<Mapping>();
  mapping->path_ = std::move(path);
  mapping->tail_.resize(std::min<uint64_t>(size, kTailBytes));
  struct stat status{};
  if (fstat(file.number(), &status) != 0 ||
      !file.Read(size - mapping->tail_.size(), mapping->tail_)) {
    return absl::ErrnoToStatus(errno, "cannot read the file");
  }
  if (watches_writes) mapping->written_ = {status.st_ino, absl::TimeFromTimespec(status.st_mtim)};
  void* const address = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.number(), 0);
  if (address == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map the file");
  mapping->bytes_ = {static_cast<char*>(address), size};

  Registry& registry = TheRegistry();
  const Lock lock(registry.mutex);
  if (registry.free_slots.empty()) {
    if (extents_used == kMaxMappings) {
      return absl::ResourceExhaustedError(absl::StrCat("over ", kMaxMappings, " files are mapped"));
    }
    registry.free_slots.reserve(
        std::bit_ceil(extents_used + 1));  // The destructor then cannot fail.
    registry.free_slots.push_back(extents_used++);
  }
  Extent& extent = extents[mapping->slot_.emplace(registry.free_slots.back())];
  registry.free_slots.pop_back();
  extent.is_cut = false;
  extent.size = size;
  extent.begin = mapping->bytes_.data();
  return Blob{{mapping->bytes_.data(), size}, mapping, mapping};
}

Mapping::~Mapping() {
  if (slot_) {
    Registry& registry = TheRegistry();
    const Lock lock(registry.mutex);
    extents[*slot_].begin = nullptr;
    registry.free_slots.push_back(*slot_);
  }
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

bool Mapping::WasWritten() const {
  struct stat now{};
  return written_ && stat(path_.c_str(), &now) == 0 && now.st_ino == written_->first &&
         absl::TimeFromTimespec(now.st_mtim) != written_->second;
}

absl::Status Mapping::Check() const {
  std::atomic<bool>& is_cut = extents[*slot_].is_cut;
  // The page in which a cut file now ends reads as zeros without a signal, so look at the old end.
  if (!std::ranges::equal(bytes_.last(tail_.size()), tail_) || WasWritten()) is_cut = true;
  if (!is_cut) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(path_, " was cut short while it was being read"));
}

absl::StatusOr<Blob> FillBlob(const Context& context, uint64_t size,
                              absl::FunctionRef<absl::Status(std::span<char>)> fill) {
  ASSIGN_OR_RETURN(LargeArrays memory, LargeArrays::Make(context, size));
  const std::span<char> bytes = memory.Take<char>(size);
  RETURN_IF_ERROR(fill(bytes));
  return Blob{{bytes.data(), size}, memory.owner()};
}

absl::StatusOr<Blob> File::ReadBlob(const Context& context, uint64_t offset, uint64_t size) const {
  return FillBlob(context, size, [&](std::span<char> out) { return ReadAt(context, offset, out); });
}

absl::StatusOr<Blob> ReadWhole(const Context& context, const File& file) {
  return file.ReadBlob(context, 0, file.size());
}

}  // namespace saiplan::storage
