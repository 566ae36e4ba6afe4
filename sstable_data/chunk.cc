#include "sstable_data/chunk.h"

#include <libdeflate.h>
#include <lz4.h>
#include <snappy.h>
#include <zstd.h>

#include <cstring>
#include <memory>

namespace saiplan::sstable {
namespace {

constexpr size_t kChecksumSize = 4;

bool Copy(std::string_view in, std::span<char> out) {
  if (in.size() < out.size()) return false;
  std::memcpy(out.data(), in.data(), out.size());
  return true;
}

bool Lz4(std::string_view in, std::span<char> out, size_t needed) {
  ByteReader reader(in);
  if (reader.Little<uint32_t>() != out.size()) return false;
  const char* const block = reader.rest().data();
  const auto block_size = static_cast<int>(reader.remaining());
  const auto size = static_cast<int>(needed);
  return (needed == out.size()
              ? LZ4_decompress_safe(block, out.data(), block_size, size)
              : LZ4_decompress_safe_partial(block, out.data(), block_size, size, size)) == size;
}

bool Zstd(std::string_view in, std::span<char> out, const ZSTD_DDict* dictionary) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> state(ZSTD_createDCtx(),
                                                                                ZSTD_freeDCtx);
  return ZSTD_decompress_usingDDict(state.get(), out.data(), out.size(), in.data(), in.size(),
                                    dictionary) == out.size();
}

bool Snappy(std::string_view in, std::span<char> out) {
  size_t size = 0;
  return snappy::GetUncompressedLength(in.data(), in.size(), &size) && size == out.size() &&
         snappy::RawUncompress(in.data(), in.size(), out.data());
}

bool Deflate(std::string_view in, std::span<char> out) {
  thread_local const std::unique_ptr<libdeflate_decompressor,
                                     decltype(&libdeflate_free_decompressor)>
      state(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  return libdeflate_zlib_decompress(state.get(), in.data(), in.size(), out.data(), out.size(),
                                    nullptr) == LIBDEFLATE_SUCCESS;
}

}  // namespace

bool ChunkIsIntact(const ChunkMap& map, uint64_t chunk, std::string_view stored) {
  if (map.codec() == Codec::kUncompressed) {
    const std::optional<uint32_t> expected = map.Checksum(chunk);
    return !expected || libdeflate_crc32(0, stored.data(), stored.size()) == *expected;
  }
  const size_t size = stored.size() - kChecksumSize;
  return libdeflate_crc32(0, stored.data(), size) == LoadBig<uint32_t>(stored.data() + size);
}

size_t DecodeChunk(const ChunkMap& map, std::string_view stored, std::span<char> out,
                   size_t needed) {
  const auto whole = [&](bool is_decoded) { return is_decoded ? out.size() : 0; };
  if (map.codec() == Codec::kUncompressed) return whole(Copy(stored, out));
  stored.remove_suffix(kChecksumSize);
  // A short last chunk that is stored as it is has been padded up to the threshold.
  if (stored.size() >= map.raw_threshold()) {
    return whole(stored.size() == std::max<uint64_t>(out.size(), map.raw_threshold()) &&
                 Copy(stored, out));
  }
  switch (map.codec()) {
    case Codec::kLz4:
      return Lz4(stored, out, needed) ? needed : 0;
    case Codec::kZstd:
    case Codec::kZstdDictionary:
      return whole(Zstd(stored, out, map.dictionary()));
    case Codec::kSnappy:
      return whole(Snappy(stored, out));
    case Codec::kDeflate:
      return whole(Deflate(stored, out));
    default:
      return whole(stored.size() == out.size() && Copy(stored, out));
  }
}

}  // namespace saiplan::sstable
