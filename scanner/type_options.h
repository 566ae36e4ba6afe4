#pragma once

#include <cstdint>

namespace saiplan::scanner {

// How values become Arrow arrays.
struct TypeOptions {
  enum class Rendering : uint8_t {
    kTyped,
    kText,  // Every column is a string, from cql::AppendText.
    kJson,  // Every column is a string, from cql::AppendJson.
  };
  Rendering rendering = Rendering::kTyped;
  bool big_numbers_as_text = false;  // varint and decimal.
  int decimal_scale = 19;            // Of decimal128(38, scale).
  bool uuids_as_text = false;
  bool inets_as_binary = false;
  bool times_as_integers = false;  // Nanoseconds since midnight.
  bool portable = false;           // Durations as structs and vectors as lists, as Parquet needs.
};

}  // namespace saiplan::scanner
