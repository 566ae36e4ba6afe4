#pragma once

#include <memory>
#include <string>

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
  SSTableIndex(const Table& table, const SSTable& sstable, const cql::Index& index,
               const sai::TermCodec& codec)
      : table_(&table), sstable_(&sstable), index_(&index), codec_(&codec) {}

  struct SharedFiles;

  absl::StatusOr<SharedFiles> OpenSharedFiles(const View& view) const;
  bool StoresColumn() const;
  bool MayHaveStaticOrDroppedCells() const;
  absl::StatusOr<bool> IsClearedCheaply(const View& view) const;
  absl::StatusOr<bool> HasOwnKeys(const View& view, const sai::ColumnIndex& index) const;
  absl::StatusOr<bool> AgreesWithSamples(const View& view, const sai::ColumnIndex& index) const;
  absl::StatusOr<std::string> KeyOfRow(const View& view, uint64_t row) const;
  absl::StatusOr<bool> IsClearedByMetadata(const View& view) const;
  absl::StatusOr<bool> EndsWhereItSays(const View& view, const sai::Segment& segment) const;
  absl::StatusOr<bool> IsClearedByTail(const View& view, uint32_t last_row) const;

  const Table* table_;
  const SSTable* sstable_;
  const cql::Index* index_;
  const sai::TermCodec* codec_;
  sai::FileGroup files_;
  std::string key_;
};

// The Fallback::kind for a failure of one of those methods.
std::string FallbackKindOf(const absl::Status& fault);

}  // namespace saiplan::planner
