#include "storage/listing/metadata.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/digest.h"

namespace saiplan::storage {
namespace {

constexpr uint64_t kMaxFileBytes = 256 << 20;
constexpr size_t kEntryBytes = 256;

}  // namespace

template <typename T, typename Parse>
Metadata::Result<T> Metadata::Read(const Context& context, const File& file, SmallCache<T>& memo,
                                   Parse parse) {
  if (file.size() > kMaxFileBytes) {
    return Invalid(file.location(), " is over the limit of ", kMaxFileBytes >> 20, " MiB");
  }
  ASSIGN_OR_RETURN(const std::string identity, file.Identity(context));
  return memo.Get(identity, file.size() + kEntryBytes, [&]() -> absl::StatusOr<T> {
    ASSIGN_OR_RETURN(const Blob blob, cache_.Load(context, file));
    return About(file.location(), parse(blob.bytes));
  });
}

Metadata::Result<std::string> Metadata::ReadText(const Context& context, const File& file) {
  return Read(context, file, texts_,
              [](std::string_view text) { return absl::StatusOr<std::string>(std::string(text)); });
}

Metadata::Result<Manifest> Metadata::ReadManifest(const Context& context, const File& file) {
  return Read(context, file, manifests_, ParseManifest);
}

Metadata::Result<TokenMap> Metadata::ReadTokenMap(const Context& context, const File& file) {
  return Read(context, file, token_maps_, ParseTokenMap);
}

Metadata::Result<std::vector<BackupTable>> Metadata::ReadBackupManifest(const Context& context,
                                                                        const File& file) {
  return Read(context, file, backup_manifests_, ParseBackupManifest);
}

Metadata::Result<cql::Schema> Metadata::ParseSchema(std::string_view text,
                                                    std::string_view keyspace,
                                                    std::string_view table) {
  return schemas_.Get(Digest().Add(text).Add(keyspace).Add(table).Hex(), text.size() + kEntryBytes,
                      [&] { return cql::ParseSchema(text, keyspace, table); });
}

TableFolder::TableFolder(std::string_view name) {
  const size_t dash = name.rfind('-');
  if (dash == name.npos || name.size() - dash != 33) return;
  if (!std::ranges::all_of(name.substr(dash + 1), absl::ascii_isxdigit)) return;
  table = name.substr(0, dash);
  id = name.substr(dash + 1);
}

}  // namespace saiplan::storage
