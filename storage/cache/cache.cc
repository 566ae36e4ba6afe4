#include "storage/cache/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/bytes.h"
#include "base/digest.h"
#include "base/single_flight.h"
#include "base/small_cache.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "storage/cache/cache_database.h"
#include "storage/cache/cache_files.h"
#include "storage/file/local_file.h"
#include "storage/file/mapping.h"
#include "storage/file/remote_file.h"
#include "storage/file/throttle.h"

namespace saiplan::storage {
namespace {

namespace fs = std::filesystem;

// All lies in one folder named for the format, so that the directory may hold other things too.
constexpr std::string_view kFormatPrefix = "saiplan-cache-v";
constexpr std::string_view kFormat = "saiplan-cache-v1";

constexpr uint64_t kLargestValue = 64 << 10;
constexpr uint64_t kSmallestMapped = 32 << 10;  // Below this, a copy is cheaper than a mapping.
constexpr uint64_t kDownloadPiece = 8 << 20;
constexpr uint64_t kDownloadPiecesAtOnce = 8;
constexpr uint64_t kDownloadTail = 64;
// For a larger file, one more request is nothing beside the download.
constexpr uint64_t kLargestUnasked = 1 << 20;
constexpr uint64_t kMostSpareBytes = 1 << 20;
constexpr uint64_t kPlaceMarks = 256 << 10;
// A process that is stopped in mid-download must not hold up the others for good.
constexpr absl::Duration kLongestWait = absl::Minutes(1);

std::string DefaultDirectory() {
  const char* const cache_home = std::getenv("XDG_CACHE_HOME");
  if (cache_home != nullptr && cache_home[0] == '/') return absl::StrCat(cache_home, "/saiplan");
  const char* const home = std::getenv("HOME");
  if (home != nullptr && home[0] == '/') return absl::StrCat(home, "/.cache/saiplan");
  return absl::StrCat("/tmp/saiplan-", geteuid());
}

void MakePrivateDirectories(const fs::path& path) {
  if (mkdir(path.c_str(), 0700) == 0 || errno != ENOENT || !path.has_parent_path()) return;
  MakePrivateDirectories(path.parent_path());
  mkdir(path.c_str(), 0700);
}

// Waits for another thread or process to finish its download.
absl::Status WaitWhile(const Context& context, absl::FunctionRef<bool()> is_busy) {
  const absl::Time patience = absl::Now() + kLongestWait;
  while (is_busy() && absl::Now() < patience) {
    RETURN_IF_ERROR(Sleep(context, absl::Milliseconds(5)));
  }
  return absl::OkStatus();
}

class DiskCache final : public Cache {
 public:
  explicit DiskCache(const CacheOptions& options)
      : directory_(options.directory.empty() ? DefaultDirectory() : options.directory),
        root_(absl::StrCat(directory_, "/", kFormat)),
        max_bytes_(options.max_bytes),
        files_(root_ + "/files"),
        database_(root_ + "/rocksdb") {}

  // A recount does not see the writes that are under way beside it.
  ~DiskCache() override {
    if (has_recounted_ && IsOurs()) Count(0, /*recount=*/true);
  }

  absl::StatusOr<Blob> Load(const Context& context, const File& file) override {
    if (file.size() == 0) return Blob{};
    if (file.is_local()) {
      const auto* const local = dynamic_cast<const LocalFile*>(&file);
      if (local != nullptr && file.size() >= kSmallestMapped) return local->Map(context);
      return ReadWhole(context, file);
    }
    ASSIGN_OR_RETURN(std::optional<Blob> blob, DownloadIfNew(context, file));
    if (blob) return *std::move(blob);
    ASSIGN_OR_RETURN(const std::string name, NameOf(context, file));
    return LoadOnce(context, file, name);
  }

  absl::Status Fetch(const Context& context, const File& file) override {
    if (file.size() == 0 || file.is_local()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::optional<Blob> blob, DownloadIfNew(context, file));
    ASSIGN_OR_RETURN(const std::string name, NameOf(context, file));
    // SingleFlight is enough: if the file has been evicted since, what was made of it may still be
    // held.
    const auto fetch = [&]() -> absl::StatusOr<bool> {
      if (blob || !Fits(file.size()) || !Prepare() || files_.Has(name)) return true;
      RETURN_IF_ERROR(LoadOnce(context, file, name).status());
      return true;
    };
    return fetched_.Get(name, 1, fetch).status();
  }

  bool Has(const Context& context, const File& file) override {
    const absl::StatusOr<std::string> name = NameOf(context, file);
    return name.ok() && IsOurs() && files_.Has(*name);
  }

  bool WouldKeep(const File& file) override { return Fits(file.size()) && Prepare(); }

  std::optional<Blob> Get(const Context& context, std::string_view key) override {
    std::optional<Blob> blob;
    if (IsOurs()) {
      const std::string name = NameOf(key);
      blob = files_.Read(context, name);
      if (!blob) blob = database_.Read(name);
    }
    ++(blob ? context.cache_hits : context.cache_misses);
    return blob;
  }

  void Put(std::string_view key, std::span<const std::string_view> parts) override {
    uint64_t size = 0;
    for (const std::string_view part : parts) size += part.size();
    if (!Fits(size) || !Prepare()) return;
    const std::string name = NameOf(key);
    if (size <= kLargestValue && database_.IsWritable()) {
      Reserve(CacheDatabase::Footprint(size));
      if (database_.Write(name, absl::StrJoin(parts, ""))) return;
    }
    Store(name, parts, size);
  }

  std::string ScratchFolder() override { return Prepare() ? root_ : ""; }

  CacheStats Stats() override {
    CacheStats stats{.directory = directory_, .max_bytes = max_bytes_};
    if (!IsOurs()) return stats;
    for (const CacheEntry& entry : Catalogue()) {
      ++(entry.is_file ? stats.files : stats.values);
      (entry.is_file ? stats.file_bytes : stats.value_bytes) += entry.bytes;
    }
    return stats;
  }

  absl::Status Clear() override {
    database_.Close();
    return RemoveFormats();
  }

  absl::Status Check() {
    if (Prepare() && access((root_ + "/files").c_str(), W_OK) == 0) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(
        "nothing can be cached in ", directory_,
        ", which must be a folder that this user owns and can write; set --cache-dir"));
  }

 private:
  enum class Turn : uint8_t { kOver, kBusy };  // Of a write: it ended, or another has the entry.

  static std::string NameOf(std::string_view key) { return Digest().Add("value").Add(key).Hex(); }

  static absl::StatusOr<std::string> NameOf(const Context& context, const File& file) {
    ASSIGN_OR_RETURN(const std::string identity, file.Identity(context));
    return Digest().Add("file").Add(identity).Hex();
  }

  bool Fits(uint64_t size) const { return CacheFiles::Footprint(size) <= max_bytes_; }

  // A folder that another user made, or could write to, may hold forged entries.
  bool IsOurs() const {
    struct stat status{};
    return lstat(root_.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
           status.st_uid == geteuid() &&
           ((status.st_mode & 077) == 0 || chmod(root_.c_str(), 0700) == 0);
  }

  // Called before each write, because the cache may be deleted at any time.
  bool Prepare() {
    const std::string files = root_ + "/files";
    if (IsOurs() && access(files.c_str(), F_OK) == 0) return true;
    RemoveFormats(/*kept=*/kFormat).IgnoreError();
    MakePrivateDirectories(root_);
    return IsOurs() && (mkdir(files.c_str(), 0700) == 0 || errno == EEXIST);
  }

  absl::Status RemoveFormats(std::string_view kept = {}) const {
    absl::Status status;
    std::error_code error;
    for (fs::directory_iterator item(directory_, error), end; item != end; item.increment(error)) {
      const std::string name = item->path().filename();
      std::string_view version = name;
      if (!absl::ConsumePrefix(&version, kFormatPrefix) || version.empty() ||
          !std::ranges::all_of(version, absl::ascii_isdigit) || name == kept) {
        continue;
      }
      std::error_code failure;
      fs::remove_all(item->path(), failure);
      if (failure) status.Update(absl::ErrnoToStatus(failure.value(), item->path().string()));
    }
    return status;
  }

  std::vector<CacheEntry> Catalogue() {
    std::vector<CacheEntry> entries = database_.List();
    std::ranges::move(files_.List(), std::back_inserter(entries));
    return entries;
  }

  // Takes room a little ahead, so that many small writes do not queue for the shared count.
  void Reserve(uint64_t bytes) {
    uint64_t spare = spare_bytes_;
    while (spare >= bytes) {
      if (spare_bytes_.compare_exchange_weak(spare, spare - bytes)) return;
    }
    spare = std::min({max_bytes_ / 1024, kMostSpareBytes, max_bytes_ - bytes});
    spare_bytes_ = spare;
    Count(bytes + spare);
  }

  // Adds to the count of bytes that all processes share, and evicts once it passes the budget. The
  // count may run high, which only brings the next recount forward.
  void Count(uint64_t bytes, bool recount = false) {
    const Descriptor ledger = Descriptor::Open(root_ + "/usage", O_RDWR | O_CREAT | O_NOFOLLOW);
    for (int tries = 0; ledger && tries < 200; ++tries) {
      if (flock(ledger.number(), LOCK_EX | LOCK_NB) == 0) break;
      absl::SleepFor(absl::Microseconds(100));
    }
    std::array<char, 16> stored{};
    const bool was_read = ledger.Read(0, stored);
    uint64_t used = LoadLittle<uint64_t>(stored.data());
    if (recount || !was_read || LoadLittle<uint64_t>(stored.data() + 8) != ~used ||
        used > max_bytes_ - bytes) {
      has_recounted_ = true;
      if (is_evicting_.exchange(true)) return;
      const absl::Cleanup done = [this] { is_evicting_ = false; };
      used = Evict(bytes);
    }
    std::string line;
    AppendLittle(used + bytes, line);
    AppendLittle(~(used + bytes), line);
    ledger.Write(0, line);
  }

  // Makes room for `wanted` bytes, with a tenth of the budget to spare. Returns the bytes left.
  uint64_t Evict(uint64_t wanted) {
    std::vector<CacheEntry> entries = Catalogue();
    uint64_t used = 0;
    for (const CacheEntry& entry : entries) used += entry.bytes;
    if (used + wanted <= max_bytes_) return used;
    std::ranges::sort(entries, {}, &CacheEntry::used);
    std::vector<std::string> values;
    const bool may_remove_values = database_.IsWritable();
    for (CacheEntry& entry : entries) {
      if (used + wanted <= max_bytes_ - max_bytes_ / 10) break;
      if (!entry.is_file && !may_remove_values) continue;
      used -= entry.bytes;
      if (entry.is_file) {
        files_.Remove(entry.name);
      } else {
        values.push_back(std::move(entry.name));
      }
    }
    database_.Remove(values);
    return used;
  }

  // Asking for a small file's identity costs as much as the file, and is of no use if no version of
  // it has ever been here. "places" has a mark for each that has, by hash. A wrong mark costs that
  // request, and a lost one a download.
  absl::StatusOr<std::optional<Blob>> DownloadIfNew(const Context& context, const File& file) {
    const auto* const remote = dynamic_cast<const RemoteFile*>(&file);
    if (remote == nullptr || file.size() > kLargestUnasked || !Fits(file.size()) || !Prepare()) {
      return std::nullopt;
    }
    const std::string place = remote->Place();
    const uint64_t slot = Checksum(place) % kPlaceMarks;
    const Descriptor marks = Descriptor::Open(root_ + "/places", O_RDWR | O_CREAT | O_NOFOLLOW);
    const auto is_marked = [&] {
      char mark = 0;
      return !marks || (marks.Read(slot, {&mark, 1}) && mark != 0);
    };
    if (is_marked()) return std::nullopt;
    RETURN_IF_ERROR(WaitWhile(context, [&] { return !marks.LockByte(slot) && errno == EAGAIN; }));
    if (is_marked()) return std::nullopt;
    ASSIGN_OR_RETURN(Blob blob, ReadWhole(context, file));
    ++context.cache_misses;
    ASSIGN_OR_RETURN(const std::string name, NameOf(context, file));
    // A recount takes each new entry's lock for a moment, to see whether its writer lives.
    RETURN_IF_ERROR(WaitWhile(
        context, [&] { return Store(name, {&blob.bytes, 1}, file.size()) == Turn::kBusy; }));
    marks.Write(slot, "1");
    return blob;
  }

  Turn Store(const std::string& name, std::span<const std::string_view> parts, uint64_t size) {
    bool busy = false;
    const std::unique_ptr<CacheFiles::Writer> writer = files_.Write(name, busy);
    if (!writer) return busy ? Turn::kBusy : Turn::kOver;
    Reserve(CacheFiles::Footprint(size));
    if (std::ranges::all_of(parts, [&](auto part) { return writer->Append(part); })) {
      writer->Publish();
    }
    return Turn::kOver;
  }

  // Lets the threads of this process share one load, even when the disk keeps nothing.
  absl::StatusOr<Blob> LoadOnce(const Context& context, const File& file, const std::string& name) {
    return loads_.Share(context, name, [&] { return ReadOrDownload(context, file, name); });
  }

  absl::StatusOr<Blob> ReadOrDownload(const Context& context, const File& file,
                                      const std::string& name) {
    const auto read = [&] { return IsOurs() ? files_.Read(context, name) : std::nullopt; };
    std::optional<Blob> blob = read();
    std::unique_ptr<CacheFiles::Writer> writer;
    RETURN_IF_ERROR(WaitWhile(context, [&] {
      bool busy = false;
      if (blob || !Prepare()) return false;
      writer = files_.Write(name, busy);
      if (!busy) blob = read();  // The last writer may have finished just before our turn.
      return busy;
    }));
    ++(blob ? context.cache_hits : context.cache_misses);
    if (blob) return *std::move(blob);
    return writer ? Download(context, file, *writer) : ReadWhole(context, file);
  }

  absl::StatusOr<Blob> Download(const Context& context, const File& file,
                                CacheFiles::Writer& writer) {
    const bool fits = Fits(file.size());
    if (fits) Reserve(CacheFiles::Footprint(file.size()));
    if (file.size() <= kDownloadPiece) {
      ASSIGN_OR_RETURN(Blob blob, ReadWhole(context, file));
      if (fits && writer.Append(blob.bytes)) writer.Publish();
      return blob;
    }
    // A read that reaches the end proves that those before it were of one version, so it comes
    // last.
    const uint64_t body = file.size() - kDownloadTail;
    std::array<Blob, kDownloadPiecesAtOnce> pieces;
    bool has_room = true;
    const auto read = [&](size_t piece) -> absl::Status {
      const uint64_t start = piece * kDownloadPiece;
      ASSIGN_OR_RETURN(pieces.at(piece % pieces.size()),
                       file.ReadBlob(context, start, std::min(kDownloadPiece, body - start)));
      return absl::OkStatus();
    };
    const auto write = [&](size_t piece) {
      has_room = writer.Append(std::exchange(pieces.at(piece % pieces.size()), {}).bytes);
      return has_room ? absl::OkStatus() : absl::AbortedError("the cache's disk is full");
    };
    const absl::Status status = RemoteThreads::Get().tasks.Pipeline((body - 1) / kDownloadPiece + 1,
                                                                    pieces.size(), read, write);
    if (!has_room) return ReadWhole(context, file);
    RETURN_IF_ERROR(status);
    ASSIGN_OR_RETURN(const Blob tail, file.ReadBlob(context, body, kDownloadTail));
    if (!writer.Append(tail.bytes)) return ReadWhole(context, file);
    if (fits) writer.Publish();
    absl::StatusOr<Blob> blob = writer.Map();
    return blob.ok() ? blob : ReadWhole(context, file);
  }

  const std::string directory_;
  const std::string root_;
  const uint64_t max_bytes_;
  const CacheFiles files_;
  CacheDatabase database_;
  SmallCache<bool> fetched_{1 << 17};
  std::atomic<uint64_t> spare_bytes_ = 0;
  std::atomic<bool> is_evicting_ = false;
  std::atomic<bool> has_recounted_ = false;
  SingleFlight<Blob> loads_;
};

}  // namespace

absl::Status CheckCache(const CacheOptions& options) { return DiskCache(options).Check(); }

std::unique_ptr<Cache> Cache::Open(const CacheOptions& options) {
  return std::make_unique<DiskCache>(options);
}

}  // namespace saiplan::storage
