#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cql/type.h"

namespace saiplan::cql {

enum class ColumnRole : uint8_t { kPartitionKey, kClustering, kStatic, kRegular };

struct Column {
  std::string name;
  TypePtr type;
  ColumnRole role = ColumnRole::kRegular;
  int position = 0;  // Within the partition key or the clustering.
  bool descending = false;
};

enum class IndexTarget : uint8_t { kValue, kKeys, kValues, kEntries };  // full() is kValue.
enum class IndexKind : uint8_t { kSai, kSaiVector, kOther };  // kOther: legacy, SASI or custom.

struct Index {
  std::string name;
  int column = 0;
  IndexTarget target = IndexTarget::kValue;  // The elements of a list or set are kValues.
  IndexKind kind = IndexKind::kSai;
  std::map<std::string, std::string> options;
  // Else the files of this name may be those of an earlier index with another definition.
  bool is_confirmed = true;

  bool operator==(const Index&) const = default;
};

// What keeps a row alive.
enum class RowLiveness : uint8_t {
  kByKeyOrCells,
  kByKey,    // In a view whose key has a column that is not in its base table's key.
  kUnknown,  // In a view whose base table is not at hand.
};

struct Schema {
  std::string keyspace;
  std::string table;
  std::string id;  // Empty if the text gives none.
  // In the order of SELECT *: partition key, clustering, static, regular.
  std::vector<Column> columns;
  int partition_key_size = 0;
  int clustering_size = 0;
  std::vector<Index> indexes;
  std::map<std::string, int64_t, std::less<>> drop_times;  // Column name to microseconds.
  bool has_drop_times = false;  // The text is of a kind that would list every drop.
  // A snapshot's schema.cql omits the user-defined types that only collections, tuples and vectors
  // use, or before 5.0.3 descending columns. These are their names, which may repeat. Until they
  // are defined they have no fields.
  std::vector<std::string> undefined_types;
  bool compact_storage = false;
  // With COMPACT STORAGE and no clustering column, Cassandra stores the other columns as static
  // ones. So that is their role here.
  bool is_static_compact = false;
  bool is_view = false;
  bool selects_all = false;  // The view is of SELECT *.
  RowLiveness row_liveness = RowLiveness::kByKeyOrCells;
  // The name of a view's base table, if the text gives the view's columns no types. Until it does,
  // they are blobs. `ALTER MATERIALIZED VIEW name ADD (column type, ...)` stands in for that table.
  std::string undefined_base;
  std::map<std::string, std::string> replication;  // If the text creates the keyspace.

  std::optional<int> FindColumn(std::string_view exact_name) const;
};

// Reads one table from CQL text: a snapshot's schema.cql, the output of DESCRIBE, or a driver's
// export of many keyspaces. An empty `keyspace` or `table` matches any; if the text has one table
// only, that is the one. A materialized view counts as a table.
absl::StatusOr<Schema> ParseSchema(std::string_view text, std::string_view keyspace = {},
                                   std::string_view table = {});

// The keyspace and name of each table and view, in order.
absl::StatusOr<std::vector<std::pair<std::string, std::string>>> ListTables(std::string_view text);

inline constexpr size_t kMaxSchemaBytes = 64 << 20;

}  // namespace saiplan::cql
