#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace saiplan {

// Builds a 128-bit fingerprint of a list of fields, stable across machines and releases. It tells
// versions of data apart; it is no defence against forgery.
class Digest {
 public:
  Digest& Add(std::string_view field);
  Digest& Add(uint64_t field);
  std::string Hex() const;  // 32 lower-case digits.

 private:
  std::string fields_;
};

// A stable 64-bit checksum.
uint64_t Checksum(std::string_view bytes, uint64_t seed = 0);

// The same, of bytes that come in parts.
class RunningChecksum {
 public:
  explicit RunningChecksum(uint64_t seed);
  RunningChecksum& Add(std::string_view bytes);
  uint64_t value() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

}  // namespace saiplan
