#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/checkpoint.h"
#include "base/digest.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "client/cli/full/partitioning.h"
#include "client/cli/full/reading.h"
#include "client/cli/progress.h"
#include "client/cli/request.h"
#include "client/cli/signals.h"
#include "cql/expression.h"
#include "server/requests.h"
#include "server/text.h"
#include "storage/request/location.h"
#include "storage/request/table_name.h"

namespace saiplan::cli {
namespace {

using PinnedTable = v1::PinResponse::Table;
using storage::TableName;

// A small table in a bucket takes many round trips, and little else.
constexpr size_t kRemoteTablesAtOnce = 4;
constexpr size_t kStepsPerTable = 100;

struct OwnFilter {
  TableName table;
  std::string text;
};

absl::StatusOr<std::vector<OwnFilter>> ReadFilters(const Flags& flags) {
  std::vector<OwnFilter> filters;
  for (const auto& [name, text] : flags.where_in) {
    const std::string flag = absl::StrCat("--where-in ", name);
    ASSIGN_OR_RETURN(TableName table, About(flag, TableName::Parse(name)));
    if (table.table.empty()) return Invalid("--where-in takes a table and a filter");
    if (table.keyspace.empty() && flags.keyspaces.size() == 1) {
      ASSIGN_OR_RETURN(const TableName keyspace,
                       TableName::ParsePattern(flags.keyspaces.front() + ".*"));
      table.keyspace = keyspace.keyspace;
    }
    // An empty one, as from a variable that is not set, would export the whole table.
    if (absl::StripAsciiWhitespace(text).empty())
      return Invalid(flag, ": the filter is empty; write TRUE for all rows");
    ASSIGN_OR_RETURN(const cql::Expression parsed, About(flag, cql::ParseExpression(text)));
    if (std::ranges::any_of(filters,
                            [&](const OwnFilter& other) { return other.table.Agrees(table); })) {
      return Invalid(flag, " is given twice; join its filters with AND or OR");
    }
    filters.push_back({std::move(table), cql::ToString(parsed)});
  }
  return filters;
}

struct Outcome {
  uint64_t rows = 0;
  bool was_done = false;  // By an earlier run.
};

class Exporter {
 public:
  Exporter(const Job& job, Client& client, const v1::PinResponse& pinned,
           std::vector<OwnFilter> filters)
      : job_(job),
        client_(client),
        pinned_(pinned),
        filters_(std::move(filters)),
        tables_at_once_(IsRemote(job) || IsUrl(job.flags.output)
                            ? std::min<size_t>(kRemoteTablesAtOnce, pinned.tables_size())
                            : 1),
        steps_(pinned.tables_size()) {}

  absl::StatusOr<std::vector<absl::StatusOr<Outcome>>> Run() {
    std::vector<absl::StatusOr<Outcome>> outcomes(pinned_.tables_size());
    RETURN_IF_ERROR(ThreadPool(tables_at_once_).ForEach(outcomes.size(), [&](size_t index) {
      outcomes[index] = Interruptibly(nullptr, [&] { return Write(index); });
      Show(index, kStepsPerTable);
      return Interrupts::Caught() == 0 ? absl::OkStatus() : absl::CancelledError("interrupted");
    }));
    if (!job_.flags.partition_by.empty() && wrote_any_ && !partitioned_any_) {
      Warn("not_partitioned",
           absl::StrCat("no table that was written has the column of --partition-by ",
                        job_.flags.partition_by));
    }
    return outcomes;
  }

 private:
  absl::StatusOr<Outcome> Write(size_t index) {
    const PinnedTable& table = pinned_.tables(static_cast<int>(index));
    const TableName name = {table.keyspace(), table.table()};
    v1::PlanRequest request = ReadRequest(job_, "");
    request.set_table(name.Spelling());
    for (const OwnFilter& filter : filters_) {
      if (filter.table.Agrees(name)) request.set_filter(filter.text);
    }
    ParquetOptions options = ParquetOptionsOf(job_);
    const std::string fingerprint = Digest()
                                        .Add(table.fingerprint())
                                        .Add(request.SerializeAsString())
                                        .Add(options.partition_by)
                                        .Hex();
    request.set_pin(pinned_.pin());
    if (!table.error().empty()) return client_.Scan(request).status();

    ASSIGN_OR_RETURN(const std::unique_ptr<ExportFolder> folder, Place(name));
    if (const std::optional<uint64_t> rows = folder->RowsIfDone(fingerprint))
      return Outcome{*rows, true};
    const absl::Status free = folder->CheckFree();
    if (absl::IsAlreadyExists(free)) {
      return absl::AlreadyExistsError(absl::StrCat(
          free.message(), ". It is not a whole export of the same snapshot, filter and options"));
    }
    RETURN_IF_ERROR(free);
    ASSIGN_OR_RETURN(const std::unique_ptr<RowSplits> splits, client_.Scan(request));
    for (const v1::Warning& warning : splits->header().warnings()) {
      Warn(warning.kind(), absl::StrCat(name.Spelling(), ": ", warning.message()));
    }
    if (absl::IsNotFound(Partitioning::Parse(*splits->schema(), options.partition_by).status()))
      options.partition_by.clear();
    wrote_any_ = true;
    if (!options.partition_by.empty()) partitioned_any_ = true;
    options.memory_bytes /= tables_at_once_;
    options.on_progress = [&](size_t done, uint64_t) {
      Show(index, done * kStepsPerTable / std::max<size_t>(splits->size(), 1));
    };
    ASSIGN_OR_RETURN(const uint64_t rows, WriteParquet(*splits, *folder, options));
    RETURN_IF_ERROR(folder->Commit({{fingerprint, rows}}));
    return Outcome{rows};
  }

  absl::StatusOr<std::unique_ptr<ExportFolder>> Place(const TableName& name) const {
    std::string path(absl::StripSuffix(job_.flags.output, "/"));
    for (const std::string& part : {name.keyspace, name.table}) {
      if (!storage::IsPlainName(part)) return Invalid("its name cannot be a folder's");
      absl::StrAppend(&path, "/", IsUrl(path) ? storage::Escape(part) : part);
    }
    Flags own = job_.flags;
    own.output = path;
    RETURN_IF_ERROR(CheckOutput(own));
    return ExportFolder::Open(path, job_.flags.overwrite,
                              {.azure_sas_token_file = job_.config.azure_sas_token_file});
  }

  void Show(size_t table, size_t steps) {
    const Lock lock(mutex_);
    done_steps_ += steps - std::exchange(steps_[table], steps);
    const PinnedTable& named = pinned_.tables(static_cast<int>(table));
    progress_.Show(done_steps_, steps_.size() * kStepsPerTable,
                   server::Printable(absl::StrCat(named.keyspace(), ".", named.table(), "   ")));
  }

  const Job& job_;
  Client& client_;
  const v1::PinResponse& pinned_;
  const std::vector<OwnFilter> filters_;
  const size_t tables_at_once_;
  std::atomic<bool> wrote_any_ = false;
  std::atomic<bool> partitioned_any_ = false;
  Mutex mutex_;
  Progress progress_ ABSL_GUARDED_BY(mutex_);
  std::vector<size_t> steps_ ABSL_GUARDED_BY(mutex_);  // By table.
  size_t done_steps_ ABSL_GUARDED_BY(mutex_) = 0;
};

// Fails as the first table that failed did.
absl::Status Summarize(const Job& job, const v1::PinResponse& pinned,
                       std::span<const absl::StatusOr<Outcome>> outcomes) {
  TextTable lines({"table", "rows", "result"});
  std::vector<std::string> failures;
  absl::Status first;
  uint64_t rows = 0;
  for (int index = 0; const absl::StatusOr<Outcome>& outcome : outcomes) {
    const PinnedTable& table = pinned.tables(index++);
    const std::string name = TableName{table.keyspace(), table.table()}.Spelling();
    if (outcome.ok()) {
      lines.Add({name, server::HumanCount(outcome->rows),
                 outcome->was_done ? "skipped: done before" : "written"});
      rows += outcome->rows;
    } else {
      lines.Add({name, "", "failed"});
      failures.push_back(
          absl::StrCat("\n  ", server::Printable(name), ": ", outcome.status().message()));
      first.Update(outcome.status());
    }
  }
  RETURN_IF_ERROR(job.output.Write(absl::StrCat(
      lines.Take(), "\n", server::Counted(outcomes.size() - failures.size(), "table"), " with ",
      server::Counted(rows, "row"), " in ", server::Printable(job.flags.output), ", from ",
      server::Printable(absl::StrJoin(pinned.sources(), " ")), "\n")));
  if (first.ok()) return first;
  return {first.code(),
          absl::StrCat(failures.size(), " of ", server::Counted(outcomes.size(), "table"),
                       " failed:", absl::StrJoin(failures, ""))};
}

}  // namespace

absl::Status Export(const Job& job, Client& client) {
  const Interrupts interrupts([&client] { client.Cancel(); });
  RETURN_IF_ERROR(CheckOutput(job.flags));
  ASSIGN_OR_RETURN(std::vector<OwnFilter> filters, ReadFilters(job.flags));
  auto request = server::WithDataOf<v1::PinRequest>(job.request);
  for (const OwnFilter& filter : filters) request.add_tables(filter.table.Spelling());
  // Beside --where-in, a keyspace only completes the tables' names.
  if (filters.empty() || !job.flags.tables.empty()) {
    for (std::string& name : TablePatterns(job.flags)) request.add_tables(std::move(name));
  } else if (job.flags.keyspaces.size() > 1) {
    return Invalid("--where-in takes at most one --keyspace; name its tables as KEYSPACE.TABLE");
  }
  ASSIGN_OR_RETURN(const v1::PinResponse pinned, client.Pin(request));
  WarnOf(pinned);
  const auto outcomes = Exporter(job, client, pinned, std::move(filters)).Run();
  Release(client, pinned.pin());
  RETURN_IF_ERROR(outcomes.status());
  return Summarize(job, pinned, *outcomes);
}

}  // namespace saiplan::cli
