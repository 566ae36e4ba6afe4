#include "sai_reader/packed.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/gallop.h"
#include "base/status.h"

namespace saiplan::sai {
namespace {

// Like Leb128, but a ninth byte holds all eight bits.
uint64_t ReadFullLong(ByteReader& reader) {
  uint64_t value = 0;
  for (int shift = 0; shift < 56; shift += 7) {
    const uint8_t byte = reader.Byte();
    value |= static_cast<uint64_t>(byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  return value | uint64_t{reader.Byte()} << 56;
}

}  // namespace

absl::StatusOr<PackedArray> PackedArray::Open(Component file, std::string_view meta, Model model) {
  ASSIGN_OR_RETURN(const std::string_view body, OpenFile(file));
  PackedArray array;
  ByteReader description(meta);
  array.size_ = description.Little<uint64_t>();
  const auto block_size = description.Little<uint32_t>();
  ByteReader table(body, description.Leb128());
  array.shift_ = std::countr_zero(block_size);
  if (!description.ok() || !std::has_single_bit(block_size) || block_size > 1U << 20 ||
      array.size_ >> array.shift_ > table.remaining()) {
    return Damaged(file.name, " does not fit its description in GroupMeta");
  }
  array.blocks_.reserve((array.size_ >> array.shift_) + 1);
  for (uint64_t first = 0; first < array.size_; first += block_size) {
    Block& block = array.blocks_.emplace_back();
    uint64_t bits = 0;
    if (model == Model::kConstant) {
      const uint8_t flags = table.Byte();
      bits = flags >> 1;
      if ((flags & 1) == 0) block.base = UnZigZag(ReadFullLong(table) + 1);
    } else {
      block.base = UnZigZag(table.Leb128());
      block.slope = std::bit_cast<float>(table.Little<uint32_t>());
      bits = table.Leb128();
    }
    ByteReader values(body, bits == 0 ? 0 : table.Leb128());
    block.differences =
        PackedInts(values, bits, std::min<uint64_t>(block_size, array.size_ - first));
    if (!table.ok() || !values.ok() || !(std::abs(block.slope) < 0x1p40F)) {
      return Damaged(file.name, " has a malformed block at value ", first);
    }
  }
  array.file_ = std::move(file);
  return array;
}

uint64_t PackedArray::UpperBound(int64_t value, uint64_t begin) const {
  return Gallop(begin, size_, [&](uint64_t index) { return (*this)[index] <= value; });
}

}  // namespace saiplan::sai
