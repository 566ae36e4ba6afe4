#include <arrow/filesystem/filesystem.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/io_util.h>
#include <arrow/util/key_value_metadata.h>

#include "absl/strings/escaping.h"
#include "storage/bucket/object_store.h"

namespace saiplan::storage {
namespace {

namespace fs = arrow::fs;

class ArrowStore final : public ObjectStore {
 public:
  ArrowStore(std::shared_ptr<fs::FileSystem> files, std::string bucket)
      : files_(std::move(files)), bucket_(std::move(bucket)) {}

  arrow::Result<ObjectPage> List(const std::string& folder,
                                 const std::string& /*page*/) const override {
    fs::FileSelector selector;
    selector.base_dir = bucket_ + folder;
    ARROW_ASSIGN_OR_RAISE(const fs::FileInfoVector infos, files_->GetFileInfo(selector));
    ObjectPage page;
    for (const fs::FileInfo& info : infos) {
      if (info.IsDirectory()) {
        page.folders.push_back(info.base_name());
      } else if (info.size() >= 0) {
        page.objects.push_back({folder + "/" + info.base_name(), static_cast<uint64_t>(info.size()),
                                absl::FromUnixNanos(info.mtime().time_since_epoch().count())});
      }
    }
    return page;
  }

  arrow::Status Read(const ObjectInfo& object, uint64_t offset,
                     std::span<char> out) const override {
    // With the size at hand, opening takes no request.
    fs::FileInfo info(bucket_ + object.key, fs::FileType::File);
    info.set_size(static_cast<int64_t>(object.size));
    ARROW_ASSIGN_OR_RAISE(const auto file, files_->OpenInputFile(info));
    ARROW_ASSIGN_OR_RAISE(const int64_t read,
                          file->ReadAt(static_cast<int64_t>(offset), std::ssize(out), out.data()));
    return read == std::ssize(out) ? arrow::Status::OK() : Resized();
  }

  arrow::Result<std::string> FetchTag(const ObjectInfo& object) const override {
    ARROW_ASSIGN_OR_RAISE(const auto file, files_->OpenInputFile(bucket_ + object.key));
    ARROW_ASSIGN_OR_RAISE(const uint64_t size, file->GetSize());
    if (size != object.size) return Resized();
    ARROW_ASSIGN_OR_RAISE(const auto tags, file->ReadMetadata());
    const auto tag = [&](const char* name) { return tags ? tags->Get(name).ValueOr("") : ""; };
    std::string md5;
    if (absl::Base64Unescape(tag("md5Hash"), &md5) && !md5.empty())
      return absl::BytesToHexString(md5);
    return tag("ETag") + tag("generation");
  }

 private:
  static arrow::Status Resized() { return arrow::internal::IOErrorFromErrno(ENOENT, "resized"); }

  const std::shared_ptr<fs::FileSystem> files_;
  const std::string bucket_;
};

}  // namespace

std::shared_ptr<ObjectStore> ArrowObjects(std::shared_ptr<fs::FileSystem> files,
                                          std::string bucket) {
  return std::make_shared<ArrowStore>(std::move(files), std::move(bucket));
}

}  // namespace saiplan::storage
