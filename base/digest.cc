#include "base/digest.h"

#include <xxhash.h>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "base/checkpoint.h"

namespace saiplan {

Digest& Digest::Add(std::string_view field) {
  Add(field.size());
  fields_.append(field);
  return *this;
}

Digest& Digest::Add(uint64_t field) {
  AppendLittle(field, fields_);
  return *this;
}

std::string Digest::Hex() const {
  const XXH128_hash_t hash = XXH3_128bits(fields_.data(), fields_.size());
  return absl::StrCat(absl::Hex(hash.high64, absl::kZeroPad16),
                      absl::Hex(hash.low64, absl::kZeroPad16));
}

RunningChecksum::RunningChecksum(uint64_t seed) : state_(XXH3_createState(), XXH3_freeState) {
  XXH3_64bits_reset_withSeed(state_.get(), seed);
}

RunningChecksum& RunningChecksum::Add(std::string_view bytes) {
  ForEachPiece(bytes, [&](std::string_view piece) {
    XXH3_64bits_update(state_.get(), piece.data(), piece.size());
  });
  return *this;
}

uint64_t RunningChecksum::value() const { return XXH3_64bits_digest(state_.get()); }

uint64_t Checksum(std::string_view bytes, uint64_t seed) {
  if (bytes.size() <= kPieceBytes) return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
  return RunningChecksum(seed).Add(bytes).value();
}

}  // namespace saiplan
