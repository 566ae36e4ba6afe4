#pragma once

#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/warning.h"
#include "cql/schema.h"
#include "storage/request/snapshot.h"
#include "table/sstable.h"

// Holds a schema against the SSTables that it is to explain.
namespace saiplan {

// Fails if the schema is another table's or older than the files, as far as their headers show.
// With `lists_every_drop`, a stored column that it lacks cannot have been dropped unrecorded.
// Adds warnings to `snapshot` for what the headers cannot show.
absl::Status CheckSchemaFits(const cql::Schema& schema, bool lists_every_drop,
                             storage::Snapshot& snapshot, std::span<const SSTable> sstables);

// Files name their index but do not define it, and an index can be dropped and made again in
// another way. So this gives `schema` the definitions in `text_then`, the schema of the files' own
// day, and marks the indexes that it lacks as unconfirmed.
void ConfirmIndexes(std::string_view text_then, cql::Schema& schema);

// Forgets the drops of columns that `schema` lacks and the snapshot's own schema has again.
void ForgetUndoneDrops(const storage::Snapshot& snapshot, cql::Schema& schema);

}  // namespace saiplan
