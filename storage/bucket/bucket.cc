#include "storage/bucket/bucket.h"

#include <openssl/evp.h>

#include <algorithm>
#include <atomic>

#include "absl/base/no_destructor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/digest.h"
#include "base/large_array.h"
#include "base/single_flight.h"
#include "base/small_cache.h"
#include "base/status.h"
#include "storage/bucket/bucket_connection.h"
#include "storage/file/link.h"
#include "storage/file/local_file.h"
#include "storage/file/remote_file.h"

namespace saiplan::storage {
namespace {

// A larger object may have been uploaded in parts, and then has no MD5.
constexpr uint64_t kLargestSinglePart = 5 << 20;
// A store's times count whole seconds, by its own clock: only an old one proves an object
// unchanged.
constexpr absl::Duration kSettled = absl::Minutes(15);

// A request for a little metadata.
template <typename T, typename Call>
absl::StatusOr<T> AskFor(const Context& context, const BucketConnection& bucket, const Call& call) {
  const BucketCall owned = [objects = bucket.objects, call] {
    return call(*objects).template As<std::any>();
  };
  ASSIGN_OR_RETURN(std::any answer, AskBucket(context, bucket.link, 0, [&] { return owned; }));
  return std::any_cast<T>(std::move(answer));
}

std::string Md5(std::string_view bytes) {
  std::string sum(16, '\0');
  EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(sum.data()), nullptr,
             EVP_md5(), nullptr);
  return sum;
}

// One object as the store described it.
struct Object {
  BucketConnection bucket;
  std::shared_ptr<Throttle> throttle;
  ObjectInfo info;
  std::string bucket_url;
  std::string url;
  // Shared by a folder's objects, and set once one's version has proved to be its MD5.
  std::shared_ptr<std::atomic<bool>> versions_are_md5;
  mutable SingleFlight<std::string> version;

  // A hash of the content where the tag is one, so that copies share an entry in the cache.
  std::string VersionOf(const std::string& tag) const {
    if (tag.substr(0, tag.find('-')).size() == 32) return tag;
    return absl::StrCat(url, tag, absl::ToUnixNanos(info.modified));
  }

  absl::StatusOr<std::string> FetchVersion(const Context& context) const {
    const absl::StatusOr<std::string> tag = AskFor<std::string>(
        context, bucket, [info = info](const ObjectStore& store) { return store.FetchTag(info); });
    if (absl::IsNotFound(tag.status())) return Changed(url);
    RETURN_IF_ERROR(About(url, tag.status()));
    return VersionOf(*tag);
  }

  absl::StatusOr<std::string> Version(const Context& context) const {
    if (info.tag) return VersionOf(*info.tag);
    return version.Keep(context, [&]() -> absl::StatusOr<std::string> {
      if (absl::Now() - info.modified < kSettled) return FetchVersion(context);
      static absl::NoDestructor<SmallCache<std::string>> settled(1 << 17);
      const std::string key =
          Digest().Add(url).Add(info.size).Add(absl::ToUnixNanos(info.modified)).Hex();
      ASSIGN_OR_RETURN(const auto known,
                       settled->Get(key, 1, [&] { return FetchVersion(context); }));
      return *known;
    });
  }

  absl::StatusOr<Blob> Download(const Context& context, uint64_t offset, uint64_t size) const {
    const auto prepare = [&]() -> absl::StatusOr<BucketCall> {
      RETURN_IF_ERROR(throttle->Take(context, size));
      ASSIGN_OR_RETURN(LargeArrays memory, LargeArrays::Make(context, size));
      return [objects = bucket.objects, info = info, offset, out = memory.Take<char>(size),
              owner = memory.owner()]() -> arrow::Result<std::any> {
        ARROW_RETURN_NOT_OK(objects->Read(info, offset, out));
        return std::any(Blob{{out.data(), out.size()}, owner});
      };
    };
    const absl::StatusOr<std::any> answer = AskBucket(context, bucket.link, size, prepare);
    if (absl::IsNotFound(answer.status())) return Changed(url);
    RETURN_IF_ERROR(About(url, answer.status()));
    context.bytes_downloaded += size;
    return std::any_cast<Blob>(*answer);
  }
};

std::string NameOf(const ObjectInfo& info) { return info.key.substr(info.key.rfind('/') + 1); }

class BucketFile final : public RemoteFile {
 public:
  BucketFile(std::shared_ptr<const Object> object, std::shared_ptr<const Object> statistics)
      : object_(std::move(object)),
        statistics_(std::move(statistics)),
        name_(NameOf(object_->info)) {}

  const std::string& name() const override { return name_; }
  std::string location() const override { return object_->url; }
  uint64_t size() const override { return object_->info.size; }

  absl::Time modified() const override { return object_->info.modified; }
  const Link* link() const override { return object_->bucket.link.get(); }

  std::string Place() const override {
    return Digest().Add(object_->bucket_url).Add(name_).Add(size()).Hex();
  }

  absl::StatusOr<std::string> Identity(const Context& context) const override {
    Digest digest;
    digest.Add(Place());
    for (const Object* object : {object_.get(), statistics_.get()}) {
      if (object == nullptr || object->info.size == 0) continue;
      ASSIGN_OR_RETURN(const std::string version, object->Version(context));
      digest.Add(version);
    }
    return digest.Hex();
  }

  absl::Status ReadAt(const Context& context, uint64_t offset, std::span<char> out) const override {
    ASSIGN_OR_RETURN(const Blob blob, ReadBlob(context, offset, out.size()));
    std::ranges::copy(blob.bytes, out.begin());
    return absl::OkStatus();
  }

  absl::StatusOr<Blob> ReadBlob(const Context& context, uint64_t offset,
                                uint64_t count) const override {
    RETURN_IF_ERROR(CheckBounds(*this, offset, count));
    if (count == 0) return Blob();
    const bool is_whole = count == size();
    const bool vouches_for_itself = is_whole && size() <= kLargestSinglePart &&
                                    !IsDataFile(name_) && *object_->versions_are_md5;
    if (!vouches_for_itself) RETURN_IF_ERROR(object_->Version(context).status());
    ASSIGN_OR_RETURN(Blob blob, object_->Download(context, offset, count));

    // Where reads do not check the tag, a download ends with proof that it was of one version.
    if (object_->info.tag || offset + count < size()) return blob;
    const std::string md5 = is_whole ? absl::BytesToHexString(Md5(blob.bytes)) : "";
    ASSIGN_OR_RETURN(const std::string version,
                     object_->version.Keep(context, [&] { return md5; }));
    if (version == md5) {
      *object_->versions_are_md5 = true;
      return blob;
    }
    ASSIGN_OR_RETURN(const std::string latest, object_->FetchVersion(context));
    if (latest != version) return Changed(location());
    return blob;
  }

 private:
  const std::shared_ptr<const Object> object_;
  // Of the same SSTable. Equal bytes mean other timestamps under another header.
  const std::shared_ptr<const Object> statistics_;
  const std::string name_;
};

class Bucket final : public Store {
 public:
  Bucket(Location root, BucketConnection bucket, std::shared_ptr<Throttle> throttle)
      : root_(std::move(root)), bucket_(std::move(bucket)), throttle_(std::move(throttle)) {}

  absl::StatusOr<Listing> List(const Context& context, const std::string& path) const override {
    const std::string url = UrlOf(path);
    const std::string bucket_url = UrlOf("");
    Listing listing{.path = path};
    std::map<std::string, std::shared_ptr<const Object>> objects;
    const auto versions_are_md5 = std::make_shared<std::atomic<bool>>(false);
    ObjectPage page;
    do {
      const auto list = [path, next = page.next](const ObjectStore& store) {
        return store.List(path, next);
      };
      ASSIGN_OR_RETURN(page, About(url, AskFor<ObjectPage>(context, bucket_, list)));
      listing.has_hidden_folders |= std::ranges::any_of(page.folders, IsUnread);
      std::ranges::remove_copy_if(page.folders, std::back_inserter(listing.folders), IsUnread);
      for (ObjectInfo& info : page.objects) {
        const std::string name = NameOf(info);
        if (IsUnread(name)) continue;
        objects[name] = std::make_shared<Object>(bucket_, throttle_, std::move(info), bucket_url,
                                                 absl::StrCat(url, "/", name), versions_are_md5);
      }
    } while (!page.next.empty());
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
  const BucketConnection bucket_;
  const std::shared_ptr<Throttle> throttle_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> BucketStore(const Context& context, const Location& location,
                                                   const BucketOptions& options,
                                                   std::shared_ptr<Throttle> throttle) {
  Location root{.scheme = location.scheme, .authority = location.authority};
  ASSIGN_OR_RETURN(BucketConnection bucket, ConnectToRead(context, location, options));
  bucket.link->set_rate(throttle->byte_rate());
  return std::make_unique<Bucket>(std::move(root), std::move(bucket), std::move(throttle));
}

}  // namespace saiplan::storage
