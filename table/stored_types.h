#pragma once

#include <span>
#include <string>

#include "cql/schema.h"
#include "table/sstable.h"

namespace saiplan {

// CREATE TYPE statements for schema.undefined_types and the types within them, from the SSTables'
// headers. A type that none stores has no value, and gets one field, `unknown`.
std::string DefineStoredTypes(const cql::Schema& schema, std::span<const SSTable> sstables);

}  // namespace saiplan
