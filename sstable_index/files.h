#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sstable_index/format.h"
#include "storage/request/snapshot.h"

namespace saiplan::sstable {

// The files of one SSTable. It points into the folder that it came from.
class Files {
 public:
  Files(std::string_view prefix, Format format, std::span<const storage::FilePtr> files)
      : prefix_(prefix), format_(format), files_(files) {}

  std::string_view prefix() const { return prefix_; }  // "nb-1-big-"
  std::string_view id() const { return prefix_.substr(3, prefix_.find('-', 3) - 3); }
  const Format& format() const { return format_; }
  bool is_bti() const { return format_.is_bti; }

  // The file named prefix() + component, or null.
  const storage::File* Find(std::string_view component) const;
  const storage::File& data() const { return *Find("Data.db"); }
  size_t count() const { return files_.size(); }
  // An SAI file whose name lost its + signs in a copy, or null.
  const storage::File* FindMisnamedIndex() const;

  // Index.db and Summary.db, which may be null, or Partitions.db and Rows.db.
  const storage::File& primary_index() const {
    return *Find(is_bti() ? "Partitions.db" : "Index.db");
  }
  const storage::File* summary_or_rows() const { return Find(is_bti() ? "Rows.db" : "Summary.db"); }

 private:
  std::string_view prefix_;
  Format format_;
  std::span<const storage::FilePtr> files_;
};

// Groups a folder's files by SSTable, and ignores other files. Fails, naming the cause, on a format
// that we do not read and on an SSTable that lacks a file without which rows could be lost.
absl::StatusOr<std::vector<Files>> GroupFiles(const storage::Folder& folder);

}  // namespace saiplan::sstable
