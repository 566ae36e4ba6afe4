#include "table/open_tables.h"

namespace saiplan {

OpenTables::OpenTables(storage::Cache& cache, const Options& options)
    : options_(options),
      cache_(cache),
      memory_(options.memory_bytes / 2),
      // The rest is for the program itself and for small allocations, which reserve nothing.
      budget_{.limit = options.memory_bytes / 4 * 3,
              .patience = options.memory_patience,
              .drop_kept = [this] { return memory_.DropUnused(); },
              .kept_bytes = [this] { return memory_.bytes(); },
              .scratch_folder = [this] { return cache_.ScratchFolder(); }},
      pool_(options.threads) {}

}  // namespace saiplan
