#include "storage/request/pin.h"

#include "base/bytes.h"
#include "base/status.h"

namespace saiplan::storage {
namespace {

void AppendText(std::string_view text, std::string& out) {
  AppendLittle<uint32_t>(text.size(), out);
  out.append(text);
}

std::string ReadText(ByteReader& reader) {
  return std::string(reader.Bytes(reader.Little<uint32_t>()));
}

}  // namespace

std::string Pin::Encode() const {
  std::string fields;
  AppendLittle<uint32_t>(sources.size(), fields);
  for (const std::string& source : sources) AppendText(source, fields);
  for (const std::string* text : {&schema, &token_map, &datacenter}) AppendText(*text, fields);
  AppendLittle(consistency, fields);
  AppendLittle<int64_t>(made_at ? absl::ToUnixMicros(*made_at) : 0, fields);
  AppendLittle<uint8_t>(is_schema_fresh ? 1 : 0, fields);
  AppendLittle(layout, fields);
  AppendLittle<uint32_t>(nodes.size(), fields);
  for (const uint64_t node : nodes) AppendLittle(node, fields);
  AppendLittle(version, fields);
  for (const std::string* text : {&table, &own_schema}) AppendText(*text, fields);
  return fields;
}

absl::StatusOr<Pin> Pin::Decode(std::string_view bytes) {
  Pin pin;
  ByteReader reader(bytes);
  const auto sources = reader.Little<uint32_t>();
  if (sources > kMaxSources) reader.Fail();
  while (reader.ok() && pin.sources.size() < sources) pin.sources.push_back(ReadText(reader));
  for (std::string* text : {&pin.schema, &pin.token_map, &pin.datacenter}) *text = ReadText(reader);
  pin.consistency = static_cast<Consistency>(reader.Byte());
  if (const auto micros = reader.Little<int64_t>()) pin.made_at = absl::FromUnixMicros(micros);
  pin.is_schema_fresh = reader.Byte() != 0;
  pin.layout = reader.Little<uint64_t>();
  const auto nodes = reader.Little<uint32_t>();
  while (reader.ok() && pin.nodes.size() < nodes) pin.nodes.push_back(reader.Little<uint64_t>());
  pin.version = reader.empty() ? 1 : reader.Byte();
  if (pin.version > Pin().version) return Invalid("the pin was made by a later release of saiplan");
  if (pin.version > 1) {
    for (std::string* text : {&pin.table, &pin.own_schema}) *text = ReadText(reader);
  }
  if (!reader.ok() || !reader.empty() || pin.consistency > Consistency::kAll) {
    return Invalid("the pin is damaged");
  }
  return pin;
}

}  // namespace saiplan::storage
