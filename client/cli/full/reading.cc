#include "client/cli/full/reading.h"

#include <arrow/record_batch.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/status.h"
#include "client/cli/full/ordered.h"
#include "client/cli/full/row_formats.h"
#include "client/cli/progress.h"
#include "client/cli/request.h"
#include "server/text.h"
#include "storage/request/location.h"

namespace saiplan::cli {
namespace {

// Splits whose output fits the buffer keep every core at work while the output stays in order.
constexpr uint64_t kLocalSplitBytes = 4 << 20;
constexpr uint64_t kServerSplitBytes = 16 << 20;
// A split of a bucket or Sidecar needs bytes enough for large requests. A few more are read than
// there are cores, so that some download while the others decode.
constexpr uint64_t kRemoteSplitBytes = 64 << 20;
constexpr uint64_t kDownloadingSplits = 3;

constexpr uint64_t kBufferBytesPerThread = 64 << 20;

// With a slash at its end, and links followed.
std::string FolderName(const std::string& path) {
  std::error_code leads_to_a_pipe;
  const std::filesystem::path whole = std::filesystem::absolute(path);
  const std::filesystem::path real = std::filesystem::weakly_canonical(whole, leads_to_a_pipe);
  return (leads_to_a_pipe ? whole : real) / "";
}

std::string FolderName(const storage::Location& place) {
  return place.is_local() ? FolderName(place.path)
                          : absl::StrCat(place.scheme, "://", place.authority, place.path, "/");
}

}  // namespace

absl::Status CheckOutput(const Flags& flags) {
  const bool parquet = flags.format == "parquet";
  if (parquet && (flags.output.empty() || flags.output == "-")) {
    return Invalid("--format parquet needs --output with a folder or a bucket");
  }
  if (!parquet && (!flags.partition_by.empty() || IsUrl(flags.output))) {
    return Invalid("--partition-by and output to a bucket need --format parquet");
  }
  if (flags.format != "csv" && (flags.csv_exact || flags.csv_null)) {
    return Invalid("--csv-exact and --csv-null need --format csv");
  }
  if (flags.csv_null.value_or("").find_first_of(",\"\r\n") != std::string::npos) {
    return Invalid("--csv-null may hold no comma, quote or line end");
  }
  if (flags.output.empty() || flags.output == "-") {
    if (flags.format != "arrow" || isatty(STDOUT_FILENO) == 0) return absl::OkStatus();
    return Invalid("--format arrow is binary: give --output, or a pipe");
  }
  std::string output = FolderName(flags.output);
  if (const auto url = storage::Location::Parse(flags.output); url.ok() && IsUrl(flags.output)) {
    output = FolderName(*url);
  }
  for (const std::string& source : flags.sources) {
    ASSIGN_OR_RETURN(const storage::Location place, storage::Location::Parse(source));
    if (output.starts_with(FolderName(place))) {
      return Invalid("--output lies within the source ", source, ", which is never written to");
    }
  }
  return absl::OkStatus();
}

bool IsRemote(const Job& job) {
  return std::ranges::any_of(job.flags.sources, [](const std::string& source) {
    const absl::StatusOr<storage::Location> location = storage::Location::Parse(source);
    return location.ok() && !location->is_local();
  });
}

uint64_t SplitsAtOnce(const Job& job) {
  return job.config.threads + (IsRemote(job) && !job.flags.limit ? kDownloadingSplits : 0);
}

uint64_t SplitBytes(const Job& job, std::optional<uint64_t> limit) {
  if (!IsRemote(job)) return job.flags.server.empty() ? kLocalSplitBytes : kServerSplitBytes;
  // A split is fetched well ahead, so one that is far larger than the limit needs would be wasted.
  constexpr uint64_t kRowBytes = 1 << 10;
  const uint64_t rows = std::min(limit.value_or(UINT64_MAX), kRemoteSplitBytes / kRowBytes);
  return std::max(rows * kRowBytes, kLocalSplitBytes);
}

v1::PlanRequest ReadRequest(const Job& job, const std::string& pin) {
  v1::PlanRequest request = job.request;
  request.clear_sources();
  request.clear_schema();
  request.clear_table();
  request.clear_token_map();
  request.clear_datacenter();
  request.clear_consistency();
  request.set_pin(pin);
  const std::string& format = job.flags.format;
  v1::ReadOptions& read = *request.mutable_read();
  if (format == "parquet") {
    read.set_portable_types(true);
    // Spark refuses a file that has Parquet's own types for these.
    read.set_uuids_as_text(read.uuids_as_text() || !job.flags.native_types);
    read.set_times_as_integers(!job.flags.native_types);
    return request;
  }
  if (format != "arrow") {
    read.set_rendering(format == "json" ? v1::ReadOptions::RENDERING_JSON
                                        : v1::ReadOptions::RENDERING_TEXT);
  }
  if (request.split_by_case() == v1::PlanRequest::SPLIT_BY_NOT_SET) {
    request.set_split_bytes(SplitBytes(job, job.flags.limit));
  }
  return request;
}

ParquetOptions ParquetOptionsOf(const Job& job) {
  return {.threads = SplitsAtOnce(job),
          .memory_bytes = job.config.memory.count / 2,
          .limit = job.flags.limit,
          .partition_by = job.flags.partition_by};
}

absl::StatusOr<RowOutput> RowOutput::Open(const Job& job) {
  const Flags& flags = job.flags;
  RETURN_IF_ERROR(CheckOutput(flags));
  RowOutput output(job);
  if (flags.format == "parquet") {
    ASSIGN_OR_RETURN(output.folder_,
                     ExportFolder::Open(flags.output, flags.overwrite,
                                        {.azure_sas_token_file = job.config.azure_sas_token_file}));
    RETURN_IF_ERROR(output.folder_->CheckFree());
  } else if (!flags.output.empty() && flags.output != "-") {
    RETURN_IF_ERROR(job.output.OpenFile(flags.output, flags.overwrite));
  }
  return output;
}

absl::Status RowOutput::Write(const RowSplits& splits) {
  if (folder_ == nullptr) return WriteStream(splits);
  std::optional<Progress> progress(std::in_place);
  ParquetOptions options = ParquetOptionsOf(*job_);
  options.on_progress = [&](size_t done, uint64_t rows) {
    progress->Show(done, splits.size(), server::HumanCount(rows) + " rows");
  };
  ASSIGN_OR_RETURN(const uint64_t rows, WriteParquet(splits, *folder_, options));
  progress.reset();
  RETURN_IF_ERROR(folder_->Commit(std::nullopt));
  return job_->output.Write(absl::StrCat("Wrote ", server::Counted(rows, "row"), " to ",
                                         server::Printable(folder_->name()), "\n"));
}

absl::Status RowOutput::WriteStream(const RowSplits& splits) const {
  const Job& job = *job_;
  const std::unique_ptr<RowFormat> format = RowFormat::Create(job.flags, splits.schema());
  ASSIGN_OR_RETURN(const std::string head, format->Head());
  RETURN_IF_ERROR(job.output.Write(head));
  Progress progress(!job.flags.output.empty() || isatty(STDOUT_FILENO) == 0);
  const int64_t limit = job.flags.limit.value_or(INT64_MAX);
  int64_t rows = 0;
  const auto consume = [&](Piece& piece) -> absl::StatusOr<bool> {
    if (piece.rows->num_rows() > limit - rows) {
      piece.rows = piece.rows->Slice(0, limit - rows);
      RETURN_IF_ERROR(format->Encode(piece));
    }
    RETURN_IF_ERROR(format->Write(piece, job.output));
    rows += piece.rows->num_rows();
    progress.Show(piece.split, splits.size(), server::HumanCount(rows) + " rows");
    return rows < limit;
  };
  const uint64_t buffer_bytes =
      std::min(job.config.threads * kBufferBytesPerThread, job.config.memory.count / 4);
  const absl::Status status =
      limit == 0 ? absl::OkStatus()
                 : ReadInOrder(
                       splits, SplitsAtOnce(job), buffer_bytes,
                       [&](Piece& piece) { return format->Encode(piece); }, consume);
  if (!status.ok()) {
    if (!job.output.reader_left()) job.output.Write(format->BrokenTail()).IgnoreError();
    return status;
  }
  RETURN_IF_ERROR(job.output.Write(format->Tail(rows)));
  return job.output.Commit();
}

}  // namespace saiplan::cli
