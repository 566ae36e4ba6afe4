#include "client/cli/full/parquet.h"

#include <arrow/array.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/writer.h>
#include <parquet/properties.h>

#include <atomic>
#include <map>

#include "absl/strings/str_format.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "client/cli/full/partitioning.h"
#include "client/cli/output.h"
#include "proto/arrow_status.h"

namespace saiplan::cli {
namespace {

using Batch = std::shared_ptr<arrow::RecordBatch>;

constexpr uint64_t kMaxRowGroupBytes = 64 << 20;
std::shared_ptr<parquet::WriterProperties> FileProperties() {
  // Dictionaries cost a hash per value, and gain little over the codec.
  return parquet::WriterProperties::Builder()
      .compression(parquet::Compression::SNAPPY)
      ->disable_dictionary()
      ->write_batch_size(16384)
      ->max_row_group_length(INT64_MAX)
      ->build();
}

// One file, which keeps rows back until it is told to write them as a row group.
class File {
 public:
  File(ExportFolder& folder, std::string stem) : folder_(folder), stem_(std::move(stem)) {}
  ~File() {
    if (stream_ && !stream_->closed()) std::ignore = stream_->Abort();
  }

  void Add(Batch rows) { waiting_.push_back(std::move(rows)); }

  absl::Status Flush() {
    if (waiting_.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const auto table, FromArrow(arrow::Table::FromRecordBatches(waiting_)));
    waiting_.clear();
    if (writer_ == nullptr) {
      ASSIGN_OR_RETURN(stream_, folder_.Create(stem_));
      ASSIGN_OR_RETURN(
          writer_, FromArrow(parquet::arrow::FileWriter::Open(
                       *table->schema(), arrow::default_memory_pool(), stream_, FileProperties(),
                       parquet::ArrowWriterProperties::Builder().store_schema()->build())));
      // Spark 3 refuses dates before 1582 and times before 1900, unless this key says that the file
      // has the calendar of Spark 3, which is Cassandra's too.
      RETURN_IF_ERROR(FromArrow(writer_->AddKeyValueMetadata(
          arrow::key_value_metadata({"org.apache.spark.version"}, {"3.0.0"}))));
    }
    return FromArrow(writer_->WriteTable(*table, std::max<int64_t>(1, table->num_rows())));
  }

  absl::Status Close() {
    RETURN_IF_ERROR(Flush());
    RETURN_IF_ERROR(FromArrow(writer_->Close()));
    return FromArrow(stream_->Close());
  }

 private:
  ExportFolder& folder_;
  const std::string stem_;
  std::vector<Batch> waiting_;
  std::shared_ptr<arrow::io::OutputStream> stream_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

std::string StemOf(size_t split) { return absl::StrFormat("part-%06d", split); }

class Writer {
 public:
  Writer(const RowSplits& splits, ExportFolder& folder, const ParquetOptions& options,
         std::optional<Partitioning> partitioning)
      : splits_(splits),
        folder_(folder),
        options_(options),
        partitioning_(std::move(partitioning)) {}

  absl::StatusOr<uint64_t> Run() {
    // A limit means the first rows, so its splits go one by one.
    ThreadPool pool(options_.limit ? 1 : options_.threads);
    RETURN_IF_ERROR(pool.ForEach(splits_.size(), [&](size_t split) {
      absl::Status status = WriteSplit(split);
      if (!status.ok()) failed_ = true;
      return status;
    }));
    if (rows_ > 0) return rows_.load();

    // Readers need one file to learn the schema from.
    File empty(folder_, StemOf(0));
    ASSIGN_OR_RETURN(Batch none, FromArrow(arrow::RecordBatch::MakeEmpty(splits_.schema())));
    empty.Add(std::move(none));
    RETURN_IF_ERROR(empty.Close());
    return 0;
  }

 private:
  absl::Status WriteSplit(size_t split) {
    const int64_t limit = options_.limit.value_or(INT64_MAX);
    if (rows_ >= limit || failed_) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::unique_ptr<RowReader> reader, splits_.Open(split));
    std::map<std::string, File> files;
    const uint64_t budget = std::min(kMaxRowGroupBytes, options_.memory_bytes / options_.threads);
    for (uint64_t waiting = 0; rows_ < limit && !failed_;) {
      ASSIGN_OR_RETURN(Batch batch, reader->Next());
      if (batch == nullptr) break;
      if (batch->num_rows() > limit - rows_) batch = batch->Slice(0, limit - rows_);
      RETURN_IF_ERROR(Add(batch, split, files));
      Count(batch->num_rows(), 0);
      if ((waiting += arrow::util::TotalBufferSize(*batch)) < budget) continue;
      for (auto& [name, file] : files) RETURN_IF_ERROR(file.Flush());
      waiting = 0;
    }
    for (auto& [name, file] : files) RETURN_IF_ERROR(file.Close());
    Count(0, 1);
    return absl::OkStatus();
  }

  absl::Status Add(const Batch& batch, size_t split, std::map<std::string, File>& files) {
    std::vector<std::pair<std::string, Batch>> parts = {{"", batch}};
    if (partitioning_) {
      ASSIGN_OR_RETURN(parts, partitioning_->Split(batch));
    }
    for (auto& [name, rows] : parts) {
      if (name.ends_with(absl::StrCat("=", kEmptyPartition, "/")) &&
          !has_empty_text_.exchange(true)) {
        Warn("empty_partition_value",
             absl::StrCat("rows whose ", options_.partition_by, " is empty text are in the folder ",
                          name, ", so readers give ", kEmptyPartition, " for it"));
      }
      files.try_emplace(name, folder_, name + StemOf(split)).first->second.Add(std::move(rows));
    }
    if (!partitioning_ || files.size() <= partitioning_->max_folders()) return absl::OkStatus();
    return absl::OutOfRangeError(absl::StrCat("--partition-by: ", options_.partition_by,
                                              " has over ", partitioning_->max_folders(),
                                              " values; pick a coarser column"));
  }

  void Count(int64_t rows, size_t splits) {
    const Lock lock(mutex_);
    rows_ += rows;
    options_.on_progress(done_ += splits, rows_);
  }

  const RowSplits& splits_;
  ExportFolder& folder_;
  const ParquetOptions& options_;
  const std::optional<Partitioning> partitioning_;
  std::atomic<int64_t> rows_ = 0;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> has_empty_text_ = false;
  Mutex mutex_;
  size_t done_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

absl::StatusOr<uint64_t> WriteParquet(const RowSplits& splits, ExportFolder& folder,
                                      const ParquetOptions& options) {
  if (options.partition_by.empty()) return Writer(splits, folder, options, std::nullopt).Run();
  const absl::StatusOr<Partitioning> partitioning =
      Partitioning::Parse(*splits.schema(), options.partition_by);
  if (!partitioning.ok()) return Invalid(partitioning.status().message());
  return Writer(splits, folder, options, *partitioning).Run();
}

}  // namespace saiplan::cli
