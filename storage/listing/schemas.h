#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cql/schema.h"
#include "storage/listing/metadata.h"
#include "storage/request/snapshot.h"
#include "storage/request/table_name.h"

// Chooses between the caller's schema and those that the snapshots hold, and checks that all are of
// one table.
namespace saiplan::storage {

// The schema of the files' own day.
struct OwnSchema {
  std::string text;  // Empty if no snapshot has one.
  // False if an index may have had another definition when some of the files were written.
  bool defines_indexes = true;
};

struct SchemaFile {
  std::string source;  // For errors.
  std::shared_ptr<const std::string> text;
  std::optional<absl::Time> created_at;
};

// The latest snapshot's. Passes over entries with no text, and fails if two are of different
// tables.
absl::StatusOr<OwnSchema> NewestSchema(std::span<const SchemaFile> files, Metadata& metadata);

// Sets the snapshot's schema to `given`, or to `own` if that is empty. Beside a given schema, `own`
// still says what the indexes were, and which columns had been dropped.
void UseSchema(const std::string& given, const OwnSchema& own, Metadata& metadata,
               Snapshot& snapshot);

absl::Status DifferentTables(std::string_view one, std::string_view other);

}  // namespace saiplan::storage
