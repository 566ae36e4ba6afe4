#include "table/sstable.h"

#include <optional>
#include <utility>

#include "base/single_flight.h"
#include "base/status.h"
#include "table/paged_file.h"

namespace saiplan {
namespace {

enum MetadataFile : uint8_t { kData, kStatistics, kCompression, kChecksums };

// FilesOf(kTokens) ends each list from IndexFiles.
constexpr size_t kRowIdFiles = 2;
// Of CompressionInfo.db: the compressor and its options, which are a few words.
constexpr uint64_t kLongestChunkHeader = 4096;

struct OpenedIndex {
  std::unique_ptr<sstable::PrimaryIndex> index;
  static size_t memory() { return 0; }
};

struct Stated {
  cql::TokenRange tokens;
  static size_t memory() { return 0; }
};

template <typename T, typename Open>
StatusOrShared<T> OpenShared(const View& view, const SSTable& sstable, sai::SharedPart part,
                             Open open) {
  RETURN_IF_ERROR(sstable.sai_status());
  const sai::FileGroup files = sai::FilesOf(sstable.files(), part);
  ASSIGN_OR_RETURN(const std::string key, KeyOf(view, "shared", files));
  return view.Get<T>(key, [&](const View& maker) -> absl::StatusOr<T> {
    ASSIGN_OR_RETURN(auto loaded, LoadComponents(maker, files));
    return open(std::move(loaded));
  });
}

}  // namespace

absl::StatusOr<std::vector<sai::Component>> LoadComponents(const View& view,
                                                           const sai::FileGroup& files) {
  std::vector<sai::Component> components;
  for (const storage::File* file : files) {
    ASSIGN_OR_RETURN(storage::Blob blob, view.Load(*file));
    components.push_back({file->name(), std::move(blob)});
  }
  return components;
}

sai::FileGroup SSTable::MetadataFiles() const {
  return {&files_.data(), files_.Find("Statistics.db"), files_.Find("CompressionInfo.db"),
          files_.Find("CRC.db")};
}

absl::Status SSTable::Open(const View& view) {
  metadata_files_ = MetadataFiles();
  // Cassandra rewrites Statistics.db in place, but not what we take from it.
  const sai::FileGroup lasting = {metadata_files_[kData], metadata_files_[kCompression],
                                  metadata_files_[kChecksums]};
  ASSIGN_OR_RETURN(key_, KeyOf(view, "data", lasting));
  ASSIGN_OR_RETURN(metadata_key_,
                   KeyOf(view, key_, std::span(metadata_files_).subspan(kStatistics, 1)));
  // The offsets of a large remote SSTable's chunks wait until it is known which are needed.
  const storage::File* compression = metadata_files_[kCompression];
  const bool with_offsets = compression == nullptr || compression->is_local() ||
                            compression->size() <= view.thresholds().largest_unpaged_bytes ||
                            view.cache().Has(view, *compression) ||
                            !view.cache().WouldKeep(*compression);
  ASSIGN_OR_RETURN(metadata_, view.Get<Metadata>(metadata_key_ + (with_offsets ? "" : "-"),
                                                 [&](const View& maker) {
                                                   return ReadMetadata(maker, with_offsets);
                                                 }));
  chunks_ = metadata_->chunks;
  if (!with_offsets && chunks_.dictionary() == nullptr) chunks_.set_source(OffsetSource(view));
  sai_status_ = sai::CheckSharedFiles(files_, has_clustering());
  return absl::OkStatus();
}

sstable::ChunkMap::Source SSTable::OffsetSource(const View& view) const {
  const storage::File& file = *metadata_files_[kCompression];
  const auto read = [&cache = view.cache(), &file, page = view.thresholds().page_bytes,
                     whole = std::make_shared<SingleFlight<storage::Blob>>()](
                        const Context& context,
                        sstable::ByteRange range) -> absl::StatusOr<storage::Blob> {
    if (range.size() <= page && !cache.Has(context, file))
      return ReadByPages(context, cache, file, range, page);
    ASSIGN_OR_RETURN(storage::Blob blob,
                     whole->Keep(context, [&] { return cache.Load(context, file); }));
    blob.bytes = blob.bytes.substr(range.start, range.size());
    return blob;
  };
  return {file.location(), read};
}

absl::StatusOr<sstable::ChunkMap> SSTable::ReadChunkMap(const View& view, bool with_offsets) const {
  using sstable::ChunkMap;
  const storage::File* info = metadata_files_[kCompression];
  if (info == nullptr) {
    const storage::File* checksums = metadata_files_[kChecksums];
    if (checksums == nullptr) return ChunkMap::Uncompressed(std::nullopt, data().size());
    ASSIGN_OR_RETURN(storage::Blob blob, view.Load(*checksums));
    return About(checksums->location(), ChunkMap::Uncompressed(std::move(blob), data().size()));
  }
  if (!with_offsets) {
    ASSIGN_OR_RETURN(
        const storage::Blob start,
        ReadByPages(view, view.cache(), *info, {0, std::min(info->size(), kLongestChunkHeader)},
                    view.thresholds().page_bytes));
    auto map = ChunkMap::WithoutOffsets(files_.format(), start.bytes, info->size(), data().size());
    if (!map.ok() || !map->lacks_dictionary()) return About(info->location(), std::move(map));
  }
  ASSIGN_OR_RETURN(storage::Blob blob, view.Load(*info));
  return About(info->location(),
               ChunkMap::Compressed(files_.format(), std::move(blob), data().size()));
}

absl::StatusOr<SSTable::Metadata> SSTable::ReadMetadata(const View& view, bool with_offsets) const {
  Metadata metadata;
  const storage::File& statistics = *metadata_files_[kStatistics];
  ASSIGN_OR_RETURN(const storage::Blob bytes, view.Load(statistics));
  ASSIGN_OR_RETURN(metadata.statistics,
                   About(statistics.location(), ParseStatistics(bytes.bytes, files_.format())));

  if (metadata_files_[kCompression] == nullptr && metadata.statistics.compressed) {
    return absl::FailedPreconditionError(
        absl::StrCat(files_.prefix(), "CompressionInfo.db is missing beside ", data().location()));
  }
  ASSIGN_OR_RETURN(metadata.chunks, ReadChunkMap(view, with_offsets));
  if (metadata.chunks.data_size() < metadata.statistics.partitions) {
    return Damaged(data().location(), " is too short for its ", metadata.statistics.partitions,
                   " partitions");
  }

  if (metadata.chunks.data_size() >= kMaxDataBytes) {
    return absl::OutOfRangeError(absl::StrCat(data().location(), " is past the limit of 16 TiB"));
  }
  return metadata;
}

cql::TokenRange SSTable::StatedTokens(const View& view) const {
  const storage::File* summary = files_.summary_or_rows();
  if (files_.format().has_key_range || summary == nullptr) return statistics().tokens;
  const auto read = [&](const View& maker) -> absl::StatusOr<Stated> {
    ASSIGN_OR_RETURN(const sstable::IndexFile file, OpenByPages(maker, *summary));
    ASSIGN_OR_RETURN(const cql::TokenRange tokens, sstable::TokensOfSummary(file));
    return Stated{tokens};
  };
  const auto stated = view.Get<Stated>("tokens" + key_, read);
  return stated.ok() ? (*stated)->tokens : cql::TokenRange();
}

sai::FileGroup SSTable::PlanningFiles(bool with_rows) const {
  sai::FileGroup files = PrimaryIndexFiles();
  if (with_rows && sai_status_.ok()) {
    std::ranges::copy(sai::FilesOf(files_, sai::SharedPart::kTokens), std::back_inserter(files));
  }
  files.push_back(metadata_files_[kCompression]);
  return files;
}

sai::FileGroup SSTable::PrimaryIndexFiles() const {
  return {&files_.primary_index(), files_.summary_or_rows()};
}

StatusOrShared<sstable::PrimaryIndex> SSTable::OpenPrimaryIndex(const View& view,
                                                                bool by_pages) const {
  const sai::FileGroup files = PrimaryIndexFiles();
  if (by_pages && files[1] != nullptr) {
    ASSIGN_OR_RETURN(sstable::IndexFile first, OpenByPages(view, *files[0]));
    ASSIGN_OR_RETURN(sstable::IndexFile second, OpenByPages(view, *files[1]));
    if (files_.is_bti()) return sstable::OpenBtiIndex(std::move(first), std::move(second));
    return sstable::OpenBigIndex(std::move(first), std::move(second));
  }
  ASSIGN_OR_RETURN(const std::string key, KeyOf(view, "primary", files));
  const auto open = [&](const View& maker) -> absl::StatusOr<OpenedIndex> {
    ASSIGN_OR_RETURN(storage::Blob first, maker.Load(*files[0]));
    storage::Blob second;
    if (files[1] != nullptr) {
      ASSIGN_OR_RETURN(second, maker.Load(*files[1]));
    }
    if (!files_.is_bti()) return OpenedIndex{sstable::OpenBigIndex(first, second)};
    ASSIGN_OR_RETURN(auto index, sstable::OpenBtiIndex(first, second));
    return OpenedIndex{std::move(index)};
  };
  ASSIGN_OR_RETURN(const auto opened, view.Get<OpenedIndex>(key, open));
  return std::shared_ptr<const sstable::PrimaryIndex>(opened, opened->index.get());
}

StatusOrShared<sai::PackedArray> SSTable::OpenArray(const View& view, sai::SharedPart part) const {
  return OpenShared<sai::PackedArray>(
      view, *this, part, [part](auto files) { return sai::OpenArray(std::move(files), part); });
}

StatusOrShared<sai::KeyStore> SSTable::OpenKeys(const View& view, sai::SharedPart part) const {
  return OpenShared<sai::KeyStore>(view, *this, part, sai::OpenKeys);
}

absl::StatusOr<sai::FileGroup> SSTable::IndexFiles(const cql::Index& index,
                                                   size_t tree_width) const {
  ASSIGN_OR_RETURN(sai::FileGroup files,
                   sai::FilesOf(files_, index.name,
                                index.kind == cql::IndexKind::kSaiVector ? sai::Structure::kGraph
                                : tree_width != 0                        ? sai::Structure::kTree
                                                                         : sai::Structure::kTrie));
  RETURN_IF_ERROR(sai_status_);
  for (const storage::File* file : sai::FilesOf(files_, sai::SharedPart::kTokens))
    files.push_back(file);
  return files;
}

StatusOrShared<sai::ColumnIndex> SSTable::OpenIndex(const View& view, const std::string& key,
                                                    const sai::FileGroup& files,
                                                    size_t tree_width) const {
  const auto open = [&](const View& maker) -> absl::StatusOr<sai::ColumnIndex> {
    ASSIGN_OR_RETURN(const auto tokens, OpenArray(maker, sai::SharedPart::kTokens));
    ASSIGN_OR_RETURN(auto loaded,
                     LoadComponents(maker, {files.begin(), files.end() - kRowIdFiles}));
    return sai::ColumnIndex::Open(std::move(loaded), tree_width, tokens->size());
  };
  return view.Get<sai::ColumnIndex>(key, open);
}

std::unique_ptr<sstable::PartitionReader> SSTable::Read(const Context& context,
                                                        std::span<const sstable::ByteRange> ranges,
                                                        size_t readers) const {
  auto reader = std::make_unique<sstable::PartitionReader>(header(), context, data(), chunks(),
                                                           ranges, readers);
  if (!ranges.empty()) reader->stream().Seek(ranges.front());
  return reader;
}

std::unique_ptr<sstable::PartitionReader> SSTable::ReadAll(const Context& context) const {
  const sstable::ByteRange all = {0, chunks().data_size()};
  return Read(context, {&all, 1});
}

}  // namespace saiplan
