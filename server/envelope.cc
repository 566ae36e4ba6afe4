#include "server/envelope.h"

#include <zstd.h>

#include "base/bytes.h"
#include "base/digest.h"
#include "base/status.h"
#include "server/limits.h"
#include "server/parsing.h"

namespace saiplan::server {
namespace {

constexpr char kVersion = 1;
constexpr char kPlain = 0;
constexpr char kZstd = 1;
constexpr size_t kCompressAbove = 1024;

}  // namespace

std::string ToEnvelope(Envelope kind, const google::protobuf::MessageLite& message) {
  std::string body = message.SerializeAsString();
  char codec = kPlain;
  // The bulk of a handle is a request that was compressed already.
  if (body.size() > kCompressAbove && kind != Envelope::kHandle) {
    std::string packed(ZSTD_compressBound(body.size()), '\0');
    const size_t size = ZSTD_compress(packed.data(), packed.size(), body.data(), body.size(), 1);
    if (!ZSTD_isError(size)) {
      packed.resize(size);
      body = std::move(packed);
      codec = kZstd;
    }
  }
  std::string sealed{static_cast<char>(kind), kVersion, codec};
  AppendLittle(static_cast<uint32_t>(Checksum(body, codec)), sealed);
  return sealed.append(body);
}

absl::Status FromEnvelope(Envelope kind, std::string_view bytes,
                          google::protobuf::MessageLite& message) {
  const auto refuse = [kind](std::string_view why) {
    return Invalid(kind == Envelope::kPin ? "the pin " : "the handle ", why);
  };
  ByteReader reader(bytes);
  if (reader.Byte() != static_cast<uint8_t>(kind)) return refuse("is not one that saiplan made");
  const uint8_t version = reader.Byte();
  const uint8_t codec = reader.Byte();
  const auto checksum = reader.Little<uint32_t>();
  if (!reader.ok()) return refuse("is cut short");
  if (version != kVersion) {
    return refuse(absl::StrCat("has version ", version, ", which this server does not read"));
  }
  std::string_view body = reader.rest();
  if (checksum != static_cast<uint32_t>(Checksum(body, codec))) return refuse("is damaged");
  std::string unpacked;
  if (codec == kZstd) {
    const uint64_t size = ZSTD_getFrameContentSize(body.data(), body.size());
    if (size > kMaxRequestBytes + kMaxPinBytes) return refuse("is damaged or too large");
    unpacked.resize(size);
    if (ZSTD_decompress(unpacked.data(), size, body.data(), body.size()) != size) {
      return refuse("is damaged");
    }
    body = unpacked;
  }
  const absl::Status parsed = ParseBinary(body, message);
  return absl::IsInvalidArgument(parsed) ? refuse("is damaged") : parsed;
}

}  // namespace saiplan::server
