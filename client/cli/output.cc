#include "client/cli/output.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <random>
#include <utility>

#include "base/status.h"
#include "client/cli/signals.h"
#include "server/text.h"

namespace saiplan::cli {
namespace {

// One long value should not push every other row apart.
constexpr size_t kMaxColumnWidth = 60;

size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

void Warn(std::string_view kind, std::string_view message) {
  std::fputs(
      absl::StrCat("saiplan: warning: ", server::Printable(message), " [", kind, "]\n").c_str(),
      stderr);
}

std::string DraftName(const std::string& path) {
  const std::filesystem::path whole(path);
  return whole.parent_path() / absl::StrCat(".saiplan-", absl::Hex(std::random_device()()), ".tmp");
}

absl::Status AlreadyThere(std::string_view path) {
  return absl::AlreadyExistsError(absl::StrCat(path, " exists; --overwrite replaces it"));
}

Output::~Output() {
  if (descriptor_ > 2) close(descriptor_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

absl::Status Output::OpenFile(const std::string& path, bool overwrite) {
  std::error_code ignored;
  const std::filesystem::file_status found = std::filesystem::status(path, ignored);
  path_ = path;
  overwrite_ = overwrite;
  if (exists(found) && !is_regular_file(found)) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);  // A device or a pipe.
  } else {
    if (exists(found) && !overwrite) return AlreadyThere(path);
    if (exists(found)) path_ = std::filesystem::canonical(path, ignored);
    draft_ = DraftName(path_);
    const auto mode =
        static_cast<mode_t>(exists(found) ? found.permissions() : std::filesystem::perms{0666});
    descriptor_ = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  }
  return descriptor_ < 0 ? absl::ErrnoToStatus(errno, path) : absl::OkStatus();
}

absl::Status Output::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    if (Interrupts::Caught() != 0) return absl::CancelledError("interrupted");
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) {
      reader_left_ = errno == EPIPE;
      return absl::ErrnoToStatus(errno, path_);
    }
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status Output::Spill(std::string& text) {
  if (text.size() < (1 << 16)) return absl::OkStatus();
  RETURN_IF_ERROR(Write(text));
  text.clear();
  return absl::OkStatus();
}

absl::Status Output::Commit() {
  if (draft_.empty()) return absl::OkStatus();
  if (!overwrite_ && access(path_.c_str(), F_OK) == 0) return AlreadyThere(path_);
  if (close(std::exchange(descriptor_, -1)) != 0 || rename(draft_.c_str(), path_.c_str()) != 0) {
    return absl::ErrnoToStatus(errno, path_);
  }
  draft_.clear();
  return absl::OkStatus();
}

void TextTable::Add(Row row) {
  widths_.resize(std::max(widths_.size(), row.size()));
  for (size_t i = 0; i < row.size(); ++i) {
    row[i] = server::Printable(row[i]);
    widths_[i] = std::max(widths_[i], std::min(Width(row[i]), kMaxColumnWidth));
  }
  rows_.push_back(std::move(row));
}

std::string TextTable::Take() {
  if (!std::exchange(header_taken_, true)) {
    Row rule;
    for (const size_t width : widths_) rule.emplace_back(width, '-');
    rows_.insert(rows_.begin() + 1, std::move(rule));
  }
  std::string text;
  for (const Row& row : rows_) {
    size_t gap = 0;
    for (size_t i = 0; i < row.size(); ++i) {
      if (!row[i].empty()) text.append(std::exchange(gap, 0), ' ').append(row[i]);
      gap += 2 + widths_[i] - std::min(widths_[i], Width(row[i]));
    }
    text += '\n';
  }
  rows_.clear();
  return text;
}

}  // namespace saiplan::cli
