#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "sai_reader/audit.h"
#include "table/table.h"
#include "table/view.h"

// What shows, without reading all of Data.db, that an index is its SSTable's and has lost no row.
// docs/soundness.md has the argument.
namespace saiplan::planner {

// The SAI files that number an SSTable's rows.
struct SharedFiles {
  static absl::StatusOr<SharedFiles> Open(const View& view, const SSTable& sstable);
  sai::RowNumbering numbering() const { return {*tokens, *partitions, clusterings.get()}; }

  std::shared_ptr<const sai::PackedArray> tokens;
  std::shared_ptr<const sai::PackedArray> partitions;
  std::shared_ptr<const sai::KeyStore> clusterings;  // Null if the table has no clustering.
};

// It does not depend on the reference time, so it is cached. Times are in seconds.
struct Evidence {
  enum class Shows : uint8_t {
    kNothing,
    kEveryValue,
    kUnexpiredValues,  // The index has those that had not expired when it was written.
  };

  static absl::StatusOr<Evidence> Find(const View& view, const Table& table, const SSTable& sstable,
                                       const sai::IndexedColumn& indexed);
  // Names what of the schema Find depends on.
  static char KeyOf(const Table& table, const SSTable& sstable);

  // Whether the index has every value that is live at `now`.
  bool Clears(const Table& table, const SSTable& sstable, int64_t now) const;

  static size_t memory() { return 0; }
  std::string Serialize() const;
  static std::optional<Evidence> Parse(std::string_view bytes);

  Shows shows = Shows::kNothing;
  int64_t written_before = sstable::kNever;  // The index has a row that would be dead by then.
  // The evidence rests on a value being indexed, which it is not if it had expired.
  int64_t witness_expiry = sstable::kNever;
};

}  // namespace saiplan::planner
