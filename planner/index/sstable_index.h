#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "sai_reader/audit.h"
#include "sai_reader/terms.h"
#include "table/table.h"
#include "table/view.h"

namespace saiplan::planner {

// One index in one SSTable, and how far it can be believed. Valid checksums are not enough:
// Cassandra leaves some values out, an index built apart from the shared files may number the
// rows differently, and a copy may have put another SSTable's index under this one's name.
class SSTableIndex {
 public:
  // NOT_FOUND if files are missing. The arguments must outlive the result.
  static absl::StatusOr<SSTableIndex> Find(const View& view, const Table& table, size_t sstable,
                                           const cql::Index& index, const sai::TermCodec& codec);
  // Fails if a remote end withholds the index's files, which is no fault of the index.
  static absl::Status Fetch(const View& view, const SSTable& sstable, const cql::Index& index,
                            size_t tree_width);

  const std::string& key() const { return key_; }  // Of the files and the definition.
  StatusOrShared<sai::ColumnIndex> Open(const View& view) const;

  // What must be added to the index's answer to `probe` at `reference_time`: null if metadata shows
  // that nothing is missing, else a cached check against Data.db. FAILED_PRECONDITION if cells that
  // are live then may be missing, OUT_OF_RANGE if the index has drifted.
  StatusOrShared<sai::Audit> Vouch(const View& view, const sai::Probe& probe,
                                   absl::Time reference_time) const;

  // The check against Data.db, made afresh.
  absl::StatusOr<sai::Audit> Audit(const View& view) const;

 private:
  SSTableIndex(const Table& table, size_t sstable, const cql::Index& index,
               const sai::TermCodec& codec)
      : table_(&table),
        number_(sstable),
        sstable_(&table.sstable(sstable)),
        index_(&index),
        codec_(&codec) {}

  bool StoresColumn() const;
  std::string AuditKey() const;
  // Checks them all in one pass over Data.db. They are of one SSTable.
  static absl::StatusOr<std::vector<absl::StatusOr<sai::Audit>>> AuditTogether(
      const View& view, std::span<const SSTableIndex> indexes);
  // Also checks the SSTable's other indexes, and caches their results.
  absl::StatusOr<sai::Audit> AuditWithOthers(const View& view) const;

  const Table* table_;
  size_t number_;
  const SSTable* sstable_;
  const cql::Index* index_;
  const sai::TermCodec* codec_;
  sai::FileGroup files_;
  std::string key_;
};

// The Fallback::kind for a failure of one of those methods.
std::string FallbackKindOf(const absl::Status& fault);

}  // namespace saiplan::planner
