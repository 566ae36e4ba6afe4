// The commands that tell of a table or the cache.

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/progress.h"
#include "client/engine/local_client.h"
#include "planner/verify.h"
#include "planner/warm.h"
#include "server/requests.h"
#include "server/text.h"

namespace saiplan::cli {
namespace {

using server::HumanBytes;
using server::HumanCount;
using server::JsonString;
using server::Printable;

const char* JsonBool(bool value) { return value ? "true" : "false"; }

std::string DescribeAsText(const v1::DescribeTableResponse& table) {
  std::string text = Printable(absl::StrCat("Table ", table.keyspace(), ".", table.table()));
  if (table.has_snapshot_time()) {
    text += ", snapshot of " + server::IsoTime(server::ToTime(table.snapshot_time()));
  }
  TextTable columns({"column", "type", "role"});
  for (const auto& column : table.columns()) {
    columns.Add({column.name(), column.type(),
                 absl::StrReplaceAll(column.role(), {{"_", " "}}) +
                     (column.descending() ? ", descending" : "")});
  }
  TextTable indexes({"index", "column", "target", "kind", "options"});
  for (const auto& index : table.indexes()) {
    const std::map<std::string, std::string> options(index.options().begin(),
                                                     index.options().end());
    indexes.Add({index.name(), index.column(), index.target(), index.kind(),
                 absl::StrJoin(options, ", ", absl::PairFormatter("="))});
  }
  TextTable sstables(
      {"SSTable", "partitions", "rows", "data", "stored", "compression", "indexes", "node"});
  for (const auto& sstable : table.sstables()) {
    sstables.Add(
        {sstable.data_file(), HumanCount(sstable.partitions()), HumanCount(sstable.rows()),
         HumanBytes(sstable.data_bytes()), HumanBytes(sstable.file_bytes()), sstable.compression(),
         absl::StrCat(sstable.indexes_size(), " of ", table.indexes_size()), sstable.node()});
  }
  absl::StrAppend(&text, "\n\n", columns.Take(), "\n",
                  table.indexes().empty() ? "No indexes.\n" : indexes.Take(), "\n",
                  sstables.Take());
  for (int i = table.warnings_size(); i < table.notes_size(); ++i) {
    absl::StrAppend(&text, "\n", Printable(table.notes(i)), "\n");
  }
  return text;
}

using Check = planner::IndexFinding::Check;

bool IsFault(const planner::IndexFinding& finding) {
  return finding.loses_rows || finding.checked == Check::kNothing;
}

std::string FindingsAsJson(const Table& table, const planner::Verification& found) {
  constexpr std::array<std::string_view, 3> kChecks = {"nothing", "checksums", "values"};
  const auto finding_as_json = [&](std::string* out, const planner::IndexFinding& finding) {
    const storage::File& data = table.sstable(finding.sstable).data();
    absl::StrAppend(out, "\n{\"data_file\":", JsonString(data.name()), R"(,"location":)",
                    JsonString(data.location()), R"(,"index":)", JsonString(finding.index),
                    R"(,"checked":")", kChecks.at(static_cast<size_t>(finding.checked)),
                    R"(","loses_rows":)", JsonBool(finding.loses_rows), R"(,"detail":)",
                    JsonString(server::Clip(finding.detail)), R"(,"remedy":)",
                    JsonString(finding.remedy), "}");
  };
  const auto skipped_as_json = [](std::string* out, const planner::SkippedIndex& skipped) {
    absl::StrAppend(out, R"({"index":)", JsonString(skipped.index), R"(,"reason":)",
                    JsonString(skipped.reason), "}");
  };
  return absl::StrCat(R"({"sound":)", JsonBool(std::ranges::none_of(found.findings, IsFault)),
                      R"(,"skipped":[)", absl::StrJoin(found.skipped, ",", skipped_as_json),
                      R"(],"findings":[)", absl::StrJoin(found.findings, ",", finding_as_json),
                      "\n]}\n");
}

std::string FindingsAsText(const Table& table, const planner::Verification& found) {
  std::string text;
  std::set<std::string_view> compared;
  size_t unsound = 0;
  size_t unread = 0;
  for (const planner::IndexFinding& finding : found.findings) {
    if (finding.checked == Check::kValues) compared.insert(finding.index);
    unsound += finding.loses_rows ? 1 : 0;
    unread += finding.checked == Check::kNothing ? 1 : 0;
    if (!IsFault(finding)) continue;
    absl::StrAppend(&text, Printable(finding.index),
                    finding.loses_rows ? " loses rows in " : " was not checked in ",
                    Printable(table.sstable(finding.sstable).data().location()), "\n  ",
                    Printable(finding.detail), "\n  To mend it: ", Printable(finding.remedy), "\n");
  }
  for (const planner::SkippedIndex& skipped : found.skipped) {
    absl::StrAppend(&text, "Skipped ", Printable(skipped.index), ": ", Printable(skipped.reason),
                    ".\n");
  }
  absl::StrAppend(&text, "Checked Data.db and the primary index of ",
                  server::Counted(table.sstable_count(), "SSTable"), ". ");
  if (compared.empty()) {
    absl::StrAppend(&text, table.schema().indexes.empty() ? "The table has no other index"
                                                          : "No index was compared with Data.db");
  } else {
    absl::StrAppend(&text, "Compared ", compared.size(), " of ", table.schema().indexes.size(),
                    " indexes with Data.db");
  }
  if (unsound > 0) absl::StrAppend(&text, ": ", unsound, " of ", found.findings.size(), " unsound");
  if (unread > 0)
    absl::StrAppend(&text, unsound > 0 ? ", " : ": ", unread, " of ", found.findings.size(),
                    " not checked");
  if (unsound + unread == 0 && !compared.empty())
    text += found.skipped.empty() ? ": all sound" : ": those are sound";
  return text + ".\n";
}

void Finish(server::Call& call) {
  call.ClearSnapshots();
  for (const Warning& warning : call.warnings) Warn(warning.kind, warning.message);
}

}  // namespace

absl::Status Describe(const Job& job, Client& client) {
  ASSIGN_OR_RETURN(const v1::DescribeTableResponse table,
                   client.DescribeTable(server::WithDataOf<v1::DescribeTableRequest>(job.request)));
  WarnOf(table);
  return job.output.Write(job.flags.format == "json" ? ToJson(table) + "\n"
                                                     : DescribeAsText(table));
}

absl::Status Values(const Job& job, Client& client) {
  auto request = server::WithDataOf<v1::ListValuesRequest>(job.request);
  request.set_column(job.flags.column);
  request.set_exact(job.flags.exact);
  const bool as_json = job.flags.format == "json";
  std::optional<TextTable> table;
  std::string footer;
  const char* comma = "\n";
  RETURN_IF_ERROR(client.ListValues(request, [&](v1::ListValuesResponse& part) {
    WarnOf(part);
    std::string text;
    if (!table) {
      table.emplace(TextTable::Row{job.flags.column, part.exact() ? "rows" : "rows, at most"});
      if (as_json) text = "{" + JsonFields(part, {"values", "warnings"}, true) + R"(,"values":[)";
      footer = absl::StrCat(
          "\n",
          part.exact() ? ""
                       : "Counts are upper bounds, and a value may be gone; --exact reconciles.\n",
          !part.may_have_nulls() ? "No row is null."
          : part.exact()         ? "Some rows are null."
                                 : "Rows may be null.",
          "\n");
    }
    for (const auto& value : part.values()) {
      if (as_json) {
        absl::StrAppend(&text, std::exchange(comma, ",\n"), R"({"value":)", value.json(),
                        R"(,"literal":)", JsonString(value.literal()), R"(,"rows":)", value.rows(),
                        "}");
      } else {
        table->Add({value.literal(), absl::StrCat(value.rows())});
      }
    }
    return job.output.Write(as_json ? text : table->Take());
  }));
  return job.output.Write(as_json ? "\n]}\n" : footer);
}

absl::StatusOr<bool> Verify(const Job& job, LocalClient& client) {
  const std::unique_ptr<server::Call> call = client.NewCall();
  ASSIGN_OR_RETURN(const server::PinnedTable open, client.service().Open(*call, job.request));
  ASSIGN_OR_RETURN(const planner::Verification found,
                   planner::Verify(call->view, *open.table, open.reference_time));
  Finish(*call);
  RETURN_IF_ERROR(job.output.Write(
      (job.flags.format == "json" ? FindingsAsJson : FindingsAsText)(*open.table, found)));
  return std::ranges::none_of(found.findings, IsFault);
}

absl::Status Warm(const Job& job, LocalClient& client) {
  const std::unique_ptr<server::Call> call = client.NewCall();
  ASSIGN_OR_RETURN(const server::PinnedTable open, client.service().Open(*call, job.request));
  const auto downloaded = [&] {
    return HumanBytes(call->context.bytes_downloaded) + " downloaded";
  };
  {
    Progress progress;
    RETURN_IF_ERROR(planner::Warm(call->view, *open.table, [&](size_t done, size_t total) {
      progress.Show(done, total, downloaded());
    }));
  }
  Finish(*call);
  return job.output.Write(absl::StrCat("Warmed ",
                                       server::Counted(open.table->sstable_count(), "SSTable"),
                                       " of ", Printable(call->table), "; ", downloaded(), ".\n"));
}

absl::Status Cache(const Job& job, LocalClient& client) {
  storage::Cache& cache = client.service().cache();
  if (job.flags.action == "clear") RETURN_IF_ERROR(cache.Clear());
  const storage::CacheStats stats = cache.Stats();
  const uint64_t bytes = stats.file_bytes + stats.value_bytes;
  if (job.flags.format == "json") {
    return job.output.Write(absl::StrCat(R"({"directory":)", JsonString(stats.directory),
                                         R"(,"files":)", stats.files, R"(,"values":)", stats.values,
                                         R"(,"bytes":)", bytes, R"(,"max_bytes":)", stats.max_bytes,
                                         "}\n"));
  }
  return job.output.Write(absl::StrCat("Directory  ", Printable(stats.directory), "\nFiles      ",
                                       HumanCount(stats.files), "\nValues     ",
                                       HumanCount(stats.values), "\nSize       ", HumanBytes(bytes),
                                       " of ", HumanBytes(stats.max_bytes), "\n"));
}

}  // namespace saiplan::cli
