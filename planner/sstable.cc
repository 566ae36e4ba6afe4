#include "planner/sstable.h"

#include <optional>
#include <utility>

#include "base/status.h"
#include "planner/shard.h"
#include "planner/workspace.h"

namespace saiplan::planner {
namespace {

enum MetadataFile : uint8_t { kData, kStatistics, kCompression, kChecksums, kSummary };

// FilesOf(kTokens) ends each list from IndexFiles.
constexpr size_t kRowIdFiles = 2;

struct OpenedIndex {
  std::unique_ptr<sstable::PrimaryIndex> index;
  static size_t memory() { return 0; }
};

template <typename T, typename Open>
Shared<T> OpenShared(const Context& context, const SSTable& sstable, sai::Shared part, Open open) {
  RETURN_IF_ERROR(sstable.sai_status());
  const sai::FileGroup files = sai::FilesOf(sstable.files(), part);
  ASSIGN_OR_RETURN(const std::string key, KeyOf(context, "shared", files));
  return sstable.workspace().memory().Get<T>(context, key, [&]() -> absl::StatusOr<T> {
    ASSIGN_OR_RETURN(auto loaded, sai::Load(context, sstable.workspace().cache(), files));
    return open(std::move(loaded));
  });
}

}  // namespace

sai::FileGroup SSTable::MetadataFiles() const {
  // Only nb lacks its first and last key in Statistics.db.
  const bool needs_summary = files_.format() == sstable::Format::kNb;
  return {&files_.data(), files_.Find("Statistics.db"), files_.Find("CompressionInfo.db"),
          files_.Find("CRC.db"), needs_summary ? files_.secondary_index() : nullptr};
}

absl::Status SSTable::Open(const Context& context) {
  metadata_files_ = MetadataFiles();
  // Cassandra rewrites Statistics.db and Summary.db in place, but not what we take from them.
  const sai::FileGroup lasting = {metadata_files_[kData], metadata_files_[kCompression],
                                  metadata_files_[kChecksums]};
  ASSIGN_OR_RETURN(key_, KeyOf(context, "data", lasting));
  ASSIGN_OR_RETURN(const std::string metadata_key,
                   KeyOf(context, key_, std::span(metadata_files_).subspan(kStatistics, 1)));
  ASSIGN_OR_RETURN(metadata_, workspace_->memory().Get<Metadata>(
                                  context, metadata_key, [&] { return ReadMetadata(context); }));
  sai_status_ = sai::CheckSharedFiles(files_, has_clustering());
  return absl::OkStatus();
}

absl::StatusOr<SSTable::Metadata> SSTable::ReadMetadata(const Context& context) const {
  storage::Cache& cache = workspace_->cache();
  Metadata metadata;
  const storage::File& statistics = *metadata_files_[kStatistics];
  ASSIGN_OR_RETURN(const storage::Blob bytes, cache.Load(context, statistics));
  ASSIGN_OR_RETURN(metadata.statistics,
                   About(statistics.location(), ParseStatistics(bytes.bytes, files_.format())));

  const storage::File* compression = metadata_files_[kCompression];
  if (compression == nullptr && metadata.statistics.compressed) {
    return absl::FailedPreconditionError(
        absl::StrCat(files_.prefix(), "CompressionInfo.db is missing beside ", data().location()));
  }
  const storage::File* map = compression != nullptr ? compression : metadata_files_[kChecksums];
  std::optional<storage::Blob> blob;
  if (map != nullptr) {
    ASSIGN_OR_RETURN(blob, cache.Load(context, *map));
  }
  absl::StatusOr<sstable::ChunkMap> chunks =
      blob && map == compression ? sstable::ChunkMap::Compressed(*blob, data().size())
                                 : sstable::ChunkMap::Uncompressed(blob, data().size());
  ASSIGN_OR_RETURN(metadata.chunks,
                   About((map != nullptr ? *map : data()).location(), std::move(chunks)));
  if (metadata.chunks.data_size() < metadata.statistics.partitions) {
    return Damaged(data().location(), " is too short for its ", metadata.statistics.partitions,
                   " partitions");
  }

  if (metadata.chunks.data_size() >= Shard::kMaxDataBytes) {
    return absl::OutOfRangeError(absl::StrCat(data().location(), " is past the limit of 16 TiB"));
  }

  metadata.stated_tokens = metadata.statistics.tokens;
  if (const storage::File* summary = metadata_files_[kSummary]) {
    ASSIGN_OR_RETURN(const storage::Blob samples, cache.Load(context, *summary));
    metadata.stated_tokens = sstable::TokensOfSummary(samples.bytes).value_or(cql::TokenRange());
  }
  return metadata;
}

sai::FileGroup SSTable::PrimaryIndexFiles() const {
  return {&files_.primary_index(), files_.secondary_index()};
}

Shared<sstable::PrimaryIndex> SSTable::OpenPrimaryIndex(const Context& context) const {
  const sai::FileGroup files = PrimaryIndexFiles();
  ASSIGN_OR_RETURN(const std::string key, KeyOf(context, "primary", files));
  const auto open = [&]() -> absl::StatusOr<OpenedIndex> {
    ASSIGN_OR_RETURN(storage::Blob first, workspace_->cache().Load(context, *files[0]));
    storage::Blob second;
    if (files[1] != nullptr) {
      ASSIGN_OR_RETURN(second, workspace_->cache().Load(context, *files[1]));
    }
    if (!files_.is_bti()) return OpenedIndex{sstable::OpenBigIndex(first, second)};
    ASSIGN_OR_RETURN(auto index, sstable::OpenBtiIndex(first, second));
    return OpenedIndex{std::move(index)};
  };
  ASSIGN_OR_RETURN(const auto opened, workspace_->memory().Get<OpenedIndex>(context, key, open));
  return std::shared_ptr<const sstable::PrimaryIndex>(opened, opened->index.get());
}

Shared<sai::PackedArray> SSTable::OpenArray(const Context& context, sai::Shared part) const {
  return OpenShared<sai::PackedArray>(
      context, *this, part, [part](auto files) { return sai::OpenArray(std::move(files), part); });
}

Shared<sai::KeyStore> SSTable::OpenKeys(const Context& context, sai::Shared part) const {
  return OpenShared<sai::KeyStore>(context, *this, part, sai::OpenKeys);
}

absl::StatusOr<sai::FileGroup> SSTable::IndexFiles(const cql::Index& index,
                                                   size_t tree_width) const {
  ASSIGN_OR_RETURN(sai::FileGroup files,
                   sai::FilesOf(files_, index.name,
                                index.kind == cql::IndexKind::kSaiVector ? sai::Structure::kGraph
                                : tree_width != 0                        ? sai::Structure::kTree
                                                                         : sai::Structure::kTrie));
  RETURN_IF_ERROR(sai_status_);
  for (const storage::File* file : sai::FilesOf(files_, sai::Shared::kTokens))
    files.push_back(file);
  return files;
}

Shared<sai::ColumnIndex> SSTable::OpenIndex(const Context& context, const std::string& key,
                                            const sai::FileGroup& files, size_t tree_width) const {
  const auto open = [&]() -> absl::StatusOr<sai::ColumnIndex> {
    ASSIGN_OR_RETURN(const auto tokens, OpenArray(context, sai::Shared::kTokens));
    ASSIGN_OR_RETURN(auto loaded, sai::Load(context, workspace_->cache(),
                                            {files.begin(), files.end() - kRowIdFiles}));
    return sai::ColumnIndex::Open(std::move(loaded), tree_width, tokens->size());
  };
  return workspace_->memory().Get<sai::ColumnIndex>(context, key, open);
}

std::unique_ptr<sstable::PartitionReader> SSTable::Read(const Context& context,
                                                        std::span<const sstable::ByteRange> ranges,
                                                        size_t readers) const {
  auto reader = std::make_unique<sstable::PartitionReader>(
      header(), context, data(), chunks(), ranges, sstable::ReadAhead::For(data(), readers));
  if (!ranges.empty()) reader->stream().Seek(ranges.front());
  return reader;
}

std::unique_ptr<sstable::PartitionReader> SSTable::ReadAll(const Context& context) const {
  const sstable::ByteRange all = {0, chunks().data_size()};
  return Read(context, {&all, 1});
}

}  // namespace saiplan::planner
