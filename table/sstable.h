#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cql/schema.h"
#include "sai_reader/column_index.h"
#include "sai_reader/components.h"
#include "sstable_data/partition_reader.h"
#include "sstable_index/chunk_map.h"
#include "sstable_index/files.h"
#include "sstable_index/primary_index.h"
#include "sstable_index/statistics.h"
#include "table/view.h"

namespace saiplan {

inline constexpr uint64_t kMaxDataBytes = uint64_t{1} << 44;  // Of one SSTable, uncompressed.

// One SSTable of a snapshot. It opens each component on first use, through a view, which keeps it
// under the content identity of its files. Thread-safe once opened.
class SSTable {
 public:
  SSTable(sstable::Files files, int node) : files_(files), node_(node) {}

  sai::FileGroup MetadataFiles() const;  // What Open needs.
  absl::Status Open(const View& view);

  const sstable::Files& files() const { return files_; }
  const storage::File& data() const { return *metadata_files_.front(); }
  int node() const { return node_; }
  const std::string& key() const { return key_; }  // The identity of its data.
  const sstable::Statistics& statistics() const { return metadata_->statistics; }
  const std::string& metadata_key() const { return metadata_key_; }  // With Statistics.db.
  const sstable::Header& header() const { return header_ ? *header_ : statistics().header; }
  // Corrects what Statistics.db says.
  void set_header(sstable::Header header) {
    header_ = std::make_shared<const sstable::Header>(std::move(header));
  }
  const sstable::ChunkMap& chunks() const { return chunks_; }
  // Before oa, they come from Summary.db. That has no checksum, so they must not prune.
  cql::TokenRange StatedTokens(const View& view) const;
  bool has_clustering() const { return !header().clustering_types.empty(); }
  // Why SAI's shared files cannot be used, if some are missing.
  const absl::Status& sai_status() const { return sai_status_; }

  sai::FileGroup PrimaryIndexFiles() const;
  // What a plan reads to find tokens in the stored Data.db, and `with_rows`, to find row ids too.
  sai::FileGroup PlanningFiles(bool with_rows) const;
  // `by_pages` is for a few seeks in remote files, on one thread, while `view` lives.
  StatusOrShared<sstable::PrimaryIndex> OpenPrimaryIndex(const View& view,
                                                         bool by_pages = false) const;

  // These fail if sai_status() does.
  StatusOrShared<sai::PackedArray> OpenArray(const View& view, sai::SharedPart part) const;
  StatusOrShared<sai::KeyStore> OpenKeys(const View& view, sai::SharedPart part) const;

  // An index's own files, and then those that give its row ids their meaning.
  absl::StatusOr<sai::FileGroup> IndexFiles(const cql::Index& index, size_t tree_width) const;
  // `files` is from IndexFiles, and `key` is their identity.
  StatusOrShared<sai::ColumnIndex> OpenIndex(const View& view, const std::string& key,
                                             const sai::FileGroup& files, size_t tree_width) const;

  // A reader for `ranges`, at the start of the first. It shares a budget with `readers` - 1 others.
  std::unique_ptr<sstable::PartitionReader> Read(const Context& context,
                                                 std::span<const sstable::ByteRange> ranges,
                                                 size_t readers = 1) const;
  std::unique_ptr<sstable::PartitionReader> ReadAll(const Context& context) const;

 private:
  struct Metadata {
    sstable::Statistics statistics;
    sstable::ChunkMap chunks;
    static size_t memory() { return sizeof(Metadata); }
  };
  absl::StatusOr<Metadata> ReadMetadata(const View& view, bool with_offsets) const;
  absl::StatusOr<sstable::ChunkMap> ReadChunkMap(const View& view, bool with_offsets) const;
  sstable::ChunkMap::Source OffsetSource(const View& view) const;

  sstable::Files files_;
  int node_;
  sai::FileGroup metadata_files_;
  std::string key_;
  std::string metadata_key_;
  std::shared_ptr<const sstable::Header> header_;
  std::shared_ptr<const Metadata> metadata_;
  sstable::ChunkMap chunks_;
  absl::Status sai_status_;
};

absl::StatusOr<std::vector<sai::Component>> LoadComponents(const View& view,
                                                           const sai::FileGroup& files);

}  // namespace saiplan
