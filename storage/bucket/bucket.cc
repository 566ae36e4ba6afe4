#include "storage/bucket/bucket.h"

#include <arrow/filesystem/filesystem.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/key_value_metadata.h>
#include <openssl/evp.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/digest.h"
#include "base/large_array.h"
#include "base/single_flight.h"
#include "base/small_cache.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "storage/bucket/bucket_connection.h"
#include "storage/file/link.h"
#include "storage/file/local_file.h"
#include "storage/file/remote_file.h"

namespace saiplan::storage {
namespace {

namespace fs = arrow::fs;

// An upload in parts gets an ETag that is no MD5, and S3's parts are no smaller than this.
constexpr uint64_t kLargestSinglePart = 5 << 20;
// A store's times count whole seconds, by its own clock: only an old one proves an object
// unchanged.
constexpr absl::Duration kSettled = absl::Minutes(15);

Link& BucketLink() {
  static absl::NoDestructor<Link> link(RemoteThreads::kMostRequests);
  return *link;
}

std::string Md5(std::string_view bytes) {
  std::string sum(16, '\0');
  EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(sum.data()), nullptr,
             EVP_md5(), nullptr);
  return sum;
}

// One object as the store described it.
struct Object {
  FileSystemPtr file_system;
  std::shared_ptr<Throttle> throttle;
  fs::FileInfo info;
  std::string bucket_url;
  std::string url;
  // Shared by a folder's objects, and set once one's version has proved to be its MD5.
  std::shared_ptr<std::atomic<bool>> versions_are_md5;
  mutable SingleFlight<std::string> version;

  // A hash of the content where the store has one, so that copies share an entry in the cache.
  absl::StatusOr<std::string> FetchVersion(const Context& context) const {
    using Tags = std::pair<int64_t, std::shared_ptr<const arrow::KeyValueMetadata>>;
    const absl::Time start = absl::Now();
    const absl::StatusOr<Tags> tags =
        Await<Tags>(context, [files = file_system, path = info.path()]() -> arrow::Result<Tags> {
          ARROW_ASSIGN_OR_RAISE(const auto file, files->OpenInputFile(path));
          ARROW_ASSIGN_OR_RAISE(const int64_t size, file->GetSize());
          ARROW_ASSIGN_OR_RAISE(auto metadata, file->ReadMetadata());
          return Tags(size, std::move(metadata));
        });
    if (absl::IsNotFound(tags.status()) || (tags.ok() && tags->first != info.size()))
      return Changed(url);
    RETURN_IF_ERROR(About(url, tags.status()));
    BucketLink().Record(0, absl::Now() - start, absl::Now());
    const auto tag = [&](const char* name) {
      return tags->second ? tags->second->Get(name).ValueOr("") : "";
    };
    std::string etag = absl::AsciiStrToLower(tag("ETag"));
    std::erase(etag, '"');
    std::string md5;
    if (etag.substr(0, etag.find('-')).size() == 32) return etag;
    if (absl::Base64Unescape(tag("md5Hash"), &md5) && !md5.empty())
      return absl::BytesToHexString(md5);
    return absl::StrCat(url, etag, tag("generation"), info.mtime().time_since_epoch().count());
  }

  absl::StatusOr<std::string> Version(const Context& context) const {
    return version.Keep(context, [&]() -> absl::StatusOr<std::string> {
      if (absl::Now() - modified() < kSettled) return FetchVersion(context);
      static absl::NoDestructor<SmallCache<std::string>> settled(1 << 17);
      const std::string key =
          Digest().Add(url).Add(info.size()).Add(absl::ToUnixNanos(modified())).Hex();
      ASSIGN_OR_RETURN(const auto known,
                       settled->Get(key, 1, [&] { return FetchVersion(context); }));
      return *known;
    });
  }

  absl::Time modified() const {
    return absl::FromUnixNanos(info.mtime().time_since_epoch().count());
  }
};

class BucketFile final : public RemoteFile {
 public:
  BucketFile(std::shared_ptr<const Object> object, std::shared_ptr<const Object> statistics)
      : object_(std::move(object)),
        statistics_(std::move(statistics)),
        name_(object_->info.base_name()) {}

  const std::string& name() const override { return name_; }
  std::string location() const override { return object_->url; }
  uint64_t size() const override { return object_->info.size(); }

  const Link* link() const override { return &BucketLink(); }

  std::string Place() const override {
    return Digest().Add(object_->bucket_url).Add(name_).Add(size()).Hex();
  }

  absl::StatusOr<std::string> Identity(const Context& context) const override {
    Digest digest;
    digest.Add(Place());
    for (const Object* object : {object_.get(), statistics_.get()}) {
      if (object == nullptr || object->info.size() == 0) continue;
      ASSIGN_OR_RETURN(const std::string version, object->Version(context));
      digest.Add(version);
    }
    return digest.Hex();
  }

  absl::Status ReadAt(const Context& context, uint64_t offset, std::span<char> out) const override {
    RETURN_IF_ERROR(CheckBounds(*this, offset, out.size()));
    if (out.empty()) return absl::OkStatus();
    const bool is_whole = out.size() == size();
    const bool vouches_for_itself = is_whole && size() <= kLargestSinglePart &&
                                    !IsDataFile(name_) && *object_->versions_are_md5;
    if (!vouches_for_itself) RETURN_IF_ERROR(object_->Version(context).status());
    const absl::Time start = absl::Now();
    RETURN_IF_ERROR(object_->throttle->Take(context, out.size()));
    // The call fills a buffer of its own, since it may outlive `out`.
    ASSIGN_OR_RETURN(LargeArrays memory, LargeArrays::Make(context, out.size()));
    char* const bytes = memory.Take<char>(out.size()).data();
    const absl::StatusOr<int64_t> read = Await<int64_t>(
        context,
        [object = object_, memory, bytes, offset,
         size = std::ssize(out)]() -> arrow::Result<int64_t> {
          ARROW_ASSIGN_OR_RAISE(const auto file, object->file_system->OpenInputFile(object->info));
          return file->ReadAt(static_cast<int64_t>(offset), size, bytes);
        });
    if (absl::IsNotFound(read.status()) || (read.ok() && *read != std::ssize(out)))
      return Changed(location());
    RETURN_IF_ERROR(About(location(), read.status()));
    BucketLink().Record(out.size(), absl::Now() - start, absl::Now());
    std::memcpy(out.data(), bytes, out.size());
    context.bytes_downloaded += out.size();

    // Arrow's reads are not conditional, so a download ends with proof that it was of one version.
    if (offset + out.size() < size()) return absl::OkStatus();
    const std::string md5 = is_whole ? absl::BytesToHexString(Md5({out.data(), out.size()})) : "";
    ASSIGN_OR_RETURN(const std::string version,
                     object_->version.Keep(context, [&] { return md5; }));
    if (version == md5) {
      *object_->versions_are_md5 = true;
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const std::string latest, object_->FetchVersion(context));
    return latest == version ? absl::OkStatus() : Changed(location());
  }

 private:
  const std::shared_ptr<const Object> object_;
  // Of the same SSTable. Equal bytes mean other timestamps under another header.
  const std::shared_ptr<const Object> statistics_;
  const std::string name_;
};

class Bucket final : public Store {
 public:
  Bucket(Location root, BucketPath opened, std::shared_ptr<Throttle> throttle)
      : root_(std::move(root)), opened_(std::move(opened)), throttle_(std::move(throttle)) {}

  absl::StatusOr<Listing> List(const Context& context, const std::string& path) const override {
    const std::string url = UrlOf(path);
    fs::FileSelector selector;
    selector.base_dir = opened_.path + path;
    ASSIGN_OR_RETURN(
        fs::FileInfoVector infos,
        About(url, Await<fs::FileInfoVector>(context, [files = opened_.file_system, selector] {
                return files->GetFileInfo(selector);
              })));
    Listing listing{.path = path};
    std::map<std::string, std::shared_ptr<const Object>> objects;
    const auto versions_are_md5 = std::make_shared<std::atomic<bool>>(false);
    for (fs::FileInfo& info : infos) {
      const std::string name = info.base_name();
      if (IsUnread(name)) continue;
      if (info.IsDirectory()) {
        listing.folders.push_back(name);
      } else if (info.size() >= 0) {
        objects[name] =
            std::make_shared<Object>(opened_.file_system, throttle_, std::move(info), UrlOf(""),
                                     absl::StrCat(url, "/", name), versions_are_md5);
      }
    }
    for (const auto& [name, object] : objects) {
      const auto statistics =
          IsDataFile(name)
              ? objects.find(absl::StrCat(absl::StripSuffix(name, "Data.db"), "Statistics.db"))
              : objects.end();
      listing.files.push_back(std::make_shared<BucketFile>(
          object, statistics == objects.end() ? nullptr : statistics->second));
    }
    std::ranges::sort(listing.folders);
    return listing;
  }

 private:
  std::string UrlOf(const std::string& path) const {
    Location location = root_;
    location.path = path;
    return location.ToString();
  }

  const Location root_;
  const BucketPath opened_;
  const std::shared_ptr<Throttle> throttle_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> BucketStore(const Context& context, const Location& location,
                                                   const BucketOptions& options,
                                                   std::shared_ptr<Throttle> throttle) {
  Location root{.scheme = location.scheme, .authority = location.authority};
  ASSIGN_OR_RETURN(BucketPath opened, OpenBucket(context, location, options));
  opened.path.resize(opened.path.size() - location.path.size());
  return std::make_unique<Bucket>(std::move(root), std::move(opened), std::move(throttle));
}

}  // namespace saiplan::storage
