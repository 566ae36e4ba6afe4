#include "storage/listing/schemas.h"

#include "base/status.h"

namespace saiplan::storage {

absl::Status DifferentTables(std::string_view one, std::string_view other) {
  return Invalid(one, " and ", other, " hold different tables; a plan reads one");
}

absl::StatusOr<OwnSchema> NewestSchema(std::span<const SchemaFile> files, Metadata& metadata) {
  OwnSchema own;
  const SchemaFile* newest = nullptr;
  for (const SchemaFile& file : files) {
    if (!file.text) continue;
    if (newest != nullptr && *newest->text != *file.text) {
      ASSIGN_OR_RETURN(const auto one, About(newest->source, metadata.ParseSchema(*newest->text)));
      ASSIGN_OR_RETURN(const auto other, About(file.source, metadata.ParseSchema(*file.text)));
      if (!TableName::Of(*one).Agrees(TableName::Of(*other))) {
        return DifferentTables(newest->source, file.source);
      }
      if (one->indexes != other->indexes) own.defines_indexes = false;
    }
    if (newest == nullptr || file.created_at > newest->created_at) newest = &file;
  }
  if (newest != nullptr) own.text = *newest->text;
  return own;
}

void UseSchema(const std::string& given, const OwnSchema& own, Metadata& metadata,
               Snapshot& snapshot) {
  snapshot.schema = given.empty() ? own.text : given;
  if (!own.defines_indexes) snapshot.schema_then = "";
  if (given.empty()) return;
  snapshot.is_schema_given = true;
  if (own.defines_indexes) snapshot.schema_then = own.text;
  if (const auto then = metadata.ParseSchema(own.text); then.ok() && (*then)->has_drop_times) {
    snapshot.drop_times.emplace((*then)->drop_times.begin(), (*then)->drop_times.end());
  }
}

}  // namespace saiplan::storage
