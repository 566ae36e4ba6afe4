#include <arrow/filesystem/s3fs.h>
#include <arrow/util/io_util.h>
#include <aws/core/client/RetryStrategy.h>
#include <aws/core/utils/HashingUtils.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>

#include <atomic>
#include <boost/interprocess/streams/bufferstream.hpp>
#include <shared_mutex>

#include "absl/base/no_destructor.h"
#include "absl/random/random.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "storage/bucket/object_store.h"
#include "storage/file/link.h"

namespace saiplan::storage {
namespace {

using Error = Aws::Client::AWSError<Aws::Client::CoreErrors>;

// An error's body goes where the bytes would have, so a smaller read lets the SDK hold its answer.
constexpr size_t kLeastDirectRead = 256 << 10;

// A request that nobody waits for may still run when the process exits, and the SDK must outlast
// it.
struct Sdk {
  static Sdk& Get() {
    static absl::NoDestructor<Sdk> sdk;
    return *sdk;
  }
  std::shared_mutex in_use;
  std::atomic<bool> is_stopping = false;
};

// Unlike the SDK's strategies, it also retries a 429 of any name, and tells the link.
class Retries final : public Aws::Client::RetryStrategy {
 public:
  explicit Retries(std::shared_ptr<Link> link) : link_(std::move(link)) {}

  bool ShouldRetry(const Error& error, long retries) const override {
    if (Sdk::Get().is_stopping) return false;
    if (!IsRefusal(error)) return error.ShouldRetry() && retries < kMostRetries;
    link_->SlowDown(absl::Now());
    return retries < 2 * kMostRetries;
  }

  long CalculateDelayBeforeNextRetry(const Error& error, long retries) const override {
    absl::InsecureBitGen random;
    const long longest = std::min((IsRefusal(error) ? 100L : 400L) << retries, 5'000L);
    return absl::Uniform(random, longest / 2, longest);  // Milliseconds.
  }

 private:
  static constexpr long kMostRetries = 4;

  static bool IsRefusal(const Error& error) {
    return error.GetResponseCode() == Aws::Http::HttpResponseCode::SERVICE_UNAVAILABLE ||
           error.GetResponseCode() == Aws::Http::HttpResponseCode::TOO_MANY_REQUESTS;
  }

  const std::shared_ptr<Link> link_;
};

Aws::S3::S3ClientConfiguration Configure(const arrow::fs::S3Options& options,
                                         const std::shared_ptr<Link>& link) {
  Aws::S3::S3ClientConfiguration config(/*useSmartDefaults=*/true, "standard");
  if (!options.region.empty()) config.region = options.region;
  config.scheme = Aws::Http::SchemeMapper::FromString(options.scheme.c_str());
  config.endpointOverride = options.endpoint_override;
  config.useVirtualAddressing = options.endpoint_override.empty();
  config.connectTimeoutMs = std::lround(options.connect_timeout * 1000);
  config.requestTimeoutMs = std::lround(options.request_timeout * 1000);
  config.maxConnections = link->requests();
  config.retryStrategy = std::make_shared<Retries>(link);
  // Some stores answer for a range with the checksum of the whole. Cassandra's files have their
  // own.
  config.checksumConfig.responseChecksumValidation =
      Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED;
  return config;
}

std::string TagOf(std::string_view etag) {
  std::string tag = absl::AsciiStrToLower(absl::StripPrefix(etag, "W/"));
  std::erase(tag, '"');
  return tag;
}

// In the words that Arrow has for it, so that BucketError reads both.
arrow::Status Failure(const Aws::S3::S3Error& error, std::string_view operation) {
  const auto status = static_cast<int>(error.GetResponseCode());
  if (status <= 0)
    return arrow::Status::IOError(operation, " failed on each try: ", error.GetMessage());
  return arrow::Status::IOError("AWS Error ", error.GetExceptionName(), " (HTTP status ", status,
                                ") during ", operation, " operation: ", error.GetMessage());
}

class S3Store final : public ObjectStore {
 public:
  S3Store(const arrow::fs::S3Options& options, std::string bucket,
          const std::shared_ptr<Link>& link)
      : client_(options.credentials_provider, nullptr, Configure(options, link)),
        bucket_(std::move(bucket)),
        customer_key_(options.sse_customer_key) {}

  arrow::Result<ObjectPage> List(const std::string& folder,
                                 const std::string& token) const override {
    const std::string prefix = folder.empty() ? "" : folder.substr(1) + "/";
    Aws::S3::Model::ListObjectsV2Request request;
    request.WithPrefix(prefix).SetDelimiter("/");
    if (!token.empty()) request.SetContinuationToken(token);
    ARROW_ASSIGN_OR_RAISE(const auto in_use, Prepare(request));
    const auto outcome = client_.ListObjectsV2(request);
    if (!outcome.IsSuccess()) return Failure(outcome.GetError(), "ListObjectsV2");
    const auto& result = outcome.GetResult();
    ObjectPage page{.next = result.GetIsTruncated() ? result.GetNextContinuationToken() : ""};
    if (result.GetIsTruncated() && (page.next.empty() || page.next == token)) {
      return arrow::Status::Invalid("the store cut a listing short, and gave no way to go on");
    }
    if (!prefix.empty() && token.empty() && page.next.empty() && result.GetContents().empty() &&
        result.GetCommonPrefixes().empty()) {
      return arrow::internal::IOErrorFromErrno(ENOENT, "nothing has this prefix");
    }
    for (const auto& inner : result.GetCommonPrefixes()) {
      page.folders.emplace_back(
          absl::StripSuffix(absl::StripPrefix(inner.GetPrefix(), prefix), "/"));
    }
    std::erase(page.folders, "");
    for (const auto& object : result.GetContents()) {
      if (object.GetKey().ends_with('/')) continue;  // It only marks the folder.
      page.objects.push_back({"/" + object.GetKey(), static_cast<uint64_t>(object.GetSize()),
                              absl::FromUnixMillis(object.GetLastModified().Millis()),
                              TagOf(object.GetETag())});
    }
    return page;
  }

  arrow::Status Read(const ObjectInfo& object, uint64_t offset,
                     std::span<char> out) const override {
    Aws::S3::Model::GetObjectRequest request;
    request.SetKey(object.key.substr(1));
    request.SetRange(absl::StrCat("bytes=", offset, "-", offset + out.size() - 1));
    if (!customer_key_.empty()) {
      using Aws::Utils::HashingUtils;
      request.SetSSECustomerAlgorithm("AES256");
      request.SetSSECustomerKey(absl::Base64Escape(customer_key_));
      request.SetSSECustomerKeyMD5(
          HashingUtils::Base64Encode(HashingUtils::CalculateMD5(customer_key_)));
    }
    const bool is_direct = out.size() >= kLeastDirectRead;
    if (is_direct) {
      request.SetResponseStreamFactory([out] {
        return Aws::New<boost::interprocess::bufferstream>("saiplan", out.data(), out.size());
      });
    }
    ARROW_ASSIGN_OR_RAISE(const auto in_use, Prepare(request));
    const auto outcome = client_.GetObject(request);
    const bool is_shorter =
        !outcome.IsSuccess() && outcome.GetError().GetResponseCode() ==
                                    Aws::Http::HttpResponseCode::REQUESTED_RANGE_NOT_SATISFIABLE;
    if (!outcome.IsSuccess() && !is_shorter) return Failure(outcome.GetError(), "GetObject");
    const auto& result = outcome.GetResult();
    // The SDK has compared the body with its stated length.
    if (is_shorter || result.GetContentLength() != std::ssize(out) || !IsSame(object, result)) {
      return arrow::internal::IOErrorFromErrno(ENOENT, "it is not the object that was listed");
    }
    if (is_direct || result.GetBody().read(out.data(), std::ssize(out))) return arrow::Status::OK();
    return arrow::Status::IOError("the answer was cut short");
  }

 private:
  // Some stores list another ETag than they serve, for an object under SSE-C or SSE-KMS. There its
  // time must do.
  bool IsSame(const ObjectInfo& object, const Aws::S3::Model::GetObjectResult& result) const {
    const std::string& range = result.GetContentRange();
    if (!range.empty() && !range.ends_with(absl::StrCat("/", object.size))) return false;
    if (!object.tag.value_or("").empty() && object.tag == TagOf(result.GetETag())) return true;
    const bool is_encrypted = !customer_key_.empty() || !result.GetSSEKMSKeyId().empty();
    return (is_encrypted || object.tag == "" || result.GetETag().empty()) &&
           result.GetLastModified().Seconds() == absl::ToUnixSeconds(object.modified);
  }

  template <typename Request>
  arrow::Result<std::shared_lock<std::shared_mutex>> Prepare(Request& request) const {
    request.SetBucket(bucket_);
    request.SetContinueRequestHandler([](const auto*) { return !Sdk::Get().is_stopping; });
    std::shared_lock lock(Sdk::Get().in_use);
    if (Sdk::Get().is_stopping) return arrow::Status::Cancelled("the process is exiting");
    return lock;
  }

  const Aws::S3::S3Client client_;
  const std::string bucket_;
  const std::string customer_key_;
};

}  // namespace

arrow::Status StartS3() {
  static const arrow::Status started = [] {
    const arrow::Status status = arrow::fs::EnsureS3Initialized();
    std::atexit([] {
      Sdk::Get().is_stopping = true;
      const std::unique_lock unused(Sdk::Get().in_use);
      arrow::fs::EnsureS3Finalized().Warn();
    });
    return status;
  }();
  return started;
}

std::shared_ptr<ObjectStore> S3Objects(const arrow::fs::S3Options& options, std::string bucket,
                                       const std::shared_ptr<Link>& link) {
  return std::make_shared<S3Store>(options, std::move(bucket), link);
}

}  // namespace saiplan::storage
