#include "sstable_index/chunk_map.h"

#include <crc32c/crc32c.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/range_list.h"
#include "base/status.h"

namespace saiplan::sstable {
namespace {

constexpr uint32_t kMaxChunkSize = 128U << 20;
// In the order of Codec. Each is its compressor's class name, less "Compressor".
constexpr std::array<std::string_view, 7> kCodecNames = {
    "none", "Noop", "LZ4", "Zstd", "Snappy", "Deflate", "ZstdDictionary"};

}  // namespace

std::string_view NameOf(Codec codec) { return kCodecNames.at(static_cast<size_t>(codec)); }

absl::Status ChunkMap::SetChunkSize(uint32_t size) {
  if (!std::has_single_bit(size) || size > kMaxChunkSize) {
    return Damaged("the chunk length ", size, " is not a power of two of at most 128 MiB");
  }
  shift_ = std::countr_zero(size);
  return absl::OkStatus();
}

absl::StatusOr<ChunkMap> ChunkMap::WithoutOffsets(const Format& format, std::string_view start,
                                                  uint64_t info_size, uint64_t file_size) {
  ChunkMap map;
  ByteReader reader(start);
  const std::string_view compressor = reader.ShortPrefixed();
  for (auto options = reader.Big<uint32_t>(); options > 0 && reader.ok(); --options) {
    reader.ShortPrefixed();
    reader.ShortPrefixed();
  }
  const auto chunk_size = reader.Big<uint32_t>();
  map.raw_threshold_ = format.has_raw_chunks ? reader.Big<uint32_t>() : INT32_MAX;
  map.data_size_ = reader.Big<uint64_t>();
  const uint64_t chunks = map.chunk_count_ = reader.Big<uint32_t>();
  map.table_start_ = reader.position();
  map.has_dictionary_ = map.table_start_ + chunks * 8 < info_size;
  if (!reader.ok() || map.table_start_ + chunks * 8 > info_size) {
    return Damaged("its length does not fit its chunk count");
  }
  const auto* name = std::find_if(kCodecNames.begin() + 1, kCodecNames.end(), [&](auto codec) {
    return compressor == absl::StrCat(codec, "Compressor");
  });
  if (name == kCodecNames.end()) {
    return absl::UnimplementedError(absl::StrCat("unknown compressor ", absl::CEscape(compressor)));
  }
  map.codec_ = static_cast<Codec>(name - kCodecNames.begin());
  RETURN_IF_ERROR(map.SetChunkSize(chunk_size));
  map.file_size_ = file_size;
  // A writer may end with one empty chunk.
  if (map.data_size_ > chunks << map.shift_ || chunks > map.ChunksNeeded() + 1) {
    return Damaged(chunks, " chunks cannot hold ", map.data_size_, " bytes");
  }
  return map;
}

absl::Status ChunkMap::CheckOffsets(uint64_t first, uint64_t end) const {
  for (uint64_t chunk = first; chunk < end; ++chunk) {
    const ByteRange range = FileRange(chunk);
    if ((chunk == 0 && range.start != 0) || !MayBeChunk(range) || range.end > file_size_) {
      return Damaged("chunk ", chunk, " at offset ", range.start,
                     " does not fit in Data.db, which has ", file_size_, " bytes");
    }
  }
  return absl::OkStatus();
}

absl::Status ChunkMap::ReadDictionary(std::string_view bytes) {
  ByteReader reader(bytes);
  std::string summed(reader.Bytes(1));           // Its kind, of which only Zstd's exists.
  AppendLittle(reader.Big<uint64_t>(), summed);  // Its id.
  const std::string_view dictionary = reader.Bytes(reader.Big<uint32_t>());
  summed += dictionary;
  if (reader.Big<uint32_t>() != crc32c::Crc32c(summed) || !reader.ok() || !reader.empty()) {
    return Damaged("its length does not fit its chunk count, or its dictionary is damaged");
  }
  if (summed[0] != 0) return absl::UnimplementedError("its dictionary is of an unknown kind");
  // Cassandra then reads with Zstd, whichever compressor the file names.
  codec_ = Codec::kZstdDictionary;
  dictionary_ = {ZSTD_createDDict(dictionary.data(), dictionary.size()), ZSTD_freeDDict};
  return dictionary_ ? absl::OkStatus() : Damaged("Zstd refuses its dictionary");
}

absl::StatusOr<ChunkMap> ChunkMap::Compressed(const Format& format, storage::Blob info,
                                              uint64_t file_size) {
  ASSIGN_OR_RETURN(ChunkMap map, WithoutOffsets(format, info.bytes, info.bytes.size(), file_size));
  map.table_ = info.bytes.substr(map.table_start_, map.chunk_count_ * 8);
  if (map.has_dictionary_) {
    RETURN_IF_ERROR(map.ReadDictionary(info.bytes.substr(map.table_start_ + map.table_.size())));
  }
  map.blob_ = std::move(info);
  RETURN_IF_ERROR(map.CheckOffsets(0, map.chunk_count_));
  return map;
}

absl::StatusOr<ChunkMap> ChunkMap::Covering(const Context& context,
                                            std::span<const ByteRange> ranges) const {
  ChunkMap map = *this;
  if (source_ == nullptr || ranges.empty()) return map;
  // Ranges are out of order only if their offset table was cut short, which the view then reports.
  const uint64_t last = ChunkAt(std::min(ranges.back().end, data_size_) - 1);
  map.first_chunk_ = ChunkAt(ranges.front().start);
  if (last < map.first_chunk_ || last >= chunk_count_) return map;
  ASSIGN_OR_RETURN(map.blob_, source_->read(context, {table_start_ + map.first_chunk_ * 8,
                                                      table_start_ + EndOfOffsets(last) * 8}));
  map.table_ = map.blob_.bytes;
  RETURN_IF_ERROR(About(source_->location, map.CheckOffsets(map.first_chunk_, last + 1)));
  return map;
}

absl::StatusOr<ChunkMap> ChunkMap::Uncompressed(std::optional<storage::Blob> checksums,
                                                uint64_t file_size) {
  ChunkMap map;
  map.data_size_ = map.file_size_ = file_size;
  if (!checksums) return map;
  ByteReader reader(checksums->bytes);
  RETURN_IF_ERROR(map.SetChunkSize(reader.Big<uint32_t>()));
  map.table_ = reader.rest();
  const uint64_t chunks = map.table_.size() / 4;
  if (chunks < map.ChunksNeeded() || chunks > map.ChunksNeeded() + 1) {
    return Damaged(chunks, " checksums do not fit Data.db, which has ", file_size, " bytes");
  }
  map.blob_ = *std::move(checksums);
  return map;
}

ByteRange ChunkMap::FileRange(uint64_t chunk) const {
  if (codec_ == Codec::kUncompressed) return DataRange(chunk);
  const char* offset = table_.data() + (chunk - first_chunk_) * 8;
  const bool last = chunk + 1 == chunk_count_;
  return {LoadBig<uint64_t>(offset), last ? file_size_ : LoadBig<uint64_t>(offset + 8)};
}

bool ChunkMap::MayBeChunk(ByteRange stored) const {
  return codec_ == Codec::kUncompressed || (stored.end >= stored.start && stored.size() >= 4 &&
                                            stored.size() <= 2 * chunk_size() + 1024);
}

std::optional<uint32_t> ChunkMap::Checksum(uint64_t chunk) const {
  if (table_.empty()) return std::nullopt;
  return LoadBig<uint32_t>(table_.data() + chunk * 4);
}

[[gnu::flatten]] std::vector<ByteRange> ChunkMap::FileRanges(std::span<const ByteRange> ranges,
                                                             uint64_t max_gap) const {
  if (ranges.empty()) return {};
  RangeList<ByteRange> runs;  // Of chunk numbers.
  runs.Reserve(
      std::min<uint64_t>(ranges.size(), ChunkAt(ranges.back().end - ranges.front().start) / 2 + 1));
  const int shift = shift_;
  uint64_t end = 0;
  for (const ByteRange& range : ranges) {
    if (range.end <= range.start) continue;  // Reversed, if its offset table was cut short.
    const ByteRange chunks = {range.start >> shift, ((range.end - 1) >> shift) + 1};
    runs.Add(chunks, (end > 0) & (chunks.start <= end));
    end = chunks.end;
  }
  const std::vector<ByteRange> touched = runs.Take();
  RangeList<ByteRange> joined;
  joined.Reserve(touched.size());
  end = 0;
  for (const ByteRange& run : touched) {
    if (!Covers(run.start) || !Covers(run.end - 1)) break;
    const ByteRange stored = {FileRange(run.start).start, FileRange(run.end - 1).end};
    if (stored.start < end || stored.end <= stored.start) break;  // See FileRange.
    joined.Add(stored, (end > 0) & (stored.start <= end + max_gap));
    end = stored.end;
  }
  return joined.Take();
}

}  // namespace saiplan::sstable
