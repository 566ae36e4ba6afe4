#pragma once

#include <span>
#include <string>

#include "cql/schema.h"
#include "table/sstable.h"

namespace saiplan {

// CREATE TYPE statements for schema.undefined_types and the types within them, from the SSTables'
// headers. A type that none stores has no value, and gets one field, `unknown`. For a view with
// no base table, also the statement that gives its columns their types.
std::string DefineStoredTypes(const cql::Schema& schema, std::span<const SSTable> sstables);

// `schema` with what only the files tell: the stored order of legacy types, which CQL may spell as
// plain ones, and how a view's rows live. Nothing if they add nothing.
std::optional<cql::Schema> AdaptToFiles(const cql::Schema& schema,
                                        std::span<const SSTable> sstables);

}  // namespace saiplan
