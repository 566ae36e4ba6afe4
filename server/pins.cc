#include "server/pins.h"

#include "base/digest.h"
#include "base/status.h"
#include "server/requests.h"
#include "server/text.h"
#include "storage/listing/catalog.h"
#include "storage/request/pin.h"

namespace saiplan::server {

void AddTable(const std::string& keyspace, const std::string& table,
              const absl::StatusOr<storage::Resolved>& resolved, wire::v1::Pin& many,
              v1::PinResponse& response) {
  wire::v1::Pin::Table& member = *many.add_tables();
  v1::PinResponse::Table& told = *response.add_tables();
  member.set_keyspace(Clip(keyspace));
  member.set_table(Clip(table));
  told.set_keyspace(member.keyspace());
  told.set_table(member.table());

  absl::StatusOr<storage::Pin> pin =
      resolved.ok() ? storage::Pin::Decode(resolved->pin) : resolved.status();
  if (!pin.ok()) {
    member.set_code(pin.status().raw_code());
    member.set_error(Clip(pin.status().message(), 400));
    told.set_error(member.error());
    return;
  }
  // All tables share these, which may be long.
  pin->token_map.clear();
  if (!many.schema().empty()) pin->schema.clear();
  member.set_sources(pin->Encode());

  const absl::Time time = many.is_by_clock()
                              ? resolved->snapshot.created_at.value_or(absl::UnixEpoch())
                              : ToTime(many.reference_time());
  told.set_fingerprint(Digest().Add(resolved->pin).Add(absl::ToUnixMicros(time)).Hex());
}

absl::StatusOr<wire::v1::Pin> PickTable(const wire::v1::Pin& many, std::string_view name) {
  ASSIGN_OR_RETURN(const storage::TableName wanted, storage::TableName::Parse(name));
  std::vector<const wire::v1::Pin::Table*> picked;
  for (const wire::v1::Pin::Table& member : many.tables()) {
    if (wanted.Agrees({member.keyspace(), member.table()})) picked.push_back(&member);
  }
  if (picked.size() != 1) {
    std::vector<std::string> names;
    for (const wire::v1::Pin::Table& member : many.tables()) {
      const storage::TableName own = {member.keyspace(), member.table()};
      if (picked.empty() || wanted.Agrees(own)) names.push_back(own.Spelling());
    }
    if (picked.empty()) {
      return absl::NotFoundError(absl::StrCat("the pin has no table ", wanted.Spelling(),
                                              "; it has ", storage::NameList(names)));
    }
    return Invalid("there are several tables; say which is meant with --table (table): ",
                   storage::NameList(names));
  }

  const wire::v1::Pin::Table& member = *picked.front();
  if (member.code() != 0)
    return absl::Status(static_cast<absl::StatusCode>(member.code()), member.error());
  ASSIGN_OR_RETURN(storage::Pin sources, storage::Pin::Decode(member.sources()));
  sources.token_map = many.token_map();
  if (!many.schema().empty()) sources.schema = many.schema();
  wire::v1::Pin pin;
  pin.set_sources(sources.Encode());
  *pin.mutable_reference_time() = many.reference_time();
  pin.set_is_by_clock(many.is_by_clock());
  return pin;
}

}  // namespace saiplan::server
