#include "storage/bucket/bucket_connection.h"

#include <arrow/filesystem/azurefs.h>
#include <arrow/filesystem/gcsfs.h>
#include <arrow/filesystem/s3fs.h>
#include <arrow/util/io_util.h>
#include <arrow/util/thread_pool.h>

#include <algorithm>
#include <cstdlib>
#include <future>

#include "absl/base/no_destructor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/address.h"
#include "base/digest.h"
#include "base/small_cache.h"
#include "base/thread_pool.h"
#include "storage/file/secret.h"

namespace saiplan::storage {
namespace {

namespace fs = arrow::fs;

constexpr int kAttempts = 5;
constexpr double kPatienceSeconds = 15;
constexpr size_t kCustomerKeyBytes = 32;

// Keeps Arrow from starting threads. It opens as many connections as the capacity says.
class OnCallingThread final : public arrow::internal::Executor {
  int GetCapacity() override { return RemoteThreads::kMostRequests; }
  arrow::Status SpawnReal(arrow::internal::TaskHints, arrow::internal::FnOnce<void()> task,
                          arrow::StopToken, StopCallback&&) override {
    std::move(task)();
    return arrow::Status::OK();
  }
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

arrow::Result<FileSystemPtr> ConnectS3(const std::string& bucket, const std::string& customer_key) {
  static const arrow::Status initialized = [] {
    const arrow::Status status = fs::EnsureS3Initialized();
    std::atexit([] { fs::EnsureS3Finalized().Warn(); });
    return status;
  }();
  ARROW_RETURN_NOT_OK(initialized);
  fs::S3Options options = fs::S3Options::Defaults();
  options.retry_strategy = fs::S3RetryStrategy::GetAwsStandardRetryStrategy(kAttempts);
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
  static absl::NoDestructor<OnCallingThread> executor;
  return fs::S3FileSystem::Make(options, arrow::io::IOContext(executor.get()));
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
      says({"NO_SUCH_", "RESOURCE_NOT_FOUND"})) {
    return absl::NotFoundError(message);
  }
  if (says({"InvalidObjectState", "INVALID_OBJECT_STATE", "storage class", "access tier",
            "[BlobArchived]", "[BlobBeingRehydrated]"})) {
    return absl::FailedPreconditionError(
        absl::StrCat("it is archived; restore it first: ", message));
  }
  if (says({"ACCESS_DENIED", "INVALID_ACCESS_KEY", "SIGNATURE_DOES_NOT", "ExpiredToken",
            "InvalidToken", "TokenRefreshRequired", "PERMISSION_DENIED", "UNAUTHENTICATED",
            "[Authorization", "[Authentication", "[InvalidAuthenticationInfo", "HTTP status 401",
            "HTTP status 403"})) {
    return absl::PermissionDeniedError(message);
  }
  // An answer to HEAD has no body that could say more.
  if (says({"(HTTP status 400) during HeadObject"})) {
    return absl::FailedPreconditionError(absl::StrCat(
        message, " The credentials may have expired, or --sse-c-key may be missing or not apply."));
  }
  const bool is_refusal = says({"HTTP status 3", "HTTP status 4", "INVALID_ARGUMENT",
                                "FAILED_PRECONDITION", "INVALID_PARAMETER", "REQUEST_EXPIRED",
                                "REQUEST_TIME_TOO_SKEWED", "[Invalid", "[AccountIsDisabled]"}) &&
                          !says({"HTTP status 408", "HTTP status 429"});
  return status.IsIOError() && !is_refusal ? absl::UnavailableError(message)
                                           : absl::FailedPreconditionError(message);
}

absl::Status AwaitCall(const Context& context, std::function<arrow::Status()> call) {
  RETURN_IF_ERROR(context.Check());
  const auto task = std::make_shared<std::packaged_task<arrow::Status()>>(std::move(call));
  std::future<arrow::Status> result = task->get_future();
  RemoteThreads::Get().calls.Post([wanted = std::weak_ptr(task)] {
    if (const auto held = wanted.lock()) (*held)();
  });
  while (result.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
    RETURN_IF_ERROR(context.Check());
  }
  return BucketError(result.get());
}

absl::StatusOr<BucketPath> OpenBucket(const Context& context, const Location& location,
                                      const BucketOptions& options) {
  const std::pair<std::string, std::string> names =
      absl::StrSplit(location.authority, absl::MaxSplits('@', 1));
  if (names.first.empty() || location.is_local() || location.is_sidecar()) {
    return absl::InvalidArgumentError(absl::StrCat(location.ToString(), " names no bucket"));
  }
  static absl::NoDestructor<SmallCache<FileSystemPtr>> connected(256);
  const std::string url = absl::StrCat(location.scheme, "://", location.authority);
  ASSIGN_OR_RETURN(const std::string secret, SecretFor(location, options));
  ASSIGN_OR_RETURN(
      const auto file_system, connected->Get(Digest().Add(url).Add(secret).Hex(), 1, [&] {
        return About(url, Await<FileSystemPtr>(context, [scheme = location.scheme, names, secret] {
                       return scheme == "s3"   ? ConnectS3(names.first, secret)
                              : scheme == "gs" ? ConnectGoogle()
                                               : ConnectAzure(names.second, secret);
                     }));
      }));
  return BucketPath{*file_system, names.first + location.path};
}

}  // namespace saiplan::storage
