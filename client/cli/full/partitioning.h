#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace arrow {
class Array;
class RecordBatch;
class Schema;
}  // namespace arrow

namespace saiplan::cli {

// Spark fails on a folder with nothing after its "=", and Hive would take empty text for null.
inline constexpr char kEmptyPartition[] = "__EMPTY__";

// Deals rows into folders by a column's value, or by its day or month in UTC.
class Partitioning {
 public:
  using Batch = std::shared_ptr<arrow::RecordBatch>;

  // `text` is COLUMN, day(COLUMN) or month(COLUMN). NOT_FOUND if there is no such column.
  static absl::StatusOr<Partitioning> Parse(const arrow::Schema& schema, const std::string& text);

  size_t max_folders() const { return unit_ == Unit::kValue ? 1000 : 10'000; }

  // The rows of each folder, whose name ends in a slash. A column whose very values name the
  // folders is left out.
  absl::StatusOr<std::vector<std::pair<std::string, Batch>>> Split(const Batch& rows) const;

 private:
  enum class Unit : uint8_t { kValue, kDay, kMonth };

  absl::StatusOr<std::shared_ptr<arrow::Array>> PeriodsOf(const arrow::Array& times) const;
  absl::StatusOr<std::string> FolderOf(const std::shared_ptr<arrow::Array>& one) const;

  Unit unit_ = Unit::kValue;
  int column_ = 0;
  std::string key_;  // What stands before the "=".
};

}  // namespace saiplan::cli
