#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace saiplan::cli {

// Standard output, or a file that appears under its name only once it is whole.
class Output {
 public:
  Output() = default;
  Output(const Output&) = delete;
  ~Output();

  absl::Status OpenFile(const std::string& path, bool overwrite);
  absl::Status Write(std::string_view bytes);
  absl::Status Commit();

  // Writes and clears `text` once it is worth a system call.
  absl::Status Spill(std::string& text);

  // The reader of a pipe went away, which is no fault of ours.
  bool reader_left() const { return reader_left_; }

 private:
  int descriptor_ = 1;
  std::string path_ = "standard output";
  std::string draft_;
  bool overwrite_ = false;
  bool reader_left_ = false;
};

// Writes a line to standard error.
void Warn(std::string_view kind, std::string_view message);

// The same for each of the warnings of an answer.
template <typename Answer>
void WarnOf(const Answer& answer) {
  for (const auto& warning : answer.warnings()) Warn(warning.kind(), warning.message());
}

// A hidden name beside `path`, that no other run picks.
std::string DraftName(const std::string& path);

absl::Status AlreadyThere(std::string_view path);

// Text in aligned columns. Widths grow to fit the rows given so far.
class TextTable {
 public:
  using Row = std::vector<std::string>;
  explicit TextTable(Row header) { Add(std::move(header)); }

  void Add(Row row);
  std::string Take();  // The rows added since the last call.

 private:
  std::vector<Row> rows_;
  std::vector<size_t> widths_;
  bool header_taken_ = false;
};

}  // namespace saiplan::cli
