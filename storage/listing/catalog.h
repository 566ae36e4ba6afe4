#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/warning.h"
#include "storage/request/table_name.h"

// What sources of many tables hold, and the choice of one snapshot among them.
namespace saiplan::storage {

// Stands for the newest complete snapshot or backup, unless one has this very name.
inline constexpr std::string_view kLatest = "latest";

// One table's part of a snapshot or backup.
struct ListedSnapshot {
  std::string name;
  std::vector<std::string> sources;  // They spell just this.
  bool needs_no_name = false;        // It is what the sources hold if they name no snapshot.
  std::optional<absl::Time> time;
  bool is_time_recorded = false;  // Else it is a file's, which a copy may have changed.
  std::string last_id;            // The greatest of its SSTables'.
  uint64_t bytes = 0;
  bool lacks_manifest = false;
  std::string problem;  // Empty if it is complete.
};

struct ListedTable {
  TableName name;
  std::vector<ListedSnapshot> snapshots;
  bool has_live_sstables = false;  // So it has not been dropped.
};

struct Catalog {
  std::string where;     // For messages.
  std::string snapshot;  // The one that the sources name, if any.
  std::vector<ListedTable> tables;
  std::vector<std::string> unread_snapshots;  // The names of those that were not looked into.
  bool is_of_backups = false;
  bool lists_snapshots = true;
  bool is_one_folder = false;  // Each source is a table's or a snapshot's own folder.

  // Takes in the tables of `more`, and all that it says of itself.
  void Absorb(Catalog more);
  // By name, and the snapshots of each from the oldest.
  void Sort();
};

// How much a catalog must tell.
enum class Detail : uint8_t {
  kNames,   // Of the tables.
  kChoice,  // Also what choosing a snapshot takes.
  kAll,
};

// The name that `catalog.snapshot` stands for.
absl::StatusOr<std::string> NameOfSnapshot(const Catalog& catalog,
                                           std::span<const TableName> wanted);

struct Choice {
  struct Table {
    TableName name;
    std::vector<std::string> sources;
    absl::Status status;  // Why they must not be read.
  };
  std::string snapshot;
  std::vector<Table> tables;  // By name.
  std::vector<Warning> warnings;
};

// The tables of the snapshot that the sources name. Each of `wanted` matches some table of
// `catalog`, and must match one of that snapshot.
absl::StatusOr<Choice> Choose(const Catalog& catalog, std::span<const TableName> wanted);

// The error for a name that picks none of the tables in `all`. It lists those.
absl::Status NoSuchTable(const std::string& where, const TableName& name, const Catalog& all);

// As many of `names` as suit a message, without repeats.
std::string NameList(std::vector<std::string> names);

}  // namespace saiplan::storage
