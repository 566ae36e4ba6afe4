#include "base/digest.h"

#include <xxhash.h>

#include <memory>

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

uint64_t Checksum(std::string_view bytes, uint64_t seed) {
  if (bytes.size() <= kPieceBytes) return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  XXH3_64bits_reset_withSeed(state.get(), seed);
  ForEachPiece(bytes, [&](std::string_view piece) {
    XXH3_64bits_update(state.get(), piece.data(), piece.size());
  });
  return XXH3_64bits_digest(state.get());
}

}  // namespace saiplan
