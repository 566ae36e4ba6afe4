#include "sai_reader/container.h"

#include <crc32c/crc32c.h>

#include "base/checkpoint.h"
#include "base/status.h"

namespace saiplan::sai {
namespace {

constexpr uint32_t kHeaderMagic = 0x3FD76C17;

}  // namespace

absl::StatusOr<std::string_view> OpenSegment(const Component& file, uint64_t offset,
                                             uint64_t length) {
  const std::string_view segment = ByteReader(file.blob.bytes, offset).Bytes(length);
  if (segment.size() < kHeaderSize + kReadablePadding) {
    return Damaged(file.name, " is cut short: it has ", file.blob.bytes.size(), " bytes");
  }
  ByteReader header(segment);
  ByteReader footer(segment, length - kReadablePadding);
  if (header.Big<uint32_t>() != kHeaderMagic || ReadString(header) != "aa" ||
      footer.Big<uint32_t>() != ~kHeaderMagic || footer.Big<uint32_t>() != 0) {
    return Damaged(file.name, " lacks the header or footer of its segment at offset ", offset);
  }
  uint32_t actual = 0;
  ForEachPiece(segment.substr(0, length - 8), [&](std::string_view piece) {
    actual = crc32c::Extend(actual, reinterpret_cast<const uint8_t*>(piece.data()), piece.size());
  });
  if (footer.Big<uint64_t>() != actual) {
    return Damaged(file.name, " has a checksum mismatch in its segment at offset ", offset);
  }
  return file.blob.bytes.substr(0, offset + length - kReadablePadding);
}

absl::StatusOr<Entries> ReadEntries(const Component& file) {
  ASSIGN_OR_RETURN(const std::string_view body, OpenFile(file));
  ByteReader reader(body, kHeaderSize);
  Entries entries;
  for (auto count = reader.Little<uint32_t>(); count > 0 && reader.ok(); --count) {
    const std::string_view name = ReadString(reader);
    entries[name] = reader.Bytes(reader.Little<uint32_t>());
  }
  if (!reader.ok()) return Damaged(file.name, " has a malformed entry");
  return entries;
}

}  // namespace saiplan::sai
