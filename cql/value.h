#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "cql/type.h"

// A value is its bytes in Cassandra's serialized form, with collections and UDTs in the frozen
// layout. Every function is safe on malformed bytes.
namespace saiplan::cql {

using Value = std::optional<std::string_view>;  // Nothing is null.

// True for the zero-length value of a type that has no such value, such as int. It reads as null.
inline bool IsVoid(const Type& type, std::string_view value) {
  return value.empty() && type.kind != Kind::kText && type.kind != Kind::kAscii &&
         type.kind != Kind::kBlob;
}

// Cassandra's ascending order, as for clustering columns and cell paths.
int CompareStored(const Type& type, std::string_view a, std::string_view b);

// The order of filters. It is the stored order, except that the two zeros of floating point are
// equal at any depth, inet values sort by their IPv6 form and then by length, and a legacy type
// sorts as the type that it reads as.
int CompareSql(const Type& type, std::string_view a, std::string_view b);

// True if every value that CompareSql finds equal to `value` has the same bytes, and so its token.
bool HasOneSpelling(const Type& type, std::string_view value);

// Replaces `parts` with the elements of a list, set or vector, the alternating keys and values of
// a map, or all the fields of a tuple or UDT. False if the value is malformed.
bool SplitValue(const Type& type, std::string_view value, std::vector<Value>& parts);

// The components of a partition key that has `count` columns, and the reverse.
bool SplitPartitionKey(std::string_view key, size_t count, std::vector<std::string_view>& parts);
std::string JoinPartitionKey(std::span<const std::string_view> parts);

}  // namespace saiplan::cql
