#include "storage/cache/cache_database.h"

#include <fcntl.h>
#include <rocksdb/db.h>
#include <rocksdb/file_system.h>
#include <rocksdb/write_batch.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <atomic>
#include <filesystem>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/bytes.h"
#include "base/digest.h"

namespace saiplan::storage {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

constexpr uint64_t kLongestLog = 128 << 10;
// A use that follows the last one sooner than this is not worth opening the database for writing.
constexpr absl::Duration kUseGrain = absl::Minutes(1);

// "v<name>" holds a value and its checksum; "c<name>" its size and last use.
std::string ValueKey(std::string_view name) { return absl::StrCat("v", name); }
std::string CatalogueKey(std::string_view name) { return absl::StrCat("c", name); }

std::string CatalogueLine(uint64_t size) {
  std::string line;
  AppendLittle(size, line);
  AppendLittle(absl::GetCurrentTimeNanos(), line);
  return line;
}

CacheEntry ParseCatalogueLine(std::string name, std::string_view line) {
  ByteReader reader(line);
  return {.name = std::move(name),
          .bytes = CacheDatabase::Footprint(reader.Little<uint64_t>()),
          .used = absl::FromUnixNanos(reader.Little<int64_t>())};
}

// Makes files private, and never syncs: syncs are most of what opening a database costs.
class ScratchFileSystem final : public rocksdb::FileSystemWrapper {
 public:
  ScratchFileSystem() : FileSystemWrapper(FileSystem::Default()) {}
  const char* Name() const override { return "ScratchFileSystem"; }

  IOStatus NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file,
                           IODebugContext* debug) override {
    IOStatus status = target()->NewWritableFile(path, options, file, debug);
    if (!status.ok()) return status;
    chmod(path.c_str(), 0600);
    *file = std::make_unique<UnsyncedFile>(std::move(*file));
    return status;
  }
  IOStatus NewDirectory(const std::string&, const IOOptions&,
                        std::unique_ptr<rocksdb::FSDirectory>* directory,
                        IODebugContext*) override {
    *directory = std::make_unique<UnsyncedDirectory>();
    return IOStatus::OK();
  }
  // A Session holds the lock.
  IOStatus LockFile(const std::string&, const IOOptions&, rocksdb::FileLock** lock,
                    IODebugContext*) override {
    *lock = nullptr;
    return IOStatus::OK();
  }

 private:
  struct UnsyncedFile final : rocksdb::FSWritableFileOwnerWrapper {
    using FSWritableFileOwnerWrapper::FSWritableFileOwnerWrapper;
    IOStatus Sync(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }
    IOStatus Fsync(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }
  };
  struct UnsyncedDirectory final : rocksdb::FSDirectory {
    IOStatus Fsync(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }
    IOStatus Close(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }
  };
};

struct SilentLogger final : rocksdb::Logger {
  using Logger::Logv;
  void Logv(const char*, va_list) override {}
};

rocksdb::Options DatabaseOptions() {
  static const absl::NoDestructor<std::unique_ptr<rocksdb::Env>> environment(
      rocksdb::NewCompositeEnv(std::make_shared<ScratchFileSystem>()));
  rocksdb::Options options;
  options.env = environment->get();
  options.info_log = std::make_shared<SilentLogger>();
  options.create_if_missing = true;
  options.compression = rocksdb::kNoCompression;
  options.write_buffer_size = 8 << 20;
  options.max_open_files = 64;
  options.max_file_opening_threads = 1;
  options.allow_fallocate = false;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  options.max_bgerror_resume_count = 0;
  return options;
}

}  // namespace

// One opening of the database: for writing if `folder` is locked, else for reading.
class CacheDatabase::Session {
 public:
  Session(const std::string& directory, Descriptor folder, bool is_locked)
      : directory_(directory), folder_(std::move(folder)), writable_(is_locked) {
    if (!writable_) {
      rocksdb::DB::OpenForReadOnly(DatabaseOptions(), directory, &db_).PermitUncheckedError();
    } else if (!rocksdb::DB::Open(DatabaseOptions(), directory, &db_).ok()) {
      Erase();
      rocksdb::DB::Open(DatabaseOptions(), directory, &db_).PermitUncheckedError();
    }
  }

  ~Session() {
    // Each reader would replay what stays in the log.
    if (writable() && written_ > kLongestLog) db_->Flush({}).PermitUncheckedError();
    // Each short-lived command leaves one more small file, and ends before they can be merged.
    std::string files;
    if (writable() && db_->GetProperty("rocksdb.num-files-at-level0", &files) && files.size() > 1) {
      rocksdb::WaitForCompactOptions wait;
      wait.timeout = std::chrono::seconds(2);
      db_->WaitForCompact(wait).PermitUncheckedError();
    }
    db_.reset();
    if (writable_ && damaged_ && folder_.IsAt(directory_)) Erase();
  }

  rocksdb::DB* db() const { return db_.get(); }
  bool writable() const { return db_ && writable_ && !failed_; }

  // Whether a new session would do better.
  bool IsStale() const { return !db_ || failed_ || !folder_.IsAt(directory_); }

  bool Check(const rocksdb::Status& status) {
    if (status.ok()) return true;
    if (status.IsNotFound() || status.IsIncomplete()) return false;
    failed_ = true;
    if (!status.IsNoSpace()) damaged_ = true;
    return false;
  }

  bool Apply(rocksdb::WriteBatch& batch) {
    rocksdb::WriteOptions options;
    options.no_slowdown = true;
    written_ += batch.GetDataSize();
    return writable() && Check(db_->Write(options, &batch));
  }

 private:
  void Erase() const {
    std::error_code error;
    std::error_code ignored;
    for (std::filesystem::directory_iterator item(directory_, error), end; item != end;
         item.increment(error)) {
      std::filesystem::remove_all(item->path(), ignored);
    }
  }

  const std::string directory_;
  const Descriptor folder_;
  std::unique_ptr<rocksdb::DB> db_;
  const bool writable_;
  std::atomic<uint64_t> written_ = 0;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> damaged_ = false;
};

void CacheDatabase::DropIfStale() {
  if (absl::Now() < next_review_) return;
  next_review_ = absl::Now() + absl::Seconds(1);
  if (session_ && session_->IsStale()) session_.reset();
}

std::shared_ptr<CacheDatabase::Session> CacheDatabase::ForReading() {
  const Lock lock(mutex_);
  DropIfStale();
  if (!session_) {
    Descriptor folder = Descriptor::Open(directory_, O_RDONLY | O_DIRECTORY);
    if (!folder) return nullptr;
    session_ = std::make_shared<Session>(directory_, std::move(folder), false);
  }
  return session_->db() != nullptr ? session_ : nullptr;
}

std::shared_ptr<CacheDatabase::Session> CacheDatabase::ForWriting() {
  const Lock lock(mutex_);
  DropIfStale();
  if (session_ && session_->writable()) return session_;
  if (absl::Now() < next_claim_) return nullptr;
  next_claim_ = absl::Now() + absl::Seconds(1);
  mkdir(directory_.c_str(), 0700);
  Descriptor folder = Descriptor::Open(directory_, O_RDONLY | O_DIRECTORY);
  if (!folder || flock(folder.number(), LOCK_EX | LOCK_NB) != 0) return nullptr;
  session_ = std::make_shared<Session>(directory_, std::move(folder), true);
  return session_->writable() ? session_ : nullptr;
}

std::optional<Blob> CacheDatabase::Read(const std::string& name) {
  std::shared_ptr<Session> session = ForReading();
  if (!session) return std::nullopt;
  auto value = std::make_shared<std::string>();
  if (!session->Check(session->db()->Get({}, ValueKey(name), value.get()))) return std::nullopt;
  if (value->size() < sizeof(uint64_t)) return std::nullopt;
  const std::string_view bytes(value->data(), value->size() - sizeof(uint64_t));
  if (Checksum(bytes, Checksum(name)) != LoadLittle<uint64_t>(value->data() + bytes.size())) {
    return std::nullopt;
  }
  if (std::string line; !session->writable() &&
                        session->Check(session->db()->Get({}, CatalogueKey(name), &line)) &&
                        absl::Now() - ParseCatalogueLine(name, line).used > kUseGrain) {
    session = ForWriting();
  }
  rocksdb::WriteBatch batch;
  batch.Put(CatalogueKey(name), CatalogueLine(bytes.size())).PermitUncheckedError();
  if (session) session->Apply(batch);
  return Blob{bytes, std::move(value)};
}

bool CacheDatabase::Write(const std::string& name, std::string value) {
  const std::shared_ptr<Session> session = ForWriting();
  if (!session) return false;
  rocksdb::WriteBatch batch;
  batch.Put(CatalogueKey(name), CatalogueLine(value.size())).PermitUncheckedError();
  AppendLittle(Checksum(value, Checksum(name)), value);
  batch.Put(ValueKey(name), value).PermitUncheckedError();
  return session->Apply(batch);
}

void CacheDatabase::Remove(std::span<const std::string> names) {
  if (names.empty()) return;
  const std::shared_ptr<Session> session = ForWriting();
  if (!session) return;
  rocksdb::WriteBatch batch;
  for (const std::string& name : names) {
    batch.Delete(CatalogueKey(name)).PermitUncheckedError();
    batch.Delete(ValueKey(name)).PermitUncheckedError();
  }
  // Only a compaction gives the space back.
  if (session->Apply(batch)) session->Check(session->db()->CompactRange({}, nullptr, nullptr));
}

std::vector<CacheEntry> CacheDatabase::List() {
  std::vector<CacheEntry> entries;
  const std::shared_ptr<Session> session = ForReading();
  if (!session) return entries;
  const std::unique_ptr<rocksdb::Iterator> line(session->db()->NewIterator({}));
  for (line->Seek("c"); line->Valid() && line->key().starts_with("c"); line->Next()) {
    entries.push_back(
        ParseCatalogueLine(line->key().ToString().substr(1), line->value().ToStringView()));
  }
  session->Check(line->status());
  return entries;
}

void CacheDatabase::Close() {
  const Lock lock(mutex_);
  session_.reset();
  next_claim_ = absl::InfinitePast();
}

}  // namespace saiplan::storage
