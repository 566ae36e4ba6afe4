#include <charconv>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "cql/format.h"
#include "server/requests.h"
#include "server/text.h"

namespace saiplan::cli {
namespace {

using google::protobuf::RepeatedField;
using server::JsonString;

constexpr int kJsonVersion = 1;

// [[a,b],[c,d]]. Tokens are quoted, since JSON readers round large numbers.
template <typename Integer>
absl::Status WritePairs(const RepeatedField<Integer>& ends, std::string& text, Output& output) {
  const auto put = [](Integer value, char* next) {
    if constexpr (std::is_signed_v<Integer>) *next++ = '"';
    next = std::to_chars(next, next + 20, value).ptr;
    if constexpr (std::is_signed_v<Integer>) *next++ = '"';
    return next;
  };
  text += '[';
  for (int i = 0; i + 1 < ends.size(); i += 2) {
    char pair[64] = ",[";
    char* next = put(ends[i], pair + 2);
    *next++ = ',';
    next = put(ends[i + 1], next);
    *next++ = ']';
    text.append(i == 0 ? pair + 1 : pair, next);
    if (i % 1024 == 0) RETURN_IF_ERROR(output.Spill(text));
  }
  text += ']';
  return absl::OkStatus();
}

absl::Status WriteSplit(v1::Split& split, std::string& text, Output& output) {
  absl::StrAppend(&text, split.index() == 0 ? "\n" : ",\n", R"({"slice":[")", split.slice().start(),
                  R"(",")", split.slice().end(), R"("],)", JsonFields(split, {"replicas"}), ",",
                  JsonFields(split, {"handle", "sizes"}), R"(,"token_ranges":)");
  RETURN_IF_ERROR(WritePairs(split.token_ranges(), text, output));
  text += R"(,"sstables":[)";
  for (const char* comma = ""; const v1::SSTableRanges& sstable : split.sstables()) {
    absl::StrAppend(&text, std::exchange(comma, ","), R"({"data_file":)",
                    JsonString(sstable.data_file()), R"(,"location":)",
                    JsonString(sstable.location()), R"(,"byte_ranges":)");
    RETURN_IF_ERROR(WritePairs(sstable.byte_ranges(), text, output));
    text += R"(,"file_ranges":)";
    RETURN_IF_ERROR(WritePairs(sstable.file_ranges(), text, output));
    text += R"(,"slices":[)";
    for (const char* between = ""; const v1::PartitionSlices& slices : sstable.slices()) {
      absl::StrAppend(&text, std::exchange(between, ","), ToJson(slices));
    }
    text += "]}";
  }
  text += "]}";
  return absl::OkStatus();
}

absl::Status WriteJson(const Job& job, Client& client) {
  std::string text;
  const auto on_header = [&](v1::PlanHeader& header) {
    WarnOf(header);
    absl::StrAppend(&text, R"({"version":)", kJsonVersion, ",", JsonFields(header),
                    R"(,"splits":[)");
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(v1::PlanTotals totals,
                   client.Plan(job.request, on_header, [&](v1::Split& split) {
                     return WriteSplit(split, text, job.output);
                   }));
  absl::StrAppend(&text, "\n],", JsonFields(totals, {"leaves", "fallbacks"}), R"(,"totals":{)",
                  JsonFields(totals, {"leaves", "fallbacks"}, true), "}}\n");
  return job.output.Write(text);
}

// cqlsh looks for block comments even inside a line comment.
std::string Comment(std::string_view label, std::string_view text) {
  return absl::StrCat("-- ", label, absl::StrReplaceAll(server::Printable(text), {{"/*", "/\\*"}}),
                      "\n");
}

absl::Status WriteCql(const Job& job, Client& client) {
  std::string text;
  std::string select;
  std::string token;
  std::string pin;
  const auto on_header = [&](v1::PlanHeader& header) {
    WarnOf(header);
    pin = header.pin();
    const auto quote = [](std::string* out, std::string_view name) {
      out->append(cql::QuoteIdentifier(name));
    };
    token = absl::StrCat("token(", absl::StrJoin(header.partition_key(), ", ", quote), ")");
    select =
        absl::StrCat("SELECT * FROM ",
                     header.keyspace().empty() ? "" : cql::QuoteIdentifier(header.keyspace()) + ".",
                     cql::QuoteIdentifier(header.table()), " WHERE ", token, " > ");
    const auto& time =
        header.has_snapshot_time() ? header.snapshot_time() : header.reference_time();
    text = Comment("These ranges hold for the snapshot's data, not for later writes. Its time: ",
                   server::IsoTime(server::ToTime(time)));
    for (const std::string& source : header.sources()) text += Comment("Source: ", source);
    if (header.residual_filter_omitted() || !header.residual_filter().empty()) {
      text += Comment("The reader must still apply the filter: ",
                      server::Clip(header.residual_filter_omitted() ? job.request.filter()
                                                                    : header.residual_filter()));
    }
    return absl::OkStatus();
  };
  const auto on_split = [&](v1::Split& split) {
    text += Comment(absl::StrCat("Split ", split.index(), split.replicas().empty() ? "" : " on "),
                    absl::StrJoin(split.replicas(), ", "));
    for (int i = 0; i + 1 < split.token_ranges_size(); i += 2) {
      absl::StrAppend(&text, select, split.token_ranges(i), " AND ", token,
                      " <= ", split.token_ranges(i + 1), ";\n");
      RETURN_IF_ERROR(job.output.Spill(text));
    }
    return absl::OkStatus();
  };
  const absl::Status planned = client.Plan(job.request, on_header, on_split).status();
  // The job reads through CQL, so it has no use for a snapshot.
  if (!pin.empty()) Release(client, pin);
  RETURN_IF_ERROR(planned);
  return job.output.Write(text);
}

absl::Status WriteKeys(const Job& job, Client& client) {
  v1::PlanKeysRequest request;
  *request.mutable_plan() = job.request;
  request.set_batch_size(job.flags.batch_size);
  request.set_literals(true);
  return client.PlanKeys(request, [&](v1::PlanKeysResponse& batch) {
    WarnOf(batch);
    if (batch.keys().empty()) return absl::OkStatus();
    const auto hex = [](std::string* out, std::string_view key) {
      out->append(absl::BytesToHexString(key));
    };
    return job.output.Write(absl::StrCat(R"({"tokens":[")", absl::StrJoin(batch.tokens(), R"(",")"),
                                         R"("],"keys":[")",
                                         absl::StrJoin(batch.keys(), R"(",")", hex), R"("],)",
                                         JsonFields(batch, {"literals"}), "}\n"));
  });
}

}  // namespace

void Release(Client& client, const std::string& pin) {
  v1::ReleaseRequest request;
  request.set_pin(pin);
  if (const absl::Status released = client.Release(request); !released.ok())
    Warn("snapshot_left", released.message());
}

absl::Status Plan(const Job& job, Client& client) {
  if (job.flags.format == "json") return WriteJson(job, client);
  if (job.flags.format == "cql") return WriteCql(job, client);
  if (job.flags.format == "keys") return WriteKeys(job, client);
  ASSIGN_OR_RETURN(const v1::ExplainResponse plan, client.Explain(job.request));
  WarnOf(plan.header());
  return job.output.Write(plan.summary());
}

}  // namespace saiplan::cli
