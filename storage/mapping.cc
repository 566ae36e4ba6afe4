#include "storage/mapping.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <new>
#include <vector>

#include "absl/base/no_destructor.h"
#include "base/digest.h"
#include "base/status.h"

namespace saiplan::storage {
namespace {

constexpr size_t kMaxMappings = 1 << 18;
constexpr size_t kTailBytes = 64;

// What the signal handler reads: it can take no lock.
struct Extent {
  std::atomic<char*> begin;
  std::atomic<size_t> size;
};
std::array<Extent, kMaxMappings> extents;
std::atomic<size_t> extents_used;
std::atomic<uint64_t> faults;
size_t page_size;
struct sigaction earlier_action;

bool ZeroFrom(const char* address) {
  for (size_t slot = 0; slot < extents_used; ++slot) {
    char* const begin = extents[slot].begin;
    const size_t size = extents[slot].size;
    if (begin == nullptr || address < begin || address >= begin + size) continue;
    if (begin != extents[slot].begin) continue;  // The slot changed hands between the two loads.
    const size_t kept = (address - begin) / page_size * page_size;
    ++faults;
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

class Mapping;

struct Registry {
  Registry() {
    page_size = sysconf(_SC_PAGESIZE);
    struct sigaction action{};
    action.sa_sigaction = OnBusError;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &action, &earlier_action);
  }

  std::mutex mutex;
  std::vector<Mapping*> mappings;  // By slot of `extents`; null where free.
  std::vector<size_t> free_slots;
};

Registry& TheRegistry() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

class Mapping {
 public:
  Mapping(char* begin, size_t size, std::string watched_path, const struct stat& status)
      : bytes_(begin, size), watched_path_(std::move(watched_path)), status_(status) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  ~Mapping() {
    if (slot_) {
      Registry& registry = TheRegistry();
      const std::lock_guard lock(registry.mutex);
      Inspect();  // What was made of it may outlive it.
      extents[*slot_].begin = nullptr;
      registry.mappings[*slot_] = nullptr;
      registry.free_slots.push_back(*slot_);
    }
    munmap(bytes_.data(), bytes_.size());
  }

  bool Register(uint64_t tail_checksum) {
    Registry& registry = TheRegistry();
    const std::lock_guard lock(registry.mutex);
    if (registry.free_slots.empty()) {
      if (extents_used == kMaxMappings) return false;
      registry.free_slots.push_back(extents_used++);
      registry.mappings.push_back(nullptr);
    }
    slot_ = registry.free_slots.back();
    registry.free_slots.pop_back();
    registry.mappings[*slot_] = this;
    extents[*slot_].size = bytes_.size();
    extents[*slot_].begin = bytes_.data();
    tail_checksum_ = tail_checksum;
    return true;
  }

  // The page in which a cut file now ends reads as zeros without a signal, so look at the old end.
  void Inspect() {
    if (spoiled_) return;
    const std::span<char> tail = bytes_.last(std::min(bytes_.size(), kTailBytes));
    spoiled_ = Checksum({tail.data(), tail.size()}) != tail_checksum_ || WasWritten();
    if (spoiled_) ++faults;
  }

 private:
  bool WasWritten() const {
    struct stat now{};
    return !watched_path_.empty() && stat(watched_path_.c_str(), &now) == 0 &&
           now.st_ino == status_.st_ino &&
           absl::TimeFromTimespec(now.st_mtim) != absl::TimeFromTimespec(status_.st_mtim);
  }

  const std::span<char> bytes_;
  const std::string watched_path_;
  const struct stat status_;
  std::optional<size_t> slot_;
  uint64_t tail_checksum_ = 0;
  bool spoiled_ = false;
};

}  // namespace

uint64_t MappingFaults() {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  for (Mapping* mapping : registry.mappings) {
    if (mapping != nullptr) mapping->Inspect();
  }
  return faults;
}

uint64_t MappingFaultsSoFar() { return faults; }

absl::StatusOr<Blob> MapFile(const Descriptor& file, uint64_t size, std::string watched_path) {
  if (size == 0) return Blob{};
  struct stat status{};
  std::string tail(std::min<uint64_t>(size, kTailBytes), '\0');
  if (fstat(file.number(), &status) != 0 || !file.Read(size - tail.size(), tail)) {
    return absl::ErrnoToStatus(errno, "cannot read the file");
  }
  void* const address = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.number(), 0);
  if (address == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map the file");
  char* const begin = static_cast<char*>(address);
  auto mapping = std::make_shared<Mapping>(begin, size, std::move(watched_path), status);
  if (!mapping->Register(Checksum(tail))) {
    return absl::ResourceExhaustedError(absl::StrCat("over ", kMaxMappings, " files are mapped"));
  }
  return Blob{{begin, size}, std::move(mapping), /*is_mapped=*/true};
}

absl::StatusOr<Blob> FillBlob(uint64_t size,
                              absl::FunctionRef<absl::Status(std::span<char>)> fill) {
  const std::shared_ptr<char[]> buffer(size >> 40 == 0 ? new (std::nothrow) char[size] : nullptr);
  if (!buffer) return absl::ResourceExhaustedError(absl::StrCat("no memory for ", size, " bytes"));
  RETURN_IF_ERROR(fill({buffer.get(), size}));
  return Blob{{buffer.get(), size}, buffer};
}

absl::StatusOr<Blob> ReadWhole(const Context& context, const File& file) {
  return FillBlob(file.size(), [&](std::span<char> out) { return file.ReadAt(context, 0, out); });
}

}  // namespace saiplan::storage
