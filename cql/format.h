#pragma once

#include <string>
#include <string_view>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "cql/type.h"

// Values as text. Each function fails with DATA_LOSS on a malformed value.
namespace saiplan::cql {

// As Cassandra's SELECT JSON prints it, except that NaN and the infinities are strings, which
// INSERT JSON accepts. SELECT JSON prints them as null.
absl::Status AppendJson(const Type& type, std::string_view value, std::string& out);

// For people: scalars bare (NaN and the infinities by name), nested values as CQL literals.
absl::Status AppendText(const Type& type, std::string_view value, std::string& out);

// As a CQL literal, which ParseValue reads back.
absl::Status AppendLiteral(const Type& type, std::string_view value, std::string& out);

// A varint or decimal times 10^scale. OUT_OF_RANGE unless that is whole and has at most 38 digits.
absl::StatusOr<absl::int128> ToScaledInteger(const Type& type, std::string_view value, int scale);

// Double-quoted only where CQL needs it.
std::string QuoteIdentifier(std::string_view name);

}  // namespace saiplan::cql
