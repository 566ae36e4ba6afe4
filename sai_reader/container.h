#pragma once

#include <cstdint>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "storage/file/file.h"

// The framing that all SAI files share.
namespace saiplan::sai {

// A loaded file, with its name for errors.
struct Component {
  std::string name;
  storage::Blob blob;
};

// Verifies the header, footer and checksum of one segment of a file, and gives the file up to that
// footer. So positions stay those of the file, and kReadablePadding more bytes can be read.
absl::StatusOr<std::string_view> OpenSegment(const Component& file, uint64_t offset,
                                             uint64_t length);
inline absl::StatusOr<std::string_view> OpenFile(const Component& file) {
  return OpenSegment(file, 0, file.blob.bytes.size());
}

inline constexpr size_t kHeaderSize = 7;
inline constexpr size_t kReadablePadding = 16;

inline std::string_view ReadString(ByteReader& reader) { return reader.Bytes(reader.Leb128()); }

// The named entries of Meta or GroupMeta.
using Entries = absl::flat_hash_map<std::string_view, std::string_view>;
absl::StatusOr<Entries> ReadEntries(const Component& file);

}  // namespace saiplan::sai
