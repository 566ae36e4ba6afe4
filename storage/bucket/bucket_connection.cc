#include "storage/bucket/bucket_connection.h"

#include <arrow/filesystem/azurefs.h>
#include <arrow/filesystem/gcsfs.h>
#include <arrow/filesystem/s3fs.h>
#include <arrow/util/io_util.h>

#include <algorithm>
#include <cstdlib>
#include <future>

#include "absl/base/no_destructor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/address.h"
#include "base/checkpoint.h"
#include "base/digest.h"
#include "base/small_cache.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "storage/file/secret.h"

namespace saiplan::storage {
namespace {

namespace fs = arrow::fs;

constexpr double kPatienceSeconds = 15;
constexpr size_t kCustomerKeyBytes = 32;

// The first answer of some calls that run side by side. One that has not begun when this ends is
// never made.
class FirstAnswer {
 public:
  void Start(BucketCall call) {
    RemoteThreads::Get().calls.Post([wanted = std::weak_ptr(answer_), call = std::move(call)] {
      const auto answer = wanted.lock();
      if (answer == nullptr) return;
      arrow::Result<std::any> result = arrow::Status::OutOfMemory("a download");
      Interruptibly(nullptr, [&] {
        result = call();
        return absl::OkStatus();
      }).IgnoreError();
      std::call_once(answer->once, [&] { answer->promise.set_value(std::move(result)); });
    });
  }

  // False if there is none by `until`.
  absl::StatusOr<bool> Wait(const Context& context, absl::Time until = absl::InfiniteFuture()) {
    while (future_.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
      RETURN_IF_ERROR(context.Check());
      if (absl::Now() >= until) return false;
    }
    return true;
  }

  absl::StatusOr<std::any> Take(const Context& context) {
    RETURN_IF_ERROR(Wait(context).status());
    arrow::Result<std::any> result = future_.get();
    RETURN_IF_ERROR(BucketError(result.status()));
    return result.MoveValueUnsafe();
  }

 private:
  struct Answer {
    std::once_flag once;
    std::promise<arrow::Result<std::any>> promise;
  };
  const std::shared_ptr<Answer> answer_ = std::make_shared<Answer>();
  std::future<arrow::Result<std::any>> future_ = answer_->promise.get_future();
};

// The first of these variables that is set.
std::string Environment(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return "";
}

void SplitEndpoint(std::string_view url, std::string& scheme, std::string& authority) {
  scheme = absl::ConsumePrefix(&url, "http://") ? "http" : "https";
  authority = absl::StripSuffix(absl::StripPrefix(url, "https://"), "/");
}

// Unlike a signature, a customer's key or a SAS token travels in each request as it is.
arrow::Status CheckPrivate(std::string_view scheme, std::string_view authority) {
  const std::string host(authority.substr(0, authority.find('/')));
  if (scheme == "https" || Address::Parse(host).value_or(Address{host}).IsLoopback()) {
    return arrow::Status::OK();
  }
  return arrow::Status::Invalid(
      "a key or SAS token is not sent in the clear; use an https endpoint");
}

arrow::Result<fs::S3Options> S3OptionsFor(const std::string& bucket,
                                          const std::string& customer_key) {
  ARROW_RETURN_NOT_OK(StartS3());
  fs::S3Options options = fs::S3Options::Defaults();
  // Arrow never refills the standard strategy's allowance, which ends all retries after 100.
  options.retry_strategy = fs::S3RetryStrategy::GetAwsDefaultRetryStrategy(8);
  options.connect_timeout = 5;
  options.request_timeout = kPatienceSeconds;
  options.region = Environment({"AWS_REGION", "AWS_DEFAULT_REGION"});
  if (const std::string url = Environment({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
      !url.empty()) {
    SplitEndpoint(url, options.scheme, options.endpoint_override);
  } else if (options.region.empty()) {
    options.region = fs::ResolveS3BucketRegion(bucket).ValueOr("");
  }
  options.sse_customer_key = customer_key;
  if (!customer_key.empty())
    ARROW_RETURN_NOT_OK(CheckPrivate(options.scheme, options.endpoint_override));
  return options;
}

arrow::Result<FileSystemPtr> ConnectGoogle() {
  const std::string emulator = Environment({"STORAGE_EMULATOR_HOST"});
  fs::GcsOptions options =
      emulator.empty() ? fs::GcsOptions::Defaults() : fs::GcsOptions::Anonymous();
  if (!emulator.empty()) SplitEndpoint(emulator, options.scheme, options.endpoint_override);
  options.retry_limit_seconds = kPatienceSeconds;
  return fs::GcsFileSystem::Make(options);
}

// `host` is ACCOUNT.dfs.core.windows.net, or empty. Only its account is used.
arrow::Result<FileSystemPtr> ConnectAzure(const std::string& host, const std::string& sas_token) {
  const std::string own_account = Environment({"AZURE_STORAGE_ACCOUNT"});
  fs::AzureOptions options;
  options.account_name = host.empty() ? own_account : host.substr(0, host.find('.'));
  if (options.account_name.empty() ||
      !std::ranges::all_of(options.account_name, absl::ascii_isalnum)) {
    return arrow::Status::Invalid(
        "write abfs://CONTAINER@ACCOUNT.dfs.core.windows.net, or set AZURE_STORAGE_ACCOUNT");
  }
  if (const std::string url = Environment({"AZURE_STORAGE_ENDPOINT"}); !url.empty()) {
    SplitEndpoint(url, options.blob_storage_scheme, options.blob_storage_authority);
    SplitEndpoint(url, options.dfs_storage_scheme, options.dfs_storage_authority);
  }
  const std::string key = Environment({"AZURE_STORAGE_KEY"});
  const bool is_own = own_account.empty() || own_account == options.account_name;
  if (is_own && !sas_token.empty()) {
    ARROW_RETURN_NOT_OK(CheckPrivate(options.blob_storage_scheme, options.blob_storage_authority));
    ARROW_RETURN_NOT_OK(
        options.ConfigureSASCredential(absl::StrCat("?", absl::StripPrefix(sas_token, "?"))));
  } else {
    ARROW_RETURN_NOT_OK(is_own && !key.empty() ? options.ConfigureAccountKeyCredential(key)
                                               : options.ConfigureDefaultCredential());
  }
  return fs::AzureFileSystem::Make(options);
}

// That of the longest prefix that covers `location`; empty if none does. S3 refuses a key for an
// object that was stored without one.
absl::StatusOr<std::string> CustomerKeyFor(const Location& location, const BucketOptions& options) {
  std::optional<std::pair<size_t, std::string>> best;  // The prefix's length, and the file.
  for (const std::string& entry : options.sse_c_keys) {
    const size_t equals = entry.rfind('=');
    const absl::StatusOr<Location> prefix = Location::Parse(entry.substr(0, equals));
    if (equals == std::string::npos || !prefix.ok() || prefix->scheme != "s3") {
      return absl::FailedPreconditionError("--sse-c-key takes s3://BUCKET[/PREFIX]=FILE");
    }
    if (prefix->authority != location.authority || !IsWithin(location.path, prefix->path)) continue;
    if (!best || prefix->path.size() > best->first)
      best = {prefix->path.size(), entry.substr(equals + 1)};
  }
  if (!best) return "";
  ASSIGN_OR_RETURN(const std::string text, ReadSecret(best->second, "the file of --sse-c-key"));
  std::string key;
  if (absl::Base64Unescape(text, &key) && key.size() == kCustomerKeyBytes) return key;
  return absl::FailedPreconditionError("the file of --sse-c-key must hold 32 bytes in base64");
}

// S3's customer key or Azure's SAS token; empty if there is none.
absl::StatusOr<std::string> SecretFor(const Location& location, const BucketOptions& options) {
  if (location.scheme == "s3") return CustomerKeyFor(location, options);
  if (location.scheme != "abfs") return "";
  if (options.azure_sas_token_file.empty()) return Environment({"AZURE_STORAGE_SAS_TOKEN"});
  return ReadSecret(options.azure_sas_token_file, "--azure-sas-token-file");
}

// What it takes to connect to a bucket.
struct Target {
  static absl::StatusOr<Target> Of(const Location& location, const BucketOptions& options) {
    const std::pair<std::string, std::string> names =
        absl::StrSplit(location.authority, absl::MaxSplits('@', 1));
    if (names.first.empty() || location.is_local() || location.is_sidecar()) {
      return absl::InvalidArgumentError(absl::StrCat(location.ToString(), " names no bucket"));
    }
    ASSIGN_OR_RETURN(std::string secret, SecretFor(location, options));
    return Target{absl::StrCat(location.scheme, "://", location.authority), location.scheme,
                  names.first, names.second, std::move(secret)};
  }

  arrow::Result<FileSystemPtr> OpenFiles() const {
    if (scheme != "s3") return scheme == "gs" ? ConnectGoogle() : ConnectAzure(host, secret);
    ARROW_ASSIGN_OR_RAISE(const fs::S3Options options, S3OptionsFor(bucket, secret));
    return fs::S3FileSystem::Make(options);
  }

  arrow::Result<std::any> OpenObjects() const {
    // A bucket that has stalled leaves some threads to the others.
    const auto link = std::make_shared<Link>(RemoteThreads::kMostRequests - 8);
    if (scheme == "s3") {
      ARROW_ASSIGN_OR_RAISE(const fs::S3Options options, S3OptionsFor(bucket, secret));
      return std::any(BucketConnection{S3Objects(options, bucket, link), link});
    }
    ARROW_ASSIGN_OR_RAISE(FileSystemPtr files, OpenFiles());
    return std::any(BucketConnection{ArrowObjects(std::move(files), bucket), link});
  }

  std::string url;
  std::string scheme;
  std::string bucket;
  std::string host;
  std::string secret;
};

// Azure's errors quote URLs, and with them a SAS token.
std::string WithoutSignatures(std::string message) {
  for (size_t at = 0; (at = message.find("sig=", at)) != std::string::npos;) {
    at += 4;
    message.replace(at, message.find_first_of("&'\" \n", at) - at, "...");
  }
  return message;
}

}  // namespace

// Arrow gives the three SDKs' errors as text alone.
absl::Status BucketError(const arrow::Status& status) {
  if (status.ok()) return absl::OkStatus();
  const std::string message = WithoutSignatures(status.message());
  const auto says = [&](std::initializer_list<std::string_view> texts) {
    return std::ranges::any_of(texts, [&](auto text) { return absl::StrContains(message, text); });
  };
  if (arrow::internal::ErrnoFromStatus(status) == ENOENT ||
      says({"NO_SUCH_", "RESOURCE_NOT_FOUND", "(HTTP status 404)"})) {
    return absl::NotFoundError(message);
  }
  if (says({"InvalidObjectState", "INVALID_OBJECT_STATE", "storage class", "access tier",
            "[BlobArchived]", "[BlobBeingRehydrated]"})) {
    return absl::FailedPreconditionError(
        absl::StrCat("it is archived; restore it first: ", message));
  }
  if (says({"RequestTimeTooSkewed"})) return absl::FailedPreconditionError(message);
  if (says({"ACCESS_DENIED", "INVALID_ACCESS_KEY", "SIGNATURE_DOES_NOT", "ExpiredToken",
            "InvalidToken", "TokenRefreshRequired", "PERMISSION_DENIED", "UNAUTHENTICATED",
            "[Authorization", "[Authentication", "[InvalidAuthenticationInfo", "HTTP status 401",
            "HTTP status 403"})) {
    return absl::PermissionDeniedError(message);
  }
  if (says({"(HTTP status 400) during GetObject"})) {
    return absl::FailedPreconditionError(
        absl::StrCat(message, " --sse-c-key may be missing, or may not apply."));
  }
  const bool is_refusal = says({"HTTP status 3", "HTTP status 4", "INVALID_ARGUMENT",
                                "FAILED_PRECONDITION", "INVALID_PARAMETER", "REQUEST_EXPIRED",
                                "REQUEST_TIME_TOO_SKEWED", "[Invalid", "[AccountIsDisabled]"}) &&
                          !says({"HTTP status 408", "HTTP status 429"});
  return status.IsIOError() && !is_refusal ? absl::UnavailableError(message)
                                           : absl::FailedPreconditionError(message);
}

absl::StatusOr<std::any> AskBucket(const Context& context, const std::shared_ptr<Link>& link,
                                   uint64_t bytes,
                                   absl::FunctionRef<absl::StatusOr<BucketCall>()> prepare) {
  RETURN_IF_ERROR(context.Check());
  FirstAnswer first;
  const auto start = [&](BucketCall call, Link::Turn turn) {
    // A pair ends its second member first, so the turn ends while the link lives.
    first.Start([call = std::move(call), held = std::pair(link, std::move(turn)), bytes] {
      const absl::Time sent = absl::Now();
      arrow::Result<std::any> result = call();
      if (result.ok()) held.first->Record(bytes, absl::Now() - sent, absl::Now());
      return result;
    });
  };
  ASSIGN_OR_RETURN(BucketCall call, prepare());
  ASSIGN_OR_RETURN(Link::Turn turn, link->WaitForTurn(context));
  start(std::move(call), std::move(turn));
  ASSIGN_OR_RETURN(const bool has_come, first.Wait(context, absl::Now() + link->Patience(bytes)));
  if (Link::Turn second = has_come ? nullptr : link->TurnToRepeat()) {
    if (absl::StatusOr<BucketCall> again = prepare(); again.ok())
      start(*std::move(again), std::move(second));
  }
  return first.Take(context);
}

absl::StatusOr<BucketConnection> ConnectToRead(const Context& context, const Location& location,
                                               const BucketOptions& options) {
  static absl::NoDestructor<SmallCache<BucketConnection>> connected(256);
  ASSIGN_OR_RETURN(const Target target, Target::Of(location, options));
  const auto connect = [&]() -> absl::StatusOr<BucketConnection> {
    FirstAnswer first;
    first.Start([target] { return target.OpenObjects(); });
    ASSIGN_OR_RETURN(const std::any made, About(target.url, first.Take(context)));
    return std::any_cast<BucketConnection>(made);
  };
  ASSIGN_OR_RETURN(const auto connection,
                   connected->Get(Digest().Add(target.url).Add(target.secret).Hex(), 1, connect));
  return *connection;
}

absl::StatusOr<BucketPath> ConnectToWrite(const Location& location, const BucketOptions& options) {
  ASSIGN_OR_RETURN(const Target target, Target::Of(location, options));
  const arrow::Result<FileSystemPtr> files = target.OpenFiles();
  RETURN_IF_ERROR(About(target.url, BucketError(files.status())));
  return BucketPath{*files, target.bucket + location.path};
}

}  // namespace saiplan::storage
