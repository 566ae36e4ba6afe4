// Times one kind of work for each filter among the arguments, and prints a line of JSON for each.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "arrow/record_batch.h"
#include "base/heap.h"
#include "base/status.h"
#include "cql/expression.h"
#include "cql/filter.h"
#include "planner/plan.h"
#include "planner/warm.h"
#include "saiplan/client.h"
#include "scanner/arrow/scan.h"
#include "storage/cache/cache.h"
#include "storage/sources/resolver.h"
#include "table/open_tables.h"
#include "table/table.h"

ABSL_FLAG(std::string, work, "",
          "served_plan, first_plan, plan, scan, unpruned_scan or decompress");
ABSL_FLAG(std::vector<std::string>, sources, {}, "Snapshot folders");
ABSL_FLAG(std::string, token_map, "", "JSON, if the sources are replicas; all are then read");
ABSL_FLAG(std::string, server, "", "HOST:PORT, for served_plan");
ABSL_FLAG(std::string, scratch, "", "An empty folder for caches");
ABSL_FLAG(int, threads, 1, "Threads of the work in this process");
ABSL_FLAG(uint64_t, memory, uint64_t{2} << 30, "The memory budget of this process");
ABSL_FLAG(int, runs, 3, "The fewest timed runs");
ABSL_FLAG(double, seconds, 0.3, "Runs go on until they have taken this long");

namespace saiplan::bench {
namespace {

constexpr size_t kMaxRuns = 100;

struct Counts {
  uint64_t partitions = 0;
  uint64_t data_bytes = 0;
  uint64_t file_bytes = 0;
  uint64_t rows = 0;
};

absl::StatusOr<Counts> PlanOnServer(Client& client, const std::string& filter) {
  v1::PlanRequest request;
  for (const std::string& source : absl::GetFlag(FLAGS_sources)) request.add_sources(source);
  request.set_token_map(absl::GetFlag(FLAGS_token_map));
  request.set_consistency(v1::CONSISTENCY_ALL);
  request.set_filter(filter);
  request.set_bypass_result_cache(true);
  Counts counts;
  const auto on_header = [](v1::PlanHeader&) { return absl::OkStatus(); };
  const auto on_split = [&](v1::Split& split) {
    counts.partitions += split.sizes().partitions();
    counts.file_bytes += split.sizes().file_bytes();
    for (const v1::SSTableRanges& sstable : split.sstables()) {
      for (int i = 0; i + 1 < sstable.byte_ranges_size(); i += 2) {
        counts.data_bytes += sstable.byte_ranges(i + 1) - sstable.byte_ranges(i);
      }
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(client.Plan(request, on_header, on_split).status());
  return counts;
}

// All that a process keeps between requests, starting from an empty cache.
class InProcess {
 public:
  explicit InProcess(const std::filesystem::path& cache_directory)
      : cache_(storage::Cache::Open({.directory = cache_directory})),
        resolver_(storage::Resolver::Create({}, *cache_)),
        tables_(*cache_, {.threads = static_cast<size_t>(absl::GetFlag(FLAGS_threads)),
                          .memory_bytes = absl::GetFlag(FLAGS_memory)}) {}

  absl::Status Warm() {
    ASSIGN_OR_RETURN(const auto table, Open());
    return planner::Warm(view_, *table, [](size_t, size_t) {});
  }

  absl::StatusOr<Counts> Plan(const std::string& text) {
    ASSIGN_OR_RETURN(const auto table, Open());
    ASSIGN_OR_RETURN(const cql::Filter filter, Bind(text, *table));
    ASSIGN_OR_RETURN(const planner::Plan plan, MakePlan(table, filter));
    Counts counts;
    RETURN_IF_ERROR(plan.ForEachSplit([&](planner::Split& split) {
      counts.partitions += split.partitions;
      counts.data_bytes += split.data_bytes;
      counts.file_bytes += split.file_bytes;
      return absl::OkStatus();
    }));
    return counts;
  }

  // Reads every column of the matching rows into Arrow.
  absl::StatusOr<Counts> Scan(const std::string& text, bool prune) {
    ASSIGN_OR_RETURN(const auto table, Open());
    scanner::ScanOptions options{.reference_time = now_};
    ASSIGN_OR_RETURN(options.filter, Bind(text, *table));
    for (const cql::Column& column : table->schema().columns) {
      ASSIGN_OR_RETURN(options.columns.emplace_back(),
                       cql::ParseOperand(column.name, table->schema()));
    }
    ASSIGN_OR_RETURN(const planner::Plan plan,
                     MakePlan(table, prune ? options.filter : cql::Filter{}));
    std::atomic<uint64_t> rows = 0;
    const uint64_t read_before = context_.data_bytes_read;
    RETURN_IF_ERROR(view_.pool().ForEach(plan.split_count(), [&](size_t index) -> absl::Status {
      ASSIGN_OR_RETURN(planner::Split split, plan.Resolve(index));
      ASSIGN_OR_RETURN(auto scan, scanner::Scan::Open(context_, table, std::move(split), options));
      while (true) {
        ASSIGN_OR_RETURN(const scanner::Batch batch, scan->Next());
        if (!batch.rows) return absl::OkStatus();
        rows += batch.rows->num_rows();
      }
    }));
    return Counts{.file_bytes = context_.data_bytes_read - read_before, .rows = rows};
  }

  absl::StatusOr<Counts> Decompress() {
    ASSIGN_OR_RETURN(const auto table, Open());
    Counts counts;
    for (size_t index = 0; index < table->sstable_count(); ++index) {
      const auto reader = table->sstable(index).ReadAll(context_);
      for (sstable::DataStream& stream = reader->stream(); !stream.at_limit();) {
        RETURN_IF_ERROR(stream.Require(1));
        counts.data_bytes += stream.window().size();
        stream.Consume(stream.window().size());
      }
    }
    return counts;
  }

 private:
  absl::StatusOr<std::shared_ptr<const Table>> Open() {
    const storage::SourceRequest request{.sources = absl::GetFlag(FLAGS_sources),
                                         .token_map = absl::GetFlag(FLAGS_token_map),
                                         .consistency = storage::Consistency::kAll};
    ASSIGN_OR_RETURN(storage::Resolved resolved,
                     resolver_->Resolve(context_, request, {.everything = true}));
    now_ = resolved.snapshot.created_at.value_or(absl::Now());
    return Table::Open(view_, std::move(resolved.snapshot));
  }

  static absl::StatusOr<cql::Filter> Bind(const std::string& text, const Table& table) {
    ASSIGN_OR_RETURN(const cql::Expression expression, cql::ParseExpression(text));
    return cql::Bind(expression, table.schema());
  }

  absl::StatusOr<planner::Plan> MakePlan(std::shared_ptr<const Table> table,
                                         const cql::Filter& filter) {
    return planner::Plan::Make(view_, std::move(table), filter,
                               {.reference_time = now_, .bypass_result_cache = true});
  }

  Context context_;
  std::unique_ptr<storage::Cache> cache_;
  std::unique_ptr<storage::Resolver> resolver_;
  OpenTables tables_;
  const View view_{tables_, context_};
  absl::Time now_;
};

// `tidy` runs after each run, off the clock.
absl::Status Time(
    absl::FunctionRef<absl::StatusOr<Counts>()> work, absl::FunctionRef<void()> tidy = [] {}) {
  std::vector<double> seconds;
  Counts counts;
  double total = 0;
  while (std::cmp_less(seconds.size(), absl::GetFlag(FLAGS_runs)) ||
         (total < absl::GetFlag(FLAGS_seconds) && seconds.size() < kMaxRuns)) {
    const auto start = std::chrono::steady_clock::now();
    ASSIGN_OR_RETURN(counts, work());
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    seconds.push_back(elapsed.count());
    total += elapsed.count();
    tidy();
  }
  std::cout << absl::StreamFormat(
                   R"({"runs":[%s],"partitions":%d,"data_bytes":%d,"file_bytes":%d,"rows":%d})",
                   absl::StrJoin(seconds, ","), counts.partitions, counts.data_bytes,
                   counts.file_bytes, counts.rows)
            << '\n';
  return absl::OkStatus();
}

absl::Status TimeServedPlans(const std::vector<std::string>& filters) {
  ASSIGN_OR_RETURN(const auto client, Client::Connect({.address = absl::GetFlag(FLAGS_server)}));
  // A server goes on deriving in the background after its first plans.
  for (int round = 0; round < 3; ++round) {
    for (const std::string& filter : filters) {
      RETURN_IF_ERROR(PlanOnServer(*client, filter).status());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
  }
  for (const std::string& filter : filters) {
    RETURN_IF_ERROR(Time([&] { return PlanOnServer(*client, filter); }));
  }
  return absl::OkStatus();
}

absl::Status TimeFirstPlans(const std::vector<std::string>& filters,
                            const std::filesystem::path& cache) {
  std::unique_ptr<InProcess> process;
  const auto forget = [&] {
    process.reset();
    std::filesystem::remove_all(cache);
  };
  for (const std::string& filter : filters) {
    const auto plan = [&] {
      process = std::make_unique<InProcess>(cache);
      return process->Plan(filter);
    };
    RETURN_IF_ERROR(Time(plan, forget));
  }
  return absl::OkStatus();
}

absl::Status Run(const std::vector<std::string>& filters) {
  const std::string work = absl::GetFlag(FLAGS_work);
  if (work == "served_plan") return TimeServedPlans(filters);
  if (absl::GetFlag(FLAGS_scratch).empty()) return absl::InvalidArgumentError("give --scratch");
  const std::filesystem::path scratch = absl::GetFlag(FLAGS_scratch);
  if (work == "first_plan") return TimeFirstPlans(filters, scratch / "first");
  if (work != "plan" && work != "scan" && work != "unpruned_scan" && work != "decompress") {
    return absl::InvalidArgumentError("unknown --work " + work);
  }
  InProcess process(scratch / "warm");
  RETURN_IF_ERROR(process.Warm());
  for (const std::string& filter : filters) {
    const auto run = [&] {
      if (work == "decompress") return process.Decompress();
      return work == "plan" ? process.Plan(filter) : process.Scan(filter, work == "scan");
    };
    if (work == "plan") RETURN_IF_ERROR(run().status());
    RETURN_IF_ERROR(Time(run));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace saiplan::bench

int main(int argc, char** argv) {
  // As the saiplan command does.
  setenv("GRPC_EXPERIMENTS", "-event_engine_client,-event_engine_listener", 0);
  const std::vector<char*> arguments = absl::ParseCommandLine(argc, argv);
  saiplan::KeepFreedMemory(absl::GetFlag(FLAGS_memory));
  const absl::Status status = saiplan::bench::Run({arguments.begin() + 1, arguments.end()});
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
