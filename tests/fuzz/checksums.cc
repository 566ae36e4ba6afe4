#include "tests/fuzz/checksums.h"

#include <crc32c/crc32c.h>
#include <libdeflate.h>

#include "absl/strings/str_replace.h"
#include "sstable_index/chunk_map.h"

namespace saiplan::fuzz {
namespace {

template <typename T>
void Overwrite(size_t position, T value, std::string& bytes) {
  std::string big;
  AppendBig(value, big);
  bytes.replace(position, big.size(), big);
}

// Writes the CRC32 that ends [start, end).
void MendCrc32(uint64_t start, uint64_t end, std::string& bytes) {
  if (end > bytes.size() || start + 4 > end) return;
  Overwrite<uint32_t>(end - 4, libdeflate_crc32(0, &bytes[start], end - 4 - start), bytes);
}

std::string CompressionInfoOf(const std::string& data_file) {
  return absl::StrReplaceAll(data_file, {{"Data.db", "CompressionInfo.db"}});
}

}  // namespace

void MendSaiFile(const std::string& name, storage::Contents& files) {
  constexpr std::string_view kFooter("\xC0\x28\x93\xE8\0\0\0\0", 8);
  std::string& bytes = files[name];
  for (size_t start = 0, footer = bytes.find(kFooter);
       footer != std::string::npos && footer + 16 <= bytes.size();
       start = footer + 16, footer = bytes.find(kFooter, start)) {
    const uint32_t crc = crc32c::Crc32c(&bytes[start], footer + 8 - start);
    Overwrite<uint64_t>(footer + 8, crc, bytes);
  }
}

void MendStatistics(const std::string& name, storage::Contents& files) {
  std::string& bytes = files[name];
  uint64_t end = bytes.size();
  for (int part = 3; part >= 0; --part) {
    const uint64_t start = ByteReader(bytes, 12 + 8 * part).Big<uint32_t>();
    MendCrc32(start, std::exchange(end, start), bytes);
  }
}

void MendChunks(const std::string& name, storage::Contents& files) {
  std::string& bytes = files[name];
  const auto map =
      sstable::ChunkMap::Compressed(*sstable::Format::Of(PrefixOf(name)),
                                    storage::BlobOf(files[CompressionInfoOf(name)]), bytes.size());
  for (uint64_t at = 0; map.ok() && at < map->data_size(); at += map->chunk_size()) {
    const sstable::ByteRange range = map->FileRange(map->ChunkAt(at));
    MendCrc32(range.start, range.end, bytes);
  }
}

void FrameRows(const std::string& name, storage::Contents& files) {
  constexpr uint32_t kChunkSize = 256;  // Small, so that many rows lie across chunks.
  constexpr std::string_view kCompressor = "NoopCompressor";
  std::string& data = files[name];
  const std::string rows = std::exchange(data, "");
  std::string& info = files[CompressionInfoOf(name)] = "";
  AppendBig<uint16_t>(kCompressor.size(), info);
  info.append(kCompressor);
  for (const uint32_t field : {0U, kChunkSize}) AppendBig(field, info);
  if (sstable::Format::Of(PrefixOf(name))->has_raw_chunks) AppendBig(~0U >> 1, info);
  AppendBig<uint64_t>(rows.size(), info);
  AppendBig<uint32_t>((rows.size() + kChunkSize - 1) / kChunkSize, info);
  for (size_t at = 0; at < rows.size(); at += kChunkSize) {
    const uint64_t start = data.size();
    AppendBig(start, info);
    data.append(rows, at, kChunkSize).append(4, '\0');
    MendCrc32(start, data.size(), data);
  }
}

}  // namespace saiplan::fuzz
