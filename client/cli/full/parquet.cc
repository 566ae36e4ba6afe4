#include "client/cli/full/parquet.h"

#include <arrow/array.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/uri.h>
#include <parquet/arrow/writer.h>
#include <parquet/properties.h>

#include <atomic>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "client/cli/output.h"
#include "client/cli/progress.h"
#include "cql/format.h"
#include "proto/arrow_status.h"
#include "server/text.h"

namespace saiplan::cli {
namespace {

using Batch = std::shared_ptr<arrow::RecordBatch>;

constexpr size_t kMaxPartitions = 1000;
constexpr uint64_t kMaxRowGroupBytes = 64 << 20;
constexpr char kNullPartition[] = "__HIVE_DEFAULT_PARTITION__";
// Spark fails on a folder with nothing after its "=", and Hive would take empty text for null.
constexpr char kEmptyPartition[] = "__EMPTY__";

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

absl::StatusOr<std::string> ValueAsText(const std::shared_ptr<arrow::Array>& one) {
  if (one->type_id() == arrow::Type::FIXED_SIZE_BINARY) {
    std::string uuid;
    RETURN_IF_ERROR(
        cql::AppendText(*cql::NativeType(cql::Kind::kUuid),
                        static_cast<const arrow::FixedSizeBinaryArray&>(*one).GetView(0), uuid));
    return uuid;
  }
  if (one->type_id() == arrow::Type::BINARY) {
    return "0x" + absl::BytesToHexString(static_cast<const arrow::BinaryArray&>(*one).GetView(0));
  }
  ASSIGN_OR_RETURN(const auto text, FromArrow(arrow::compute::Cast(*one, arrow::utf8())));
  return static_cast<const arrow::StringArray&>(*text).GetString(0);
}

// Spark 3.5 would decode each byte of a character by itself, so only ASCII is encoded.
std::string Escape(std::string_view text) {
  std::string out;
  for (const char& byte : text) {
    out += absl::ascii_isascii(byte) ? arrow::util::UriEscape({&byte, 1}) : std::string(1, byte);
  }
  return out;
}

// Percent-encoded, so that a value is never a path, nor one of the names that readers take for
// null.
absl::StatusOr<std::string> FolderOf(const std::string& column,
                                     const std::shared_ptr<arrow::Array>& one) {
  std::string value = kNullPartition;
  if (one->IsValid(0)) {
    ASSIGN_OR_RETURN(const std::string text, ValueAsText(one));
    value = text.empty() ? kEmptyPartition : Escape(text);
    if (text == kNullPartition || text == kEmptyPartition || absl::EqualsIgnoreCase(text, "null")) {
      value = absl::StrFormat("%%%02X%s", text[0], text.substr(1));
    }
  }
  const std::string folder = absl::StrCat(Escape(column), "=", value);
  if (folder.size() <= 255) return folder + "/";
  return absl::OutOfRangeError(
      absl::StrCat("a value of ", column, " is too long to name a folder"));
}

// The rows of each value of a column, by folder, without that column.
absl::StatusOr<std::vector<std::pair<std::string, Batch>>> Partition(const Batch& rows,
                                                                     int column) {
  std::shared_ptr<arrow::Array> values = rows->column(column);
  if (values->type_id() == arrow::Type::EXTENSION) {
    values = static_cast<const arrow::ExtensionArray&>(*values).storage();
  }
  using Options = arrow::compute::DictionaryEncodeOptions;
  ASSIGN_OR_RETURN(const arrow::Datum encoded,
                   FromArrow(arrow::compute::DictionaryEncode(values, Options(Options::ENCODE))));
  const arrow::DictionaryArray groups(encoded.array());
  const int32_t* group_of = groups.indices()->data()->GetValues<int32_t>(1);
  std::vector<std::vector<int32_t>> members(groups.dictionary()->length());
  for (int32_t row = 0; row < rows->num_rows(); ++row) members[group_of[row]].push_back(row);

  ASSIGN_OR_RETURN(const Batch rest, FromArrow(rows->RemoveColumn(column)));
  std::vector<std::pair<std::string, Batch>> parts;
  for (const std::vector<int32_t>& member : members) {
    const auto picks =
        std::make_shared<arrow::Int32Array>(member.size(), arrow::Buffer::Wrap(member));
    ASSIGN_OR_RETURN(const arrow::Datum taken, FromArrow(arrow::compute::Take(rest, picks)));
    ASSIGN_OR_RETURN(std::string folder,
                     FolderOf(rows->column_name(column), values->Slice(member.front(), 1)));
    parts.emplace_back(std::move(folder), taken.record_batch());
  }
  return parts;
}

absl::StatusOr<int> PartitionColumn(const arrow::Schema& schema, const std::string& name) {
  if (name.empty()) return -1;
  int column = schema.GetFieldIndex(absl::StripSuffix(absl::StripPrefix(name, "\""), "\""));
  if (column < 0) column = schema.GetFieldIndex(absl::AsciiStrToLower(name));
  const char* fault = column < 0                                        ? "is not among the columns"
                      : arrow::is_nested(*schema.field(column)->type()) ? "is not of a simple type"
                      : schema.num_fields() == 1                        ? "is the only column"
                                                                        : nullptr;
  if (fault == nullptr) return column;
  return Invalid("--partition-by: ", name, " ", fault);
}

std::string StemOf(size_t split) { return absl::StrFormat("part-%06d", split); }

class Export {
 public:
  Export(const RowSplits& splits, ExportFolder& folder, const ParquetOptions& options, int column)
      : splits_(splits), folder_(folder), options_(options), column_(column) {}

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
    if (column_ >= 0) {
      ASSIGN_OR_RETURN(parts, Partition(batch, column_));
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
    if (files.size() <= kMaxPartitions) return absl::OkStatus();
    return absl::OutOfRangeError(absl::StrCat("--partition-by: ", options_.partition_by,
                                              " has over ", kMaxPartitions,
                                              " values; pick a coarser column"));
  }

  void Count(int64_t rows, size_t splits) {
    const Lock lock(mutex_);
    rows_ += rows;
    progress_.Show(done_ += splits, splits_.size(), server::HumanCount(rows_) + " rows");
  }

  const RowSplits& splits_;
  ExportFolder& folder_;
  const ParquetOptions& options_;
  const int column_;
  std::atomic<int64_t> rows_ = 0;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> has_empty_text_ = false;
  Mutex mutex_;
  Progress progress_ ABSL_GUARDED_BY(mutex_);
  size_t done_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

absl::StatusOr<uint64_t> WriteParquet(const RowSplits& splits, ExportFolder& folder,
                                      const ParquetOptions& options) {
  ASSIGN_OR_RETURN(const int column, PartitionColumn(*splits.schema(), options.partition_by));
  return Export(splits, folder, options, column).Run();
}

}  // namespace saiplan::cli
