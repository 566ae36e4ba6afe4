#include "client/cli/full/export_folder.h"

#include <arrow/buffer.h>
#include <arrow/filesystem/localfs.h>
#include <arrow/io/interfaces.h>

#include <filesystem>
#include <nlohmann/json.hpp>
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
constexpr int64_t kMaxReceiptBytes = 4096;

nlohmann::json ToJson(const ExportFolder::Receipt& receipt, size_t files) {
  return {{"version", 1},
          {"fingerprint", receipt.fingerprint},
          {"rows", receipt.rows},
          {"files", files}};
}

// Files are written under names that no reader takes for Parquet, until Commit.
class Folder : public ExportFolder {
 public:
  Folder(std::shared_ptr<fs::FileSystem> files, std::string path, std::string name, bool overwrite)
      : files_(std::move(files)),
        path_(std::move(path)),
        name_(std::move(name)),
        overwrite_(overwrite) {}

  std::string name() const override { return name_; }

  absl::Status CheckFree() const override { return OldFiles().status(); }

  std::optional<uint64_t> RowsIfDone(const std::string& fingerprint) const override {
    const auto marker = files_->OpenInputFile(absl::StrCat(path_, "/", kMarker));
    if (!marker.ok()) return std::nullopt;
    const auto text = (*marker)->Read(kMaxReceiptBytes);
    if (!text.ok()) return std::nullopt;
    const auto receipt =
        nlohmann::json::parse((*text)->ToString(), nullptr, /*allow_exceptions=*/false);
    const auto is_part = [](const fs::FileInfo& file) { return file.extension() == "parquet"; };
    const auto files =
        std::ranges::count_if(AllFiles().value_or(std::vector<fs::FileInfo>()), is_part);
    if (!receipt.contains("rows") || !receipt["rows"].is_number_unsigned()) return std::nullopt;
    const Receipt found = {fingerprint, receipt["rows"].get<uint64_t>()};
    return receipt == ToJson(found, files) ? std::optional(found.rows) : std::nullopt;
  }

 protected:
  absl::StatusOr<std::vector<fs::FileInfo>> AllFiles() const {
    ASSIGN_OR_RETURN(const fs::FileInfo place, FromArrow(files_->GetFileInfo(path_)));
    if (place.IsFile())
      return absl::AlreadyExistsError(absl::StrCat(name_, " is a file, not a folder"));
    fs::FileSelector all;
    all.base_dir = path_;
    all.recursive = all.allow_not_found = true;
    ASSIGN_OR_RETURN(std::vector<fs::FileInfo> found, FromArrow(files_->GetFileInfo(all)));
    std::erase_if(found, [](const fs::FileInfo& file) { return !file.IsFile(); });
    return found;
  }

  // What Commit would replace.
  absl::StatusOr<std::vector<fs::FileInfo>> OldFiles(std::string_view own_drafts = "") const {
    ASSIGN_OR_RETURN(std::vector<fs::FileInfo> found, AllFiles());
    std::erase_if(found, [&](const fs::FileInfo& file) {
      return !own_drafts.empty() && file.path().starts_with(own_drafts);
    });
    for (const fs::FileInfo& file : found) {
      const std::string base = file.base_name();
      const bool is_draft = base.starts_with("part-") && base.ends_with(kDraft);
      if (!overwrite_ && !is_draft) return AlreadyThere(name_);
      if (base != kMarker && !is_draft &&
          !(base.starts_with("part-") && base.ends_with(".parquet"))) {
        return absl::FailedPreconditionError(absl::StrCat(
            name_, " holds ", base, ", which is no part of an export; nothing was replaced"));
      }
    }
    return found;
  }

  std::vector<std::string> Stems() {
    const Lock lock(mutex_);
    return stems_;
  }

  absl::StatusOr<Stream> CreateDraft(const std::string& drafts, const std::string& stem) {
    const Lock lock(mutex_);
    stems_.push_back(stem);
    return FromArrow(files_->OpenOutputStream(absl::StrCat(drafts, "/", stem, kDraft)));
  }

  absl::Status Mark(const std::string& folder, const std::optional<Receipt>& receipt) {
    ASSIGN_OR_RETURN(const Stream marker,
                     FromArrow(files_->OpenOutputStream(folder + "/" + kMarker)));
    if (receipt)
      RETURN_IF_ERROR(FromArrow(marker->Write(ToJson(*receipt, Stems().size()).dump() + "\n")));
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

  absl::Status Commit(const std::optional<Receipt>& receipt) override {
    RETURN_IF_ERROR(OldFiles().status());
    for (const std::string& stem : Stems()) {
      const std::string file = absl::StrCat(drafts_, "/", stem);
      RETURN_IF_ERROR(FromArrow(files_->Move(file + kDraft, file + ".parquet")));
    }
    RETURN_IF_ERROR(Mark(drafts_, receipt));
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

  absl::Status Commit(const std::optional<Receipt>& receipt) override {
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
    return Mark(path_, receipt);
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
  return folder;
}

}  // namespace saiplan::cli
