#include "client/cli/full/row_formats.h"

#include <arrow/array/array_binary.h>
#include <arrow/buffer.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <unicode/locid.h>
#include <unicode/unistr.h>

#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/resize_and_overwrite.h"
#include "base/status.h"
#include "proto/arrow_status.h"
#include "server/text.h"

namespace saiplan::cli {
namespace {

using namespace std::string_literals;

// The string columns of a rendered batch.
class Cells {
 public:
  explicit Cells(const arrow::RecordBatch& batch) {
    for (const auto& column : batch.columns()) {
      columns_.push_back(static_cast<const arrow::StringArray*>(column.get()));
      bytes_ += columns_.back()->total_values_length();
    }
  }
  size_t width() const { return columns_.size(); }
  size_t bytes() const { return bytes_; }
  // All of a column's text, or more if the batch is a slice.
  std::string_view Joined(size_t column) const {
    const std::shared_ptr<arrow::Buffer> text = columns_[column]->value_data();
    return text ? std::string_view(*text) : "";
  }
  bool IsNull(int64_t row, size_t column) const { return columns_[column]->IsNull(row); }
  std::string_view Get(int64_t row, size_t column, std::string_view null) const {
    return IsNull(row, column) ? null : columns_[column]->GetView(row);
  }

 private:
  std::vector<const arrow::StringArray*> columns_;
  size_t bytes_ = 0;
};

char* Put(std::string_view text, char* next) {
  std::memcpy(next, text.data(), text.size());
  return next + text.size();
}

// `put` writes at most `most` bytes from where it is told, and gives their end.
template <typename Writer>
void Fill(std::string& text, size_t most, Writer put) {
  absl::StringResizeAndOverwrite(
      text, most, [&](char* start, size_t) { return static_cast<size_t>(put(start) - start); });
}

class JsonLines final : public RowFormat {
 public:
  explicit JsonLines(const arrow::Schema& schema) {
    const bool is_of_sql = schema.HasMetadata() && schema.metadata()->Contains("sql");
    for (const auto& field : schema.fields()) {
      // SELECT JSON quotes a name that has a capital letter.
      const auto name = icu::UnicodeString::fromUTF8(field->name());
      const bool is_lower = icu::UnicodeString(name).toLower(icu::Locale::getUS()) == name;
      const std::string key = is_lower || is_of_sql ? field->name() : "\"" + field->name() + "\"";
      keys_.push_back(absl::StrCat(keys_.empty() ? "{" : ", ", server::JsonString(key), ": "));
      frame_bytes_ += keys_.back().size() + std::strlen("null");
    }
  }

  absl::Status Encode(Piece& piece) const override {
    const Cells cells(*piece.rows);
    const int64_t rows = piece.rows->num_rows();
    Fill(piece.bytes, cells.bytes() + rows * frame_bytes_, [&](char* next) {
      for (int64_t row = 0; row < rows; ++row) {
        for (size_t i = 0; i < keys_.size(); ++i) {
          next = Put(cells.Get(row, i, "null"), Put(keys_[i], next));
        }
        next = Put("}\n", next);
      }
      return next;
    });
    return absl::OkStatus();
  }

 private:
  std::vector<std::string> keys_;
  size_t frame_bytes_ = 2;
};

class Csv final : public RowFormat {
 public:
  Csv(const arrow::Schema& schema, bool guards, std::string null) : null_(std::move(null)) {
    for (const auto& field : schema.fields()) {
      const std::string type =
          field->metadata() ? field->metadata()->Get("cql.type").ValueOr("") : "";
      is_guarded_.push_back(guards && (type == "text" || type == "ascii"));
      const bool guard = guards && NeedsGuard(field->name());
      guarded_ += guard ? 1 : 0;
      std::string name;
      Fill(name, MostBytes(field->name().size(), 1),
           [&](char* next) { return PutField(field->name(), guard, true, next); });
      absl::StrAppend(&header_, header_.empty() ? "" : ",", name);
    }
    // Readers skip a blank line, so a lone null is written like an empty string.
    if (null_.empty() && schema.num_fields() == 1) null_ = R"("")";
  }

  absl::StatusOr<std::string> Head() override { return header_ + "\n"; }

  absl::Status Encode(Piece& piece) const override {
    const Cells cells(*piece.rows);
    const int64_t rows = piece.rows->num_rows();
    std::vector<uint8_t> has_separator(cells.width());
    for (size_t i = 0; i < cells.width(); ++i) has_separator[i] = HasSeparator(cells.Joined(i));
    uint64_t guarded = 0;
    Fill(piece.bytes, MostBytes(cells.bytes(), rows * cells.width()), [&](char* next) {
      for (int64_t row = 0; row < rows; ++row) {
        for (size_t i = 0; i < cells.width(); ++i) {
          if (cells.IsNull(row, i)) {
            next = Put(null_, next);
          } else {
            const std::string_view text = cells.Get(row, i, "");
            const bool guard = is_guarded_[i] != 0 && NeedsGuard(text);
            guarded += guard ? 1 : 0;
            next = PutField(text, guard, has_separator[i] != 0, next);
          }
          *next++ = i + 1 < cells.width() ? ',' : '\n';
        }
      }
      return next;
    });
    piece.changed_values = guarded;
    return absl::OkStatus();
  }

  absl::Status Write(const Piece& piece, Output& output) override {
    guarded_ += piece.changed_values;
    return output.Write(piece.bytes);
  }

  std::string Tail(uint64_t /*rows*/) override {
    if (guarded_ > 0) {
      Warn("csv_guard",
           absl::StrCat(server::Counted(guarded_, "value"),
                        " got a leading ', so that no spreadsheet runs a formula; --csv-exact "
                        "changes no text"));
    }
    return "";
  }

 private:
  size_t MostBytes(size_t bytes, size_t fields) const {
    return 2 * bytes + (4 + null_.size()) * fields;
  }

  // Text that only apostrophes keep from being a formula gets one more, so that taking one off
  // undoes the guard.
  static bool NeedsGuard(std::string_view text) {
    while (text.starts_with('\'')) text.remove_prefix(1);
    if (text.starts_with('\t') || text.starts_with('\r')) return true;
    text = absl::StripLeadingAsciiWhitespace(text);
    if (text.starts_with('=') || text.starts_with('@')) return true;
    // A phone number is at worst arithmetic, which calls nothing.
    return (text.starts_with('+') || text.starts_with('-')) &&
           text.find_first_not_of("0123456789 ().-", 1) != std::string_view::npos;
  }

  // Spreadsheets also split at semicolons and tabs, by locale. With no branch, it vectorises.
  static bool HasSeparator(std::string_view text) {
    uint8_t found = 0;
    for (const char c : text) {
      found |= static_cast<uint8_t>(c == '"') | static_cast<uint8_t>(c == ',') |
               static_cast<uint8_t>(c == ';') |
               static_cast<uint8_t>(static_cast<uint8_t>(c - '\t') <= '\r' - '\t');
    }
    return found != 0;
  }

  char* PutField(std::string_view text, bool guard, bool may_have_separator, char* next) const {
    if (!guard && !text.empty() && text != null_ && !(may_have_separator && HasSeparator(text))) {
      return Put(text, next);
    }
    next = Put(guard ? "\"'" : "\"", next);
    for (const char c : text) {
      if (c == '"') *next++ = '"';
      *next++ = c;
    }
    return Put("\"", next);
  }

  std::string null_;
  std::vector<char> is_guarded_;  // By column.
  uint64_t guarded_ = 0;
  std::string header_;
};

class Table final : public RowFormat {
 public:
  explicit Table(const arrow::Schema& schema) : table_(schema.field_names()) {}

  absl::Status Write(const Piece& piece, Output& output) override {
    const Cells cells(*piece.rows);
    for (int64_t row = 0; row < piece.rows->num_rows(); ++row) {
      TextTable::Row line;
      for (size_t i = 0; i < cells.width(); ++i) line.emplace_back(cells.Get(row, i, "null"));
      table_.Add(std::move(line));
      if (++rows_ % kRowsPerPage == 0) RETURN_IF_ERROR(output.Write(table_.Take()));
    }
    return absl::OkStatus();
  }

  std::string Tail(uint64_t rows) override {
    return absl::StrCat(table_.Take(), "\n(", server::Counted(rows, "row"), ")\n");
  }

 private:
  static constexpr uint64_t kRowsPerPage = 1000;
  TextTable table_;
  uint64_t rows_ = 0;
};

// Arrow's IPC stream.
class ArrowStream final : public RowFormat {
 public:
  explicit ArrowStream(std::shared_ptr<arrow::Schema> schema) : schema_(std::move(schema)) {}

  absl::StatusOr<std::string> Head() override {
    ASSIGN_OR_RETURN(const auto bytes, FromArrow(arrow::ipc::SerializeSchema(*schema_)));
    return bytes->ToString();
  }

  absl::Status Write(const Piece& piece, Output& output) override {
    ASSIGN_OR_RETURN(const auto bytes, FromArrow(arrow::ipc::SerializeRecordBatch(
                                           *piece.rows, arrow::ipc::IpcWriteOptions::Defaults())));
    return output.Write(std::string_view(*bytes));
  }

  std::string Tail(uint64_t /*rows*/) override { return "\xFF\xFF\xFF\xFF\0\0\0\0"s; }
  // Readers accept a stream that just stops, but not one that stops inside a message.
  std::string BrokenTail() const override { return "\xFF\xFF\xFF\xFF\x08\0\0\0"s; }

 private:
  const std::shared_ptr<arrow::Schema> schema_;
};

}  // namespace

std::unique_ptr<RowFormat> RowFormat::Create(const Flags& flags,
                                             const std::shared_ptr<arrow::Schema>& schema) {
  const std::string& name = flags.format;
  if (name == "json") return std::make_unique<JsonLines>(*schema);
  if (name == "csv")
    return std::make_unique<Csv>(*schema, !flags.csv_exact, flags.csv_null.value_or(""));
  if (name == "arrow") return std::make_unique<ArrowStream>(schema);
  return std::make_unique<Table>(*schema);
}

}  // namespace saiplan::cli
