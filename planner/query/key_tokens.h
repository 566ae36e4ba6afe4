#pragma once

#include <optional>
#include <vector>

#include "cql/filter.h"
#include "cql/schema.h"
#include "cql/token.h"

namespace saiplan::planner {

// The sorted tokens of all keys that `filter` allows, if it names values for each column of the
// partition key, their bytes can be told, and there are at most `keys_left`, which they use up.
std::optional<std::vector<cql::Token>> TokensOfKeys(const cql::Filter& filter,
                                                    const cql::Schema& schema, size_t& keys_left);

}  // namespace saiplan::planner
