#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace saiplan {

static_assert(std::endian::native == std::endian::little);

template <typename T>
T SwapBytes(T value) {
  if constexpr (sizeof(T) == 2) return static_cast<T>(__builtin_bswap16(value));
  if constexpr (sizeof(T) == 4) return static_cast<T>(__builtin_bswap32(value));
  if constexpr (sizeof(T) == 8) return static_cast<T>(__builtin_bswap64(value));
  return value;
}

// Unchecked: `bytes` must hold sizeof(T).
template <typename T>
T LoadLittle(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

template <typename T>
T LoadBig(const char* bytes) {
  return SwapBytes(LoadLittle<T>(bytes));
}

template <typename T>
void AppendLittle(T value, std::string& out) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

template <typename T>
void AppendBig(T value, std::string& out) {
  AppendLittle(SwapBytes(value), out);
}

template <typename T>
std::string BigBytes(T value) {
  std::string bytes;
  AppendBig(value, bytes);
  return bytes;
}

inline int64_t UnZigZag(uint64_t value) {
  return static_cast<int64_t>((value >> 1) ^ (0 - (value & 1)));
}

// A bounds-checked cursor. A read past the end gives zero or an empty view and clears ok() for
// good, so a parser checks ok() once per record, and in every loop that a file's count bounds.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes, uint64_t position = 0)
      : begin_(bytes.data()), next_(begin_), end_(begin_ + bytes.size()) {
    Skip(position);
  }

  bool ok() const { return ok_; }
  bool empty() const { return next_ == end_; }
  size_t position() const { return next_ - begin_; }
  size_t remaining() const { return end_ - next_; }
  std::string_view rest() const { return {next_, remaining()}; }
  void Fail() {
    ok_ = false;
    next_ = end_;
  }

  std::string_view Bytes(uint64_t count) {
    if (count > remaining()) [[unlikely]] {
      Fail();
      return {};
    }
    next_ += count;
    return {next_ - count, count};
  }
  void Skip(uint64_t count) { Bytes(count); }

  template <typename T>
  T Little() {
    if (sizeof(T) > remaining()) [[unlikely]] {
      Fail();
      return 0;
    }
    next_ += sizeof(T);
    return LoadLittle<T>(next_ - sizeof(T));
  }
  template <typename T>
  T Big() {
    return SwapBytes(Little<T>());
  }
  uint8_t Byte() { return Little<uint8_t>(); }

  // A big-endian unsigned integer of at most 8 bytes.
  uint64_t BigSized(size_t count) {
    uint64_t value = 0;
    for (const char byte : Bytes(count)) value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  }

  // Cassandra's vint: the first byte's leading ones count the bytes that follow.
  uint64_t VInt() {
    const uint8_t first = Byte();
    if (first < 0x80) return first;
    // A field keeps its length from row to row, so with branches the next need not wait for it.
    if (first < 0xC0) return uint64_t{first & 0x3FU} << 8 | Byte();
    if (first < 0xE0) return uint64_t{first & 0x1FU} << 16 | Big<uint16_t>();
    if (first < 0xF0 && remaining() >= 3) {
      next_ += 3;
      return LoadBig<uint32_t>(next_ - 4) & 0x0FFFFFFF;
    }
    const int extra = std::countl_one(first);
    if (extra == 8) return Big<uint64_t>();
    const uint64_t high = static_cast<uint64_t>(first & (0xFF >> extra)) << (8 * extra);
    if (remaining() < 8) [[unlikely]]
      return high | BigSized(extra);
    next_ += extra;
    return high | LoadBig<uint64_t>(next_ - extra) >> (64 - 8 * extra);
  }
  int64_t SignedVInt() { return UnZigZag(VInt()); }

  // Lucene's vint and vlong: seven bits a byte, least significant first.
  uint64_t Leb128() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint8_t byte = Byte();
      value |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) return value;
    }
    Fail();
    return 0;
  }

  std::string_view ShortPrefixed() { return Bytes(Big<uint16_t>()); }
  std::string_view VIntPrefixed() { return Bytes(VInt()); }

 private:
  const char* begin_;
  const char* next_;
  const char* end_;
  bool ok_ = true;
};

inline void Invert(std::string& bytes) {
  for (char& byte : bytes) byte = static_cast<char>(~byte);
}

}  // namespace saiplan
