#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/context.h"
#include "cql/schema.h"
#include "sai_reader/column_index.h"
#include "sai_reader/components.h"
#include "sstable_data/partition_reader.h"
#include "sstable_index/chunk_map.h"
#include "sstable_index/files.h"
#include "sstable_index/primary_index.h"
#include "sstable_index/statistics.h"

namespace saiplan::planner {

class Workspace;

template <typename T>
using Shared = absl::StatusOr<std::shared_ptr<const T>>;

// One SSTable of a snapshot. It opens each component on first use, and keeps it in the workspace
// under the content identity of its files. Thread-safe once opened.
class SSTable {
 public:
  SSTable(Workspace& workspace, sstable::Files files, int node)
      : workspace_(&workspace), files_(files), node_(node) {}

  sai::FileGroup MetadataFiles() const;  // What Open needs.
  absl::Status Open(const Context& context);

  Workspace& workspace() const { return *workspace_; }
  const sstable::Files& files() const { return files_; }
  const storage::File& data() const { return *metadata_files_.front(); }
  int node() const { return node_; }
  const std::string& key() const { return key_; }  // The identity of its data.
  const sstable::Statistics& statistics() const { return metadata_->statistics; }
  const sstable::Header& header() const { return statistics().header; }
  const sstable::ChunkMap& chunks() const { return metadata_->chunks; }
  cql::TokenRange stated_tokens() const { return metadata_->stated_tokens; }
  bool has_clustering() const { return !header().clustering_types.empty(); }
  // Why SAI's shared files cannot be used, if some are missing.
  const absl::Status& sai_status() const { return sai_status_; }

  sai::FileGroup PrimaryIndexFiles() const;
  Shared<sstable::PrimaryIndex> OpenPrimaryIndex(const Context& context) const;

  // These fail if sai_status() does.
  Shared<sai::PackedArray> OpenArray(const Context& context, sai::Shared part) const;
  Shared<sai::KeyStore> OpenKeys(const Context& context, sai::Shared part) const;

  // An index's own files, and then those that give its row ids their meaning.
  absl::StatusOr<sai::FileGroup> IndexFiles(const cql::Index& index, size_t tree_width) const;
  // `files` is from IndexFiles, and `key` is their identity.
  Shared<sai::ColumnIndex> OpenIndex(const Context& context, const std::string& key,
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
    cql::TokenRange stated_tokens;
    static size_t memory() { return sizeof(Metadata); }
  };
  absl::StatusOr<Metadata> ReadMetadata(const Context& context) const;

  Workspace* workspace_;
  sstable::Files files_;
  int node_;
  sai::FileGroup metadata_files_;
  std::string key_;
  std::shared_ptr<const Metadata> metadata_;
  absl::Status sai_status_;
};

}  // namespace saiplan::planner
