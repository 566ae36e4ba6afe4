#include "storage/sidecar/sidecar_client.h"

#include <algorithm>

#include "absl/random/random.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "storage/listing/documents.h"

namespace saiplan::storage {
namespace {

// Sidecar's disks serve a live node. So it gets fewer requests at once than a bucket, and a slow
// one is never sent twice.
constexpr size_t kRequestsPerNode = 48;
constexpr size_t kLongRequestsPerNode = 16;
constexpr int kMaxFailures = 8;
constexpr int kMaxFailedConnects = 3;
constexpr absl::Duration kFirstBackoff = absl::Milliseconds(25);
constexpr size_t kMaxAnswerBytes = 256 << 20;
// Making a snapshot flushes the table first.
constexpr int kSnapshotPatienceFactor = 10;

absl::StatusCode CodeOf(int http_status) {
  using enum absl::StatusCode;
  if (http_status == 401 || http_status == 403) return kPermissionDenied;
  if (http_status == 404) return kNotFound;
  if (http_status == 409) return kAlreadyExists;
  if (http_status == 416) return kOutOfRange;
  if (http_status == 408 || http_status == 429 || http_status >= 500) return kAborted;
  return kFailedPrecondition;
}

// Sidecar's 403 does not say what is lacking.
std::string_view PermissionFor(std::string_view method, std::string_view target) {
  if (absl::StrContains(target, "/components/")) return "SNAPSHOT:STREAM, and Cassandra's SELECT,";
  if (absl::StrContains(target, "/snapshots/")) {
    return method == "PUT"      ? "SNAPSHOT:CREATE"
           : method == "DELETE" ? "SNAPSHOT:DELETE"
                                : "SNAPSHOT:READ";
  }
  return target.ends_with("/schema") ? "SCHEMA:READ" : "TOPOLOGY:READ";
}

}  // namespace

// One try of a call.
struct SidecarClient::Try {
  std::string_view method;
  std::string_view target;
  HttpHead head;
  std::string body;
  uint64_t downloaded = 0;  // Of a component.

  bool succeeded() const { return head.status == 200 || head.status == 206; }

  absl::Status Collect(std::string_view bytes) {
    if (body.size() + bytes.size() > kMaxAnswerBytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("Sidecar's answer is over ", kMaxAnswerBytes >> 20, " MiB"));
    }
    body.append(bytes);
    return absl::OkStatus();
  }

  absl::Status Verdict(bool has_certificate) const {
    if (succeeded()) return absl::OkStatus();
    // A refusal of credentials might quote them.
    const std::string message =
        head.status == 401 ? "" : StringMember(body, "message").substr(0, 300);
    const bool is_past_directories = message.starts_with("Invalid data directory index");
    return {is_past_directories ? absl::StatusCode::kInvalidArgument : CodeOf(head.status),
            absl::StrCat("Sidecar answered ", head.status, message.empty() ? "" : ": ", message,
                         Advice(message, has_certificate))};
  }

  std::string Advice(std::string_view message, bool has_certificate) const {
    if (head.status == 401) return "; check --sidecar-token-file or --sidecar-cert";
    if (head.status == 403) {
      return absl::StrCat("; the role needs the permission ", PermissionFor(method, target),
                          " on this keyspace");
    }
    if (head.status == 421) return "; spell the host as cassandra_instances does in sidecar.yaml";
    if (head.status == 500 && message.empty() && !has_certificate) {
      return "; if its access control is on, it probably wants a client certificate: use "
             "sidecars:// with --sidecar-cert and --sidecar-key";
    }
    if (message.starts_with("Invalid component name")) {
      return absl::StrCat("; ", kComponentPatternAdvice);
    }
    if (message.starts_with("Invalid characters in")) {
      return "; Sidecar serves no files of a keyspace or table whose name does not start with a "
             "letter, so read a copy of the snapshot";
    }
    return "";
  }

  std::optional<absl::Duration> RetryAfter() const {
    uint32_t seconds = 0;
    if (absl::SimpleAtoi(head.retry_after, &seconds)) return absl::Seconds(seconds);
    absl::Time time;
    if (!absl::ParseTime("%a, %d %b %Y %H:%M:%S GMT", head.retry_after, &time, nullptr))
      return std::nullopt;
    return time - absl::Now();
  }
};

Link& SidecarClient::LinkTo(const Endpoint& endpoint) {
  const Lock lock(mutex_);
  Link& link = links_
                   .try_emplace(endpoint.Authority(), kRequestsPerNode,
                                kRequestsPerNode / kLongRequestsPerNode)
                   .first->second;
  link.set_rate(throttle_->byte_rate());
  return link;
}

absl::Status SidecarClient::Retry(const Context& context, const Endpoint& endpoint,
                                  std::string_view method, std::string_view target, uint64_t bytes,
                                  absl::FunctionRef<absl::Status(Try&)> attempt) {
  Link& link = LinkTo(endpoint);
  absl::Time progressed = absl::Now();
  for (int failures = 0;;) {
    RETURN_IF_ERROR(context.Check());
    Try current{method, target};
    ASSIGN_OR_RETURN(Link::Turn turn, link.WaitForTurn(context, bytes));
    const absl::Time sent = absl::Now();
    absl::Status status = attempt(current);
    if (status.ok()) status = current.Verdict(has_certificate_);
    if (status.ok()) link.Record(current.downloaded, absl::Now() - sent, absl::Now());
    if (current.head.status == 429 || current.head.status == 503) link.SlowDown(absl::Now());
    turn.reset();
    if (!absl::IsAborted(status) && !absl::IsUnavailable(status)) return status;
    if (current.downloaded > 0) {
      failures = 0;
      progressed = absl::Now();
    }
    absl::InsecureBitGen random;
    const absl::Duration backoff =
        kFirstBackoff * (1 << failures++) * absl::Uniform(random, 0.5, 1.0);
    const absl::Duration wait = std::max(backoff, current.RetryAfter().value_or(backoff));
    const absl::Time give_up = progressed + std::max(4 * patience_, absl::Seconds(5));
    if (failures >= (absl::IsUnavailable(status) ? kMaxFailedConnects : kMaxFailures) ||
        absl::Now() + wait > std::min(give_up, context.deadline)) {
      return absl::UnavailableError(status.message());
    }
    RETURN_IF_ERROR(Sleep(context, wait));
  }
}

absl::StatusOr<SidecarClient::Try> SidecarClient::Fetch(const Context& context,
                                                        const Endpoint& endpoint,
                                                        const std::string& method,
                                                        const std::string& target,
                                                        const std::string& range) {
  Try answer;
  RETURN_IF_ERROR(Retry(context, endpoint, method, target, 0, [&](Try& current) {
    const absl::Status status = http_.RoundTrip(
        context, endpoint,
        {.method = method,
         .target = target,
         .range = range,
         .patience = patience_ * (method == "PUT" ? kSnapshotPatienceFactor : 1),
         .on_head =
             [&](const HttpHead& head) {
               current.head = head;
               return absl::OkStatus();
             },
         .on_body = [&](std::string_view bytes) { return current.Collect(bytes); }});
    if (current.succeeded()) answer = {.head = current.head, .body = std::move(current.body)};
    return status;
  }));
  return answer;
}

absl::StatusOr<std::string> SidecarClient::Call(const Context& context, const Endpoint& endpoint,
                                                const std::string& method,
                                                const std::string& target) {
  ASSIGN_OR_RETURN(Try answer, Fetch(context, endpoint, method, target, ""));
  return std::move(answer.body);
}

// Sidecar has no HEAD, but the answer to a request for the last byte says where that byte lies.
absl::StatusOr<uint64_t> SidecarClient::SizeOf(const Context& context, const Endpoint& endpoint,
                                               const std::string& target) {
  const absl::StatusOr<Try> answer = Fetch(context, endpoint, "GET", target, "bytes=-1");
  if (absl::IsOutOfRange(answer.status())) return 0;
  RETURN_IF_ERROR(answer.status());
  if (answer->head.status == 200) return answer->body.size();
  const std::string_view range = absl::StripPrefix(answer->head.content_range, "bytes ");
  uint64_t last = 0;
  if (absl::SimpleAtoi(range.substr(0, range.find('-')), &last)) return last + 1;
  return absl::FailedPreconditionError("Sidecar sent a range without its position");
}

absl::Status SidecarClient::Download(const Context& context, const Endpoint& endpoint,
                                     const std::string& target, uint64_t offset,
                                     std::span<char> out) {
  return Retry(context, endpoint, "GET", target, out.size(), [&](Try& current) -> absl::Status {
    // A range that is the whole file gets 200. The total in Content-Range is not the file's size.
    const auto on_head = [&](const HttpHead& head) {
      current.head = head;
      const bool starts_right =
          head.status == 200 ? offset == 0
                             : head.content_range.starts_with(absl::StrCat("bytes ", offset, "-"));
      if (!current.succeeded() ||
          (starts_right && head.content_length.value_or(out.size()) == out.size())) {
        return absl::OkStatus();
      }
      return absl::OutOfRangeError("Sidecar sent another range than was asked for");
    };
    const auto on_body = [&](std::string_view bytes) {
      if (!current.succeeded()) return current.Collect(bytes);
      if (bytes.size() > out.size())
        return absl::OutOfRangeError("Sidecar sent more than was asked for");
      std::ranges::copy(bytes, out.begin());
      out = out.subspan(bytes.size());
      offset += bytes.size();
      context.bytes_downloaded += bytes.size();
      current.downloaded += bytes.size();
      return throttle_->Take(context, bytes.size());
    };
    const absl::Status status =
        http_.RoundTrip(context, endpoint,
                        {.target = target,
                         .range = absl::StrCat("bytes=", offset, "-", offset + out.size() - 1),
                         .patience = patience_,
                         .on_head = on_head,
                         .on_body = on_body});
    if (out.empty() && absl::IsAborted(status)) return absl::OkStatus();
    RETURN_IF_ERROR(status);
    return current.succeeded() && !out.empty() ? absl::AbortedError("the body was cut short")
                                               : absl::OkStatus();
  });
}

}  // namespace saiplan::storage
