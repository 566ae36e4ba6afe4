#include "client/cli/full/export_folder.h"

#include <arrow/filesystem/localfs.h>
#include <arrow/io/interfaces.h>

#include <filesystem>
#include <random>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"
#include "client/cli/output.h"
#include "client/cli/request.h"
#include "proto/arrow_status.h"
#include "storage/bucket/bucket_connection.h"

namespace saiplan::cli {
namespace {

namespace fs = arrow::fs;
using Stream = std::shared_ptr<arrow::io::OutputStream>;

constexpr char kMarker[] = "_SUCCESS";
constexpr char kDraft[] = ".draft";

// Files are written under names that no reader takes for Parquet, until Commit.
class Folder : public ExportFolder {
 public:
  Folder(std::shared_ptr<fs::FileSystem> files, std::string path, std::string name, bool overwrite)
      : files_(std::move(files)),
        path_(std::move(path)),
        name_(std::move(name)),
        overwrite_(overwrite) {}

  std::string name() const override { return name_; }

  // What Commit would replace.
  absl::StatusOr<std::vector<fs::FileInfo>> OldFiles(std::string_view own_drafts = "") const {
    ASSIGN_OR_RETURN(const fs::FileInfo place, FromArrow(files_->GetFileInfo(path_)));
    if (place.IsFile())
      return absl::AlreadyExistsError(absl::StrCat(name_, " is a file, not a folder"));
    fs::FileSelector all;
    all.base_dir = path_;
    all.recursive = all.allow_not_found = true;
    ASSIGN_OR_RETURN(std::vector<fs::FileInfo> found, FromArrow(files_->GetFileInfo(all)));
    std::erase_if(found, [&](const fs::FileInfo& file) {
      return !file.IsFile() || (!own_drafts.empty() && file.path().starts_with(own_drafts));
    });
    for (const fs::FileInfo& file : found) {
      const std::string base = file.base_name();
      if (!overwrite_) return AlreadyThere(name_);
      if (base != kMarker &&
          !(base.starts_with("part-") && (base.ends_with(".parquet") || base.ends_with(kDraft)))) {
        return absl::FailedPreconditionError(absl::StrCat(
            name_, " holds ", base, ", which is no part of an export; nothing was replaced"));
      }
    }
    return found;
  }

 protected:
  std::vector<std::string> Stems() {
    const Lock lock(mutex_);
    return stems_;
  }

  absl::StatusOr<Stream> CreateDraft(const std::string& drafts, const std::string& stem) {
    const Lock lock(mutex_);
    stems_.push_back(stem);
    return FromArrow(files_->OpenOutputStream(absl::StrCat(drafts, "/", stem, kDraft)));
  }

  absl::Status Mark(const std::string& folder) {
    ASSIGN_OR_RETURN(const Stream marker,
                     FromArrow(files_->OpenOutputStream(folder + "/" + kMarker)));
    return FromArrow(marker->Close());
  }

  const std::shared_ptr<fs::FileSystem> files_;
  const std::string path_;
  const std::string name_;
  const bool overwrite_;
  Mutex mutex_;
  std::vector<std::string> stems_ ABSL_GUARDED_BY(mutex_);
};

// Made beside its place, and renamed into it whole.
class LocalFolder final : public Folder {
 public:
  LocalFolder(const std::string& name, bool overwrite)
      : Folder(std::make_shared<fs::LocalFileSystem>(), Resolved(name), name, overwrite),
        drafts_(DraftName(path_)) {}

  ~LocalFolder() override {
    std::error_code ignored;
    std::filesystem::remove_all(drafts_, ignored);
  }

  absl::StatusOr<Stream> Create(const std::string& stem) override {
    const std::filesystem::path file = absl::StrCat(drafts_, "/", stem);
    RETURN_IF_ERROR(FromArrow(files_->CreateDir(file.parent_path())));
    return CreateDraft(drafts_, stem);
  }

  absl::Status Commit() override {
    RETURN_IF_ERROR(OldFiles().status());
    for (const std::string& stem : Stems()) {
      const std::string file = absl::StrCat(drafts_, "/", stem);
      RETURN_IF_ERROR(FromArrow(files_->Move(file + kDraft, file + ".parquet")));
    }
    RETURN_IF_ERROR(Mark(drafts_));
    std::error_code absent;
    const std::filesystem::file_status old = std::filesystem::status(path_, absent);
    if (!exists(old)) return FromArrow(files_->Move(drafts_, path_));
    std::filesystem::permissions(drafts_, old.permissions());
    // The old folder is set aside until the new one is in place.
    const std::string aside = DraftName(path_);
    RETURN_IF_ERROR(FromArrow(files_->Move(path_, aside)));
    const absl::Status moved = FromArrow(files_->Move(drafts_, path_));
    RETURN_IF_ERROR(FromArrow(moved.ok() ? files_->DeleteDir(aside) : files_->Move(aside, path_)));
    return moved;
  }

 private:
  static std::string Resolved(const std::string& name) {
    return (std::filesystem::weakly_canonical(std::filesystem::absolute(name)) / "").parent_path();
  }

  const std::string drafts_;
};

// A bucket renames no folder, so only the marker tells a whole export.
class BucketFolder final : public Folder {
 public:
  using Folder::Folder;

  ~BucketFolder() override {
    for (const std::string& file : published_) std::ignore = files_->DeleteFile(file);
    if (!stems_.empty()) std::ignore = files_->DeleteDir(drafts_);
  }

  absl::StatusOr<Stream> Create(const std::string& stem) override {
    return CreateDraft(drafts_, stem);
  }

  absl::Status Commit() override {
    ASSIGN_OR_RETURN(std::vector<fs::FileInfo> old, OldFiles(drafts_));
    const auto is_marker = [](const fs::FileInfo& file) { return file.base_name() == kMarker; };
    if (std::erase_if(old, is_marker) > 0) {
      RETURN_IF_ERROR(FromArrow(files_->DeleteFile(absl::StrCat(path_, "/", kMarker))));
    }
    for (const std::string& stem : Stems()) {
      published_.push_back(absl::StrCat(path_, "/", stem, "-", run_, ".parquet"));
      RETURN_IF_ERROR(
          FromArrow(files_->Move(absl::StrCat(drafts_, "/", stem, kDraft), published_.back())));
    }
    published_.clear();
    for (const fs::FileInfo& file : old)
      RETURN_IF_ERROR(FromArrow(files_->DeleteFile(file.path())));
    return Mark(path_);
  }

 private:
  const std::string run_ = absl::StrCat(absl::Hex(std::random_device()(), absl::kZeroPad8));
  const std::string drafts_ = absl::StrCat(path_, "/_draft-", run_);
  std::vector<std::string> published_;  // To take back if Commit fails.
};

}  // namespace

absl::StatusOr<std::unique_ptr<ExportFolder>> ExportFolder::Open(
    const std::string& path, bool overwrite, const storage::BucketOptions& secrets) {
  std::unique_ptr<Folder> folder;
  if (IsUrl(path)) {
    ASSIGN_OR_RETURN(const storage::Location location, storage::Location::Parse(path));
    if (location.is_local() || location.is_sidecar() || location.medusa) {
      return Invalid("--output must be a path, or an s3, gs or abfs URL");
    }
    ASSIGN_OR_RETURN(const storage::BucketPath bucket, storage::ConnectToWrite(location, secrets));
    folder = std::make_unique<BucketFolder>(bucket.file_system, bucket.path, location.ToString(),
                                            overwrite);
  } else {
    folder = std::make_unique<LocalFolder>(path, overwrite);
  }
  RETURN_IF_ERROR(folder->OldFiles().status());
  return folder;
}

}  // namespace saiplan::cli
