#include "client/cli/full/partitioning.h"

#include <arrow/array.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/compute/api.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/uri.h>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/status.h"
#include "cql/filter.h"
#include "cql/format.h"
#include "cql/scalar.h"
#include "proto/arrow_status.h"

namespace saiplan::cli {
namespace {

constexpr char kNullPartition[] = "__HIVE_DEFAULT_PARTITION__";
constexpr absl::CivilDay kEpoch(1970);

absl::StatusOr<std::string> ValueAsText(const std::shared_ptr<arrow::Array>& one) {
  if (one->type_id() == arrow::Type::FIXED_SIZE_BINARY) {
    std::string uuid;
    RETURN_IF_ERROR(
        cql::AppendText(*cql::NativeType(cql::Kind::kUuid),
                        static_cast<const arrow::FixedSizeBinaryArray&>(*one).GetView(0), uuid));
    return uuid;
  }
  if (one->type_id() == arrow::Type::BINARY) {
    return "0x" + absl::BytesToHexString(static_cast<const arrow::BinaryArray&>(*one).GetView(0));
  }
  ASSIGN_OR_RETURN(const auto text, FromArrow(arrow::compute::Cast(*one, arrow::utf8())));
  return static_cast<const arrow::StringArray&>(*text).GetString(0);
}

// Spark 3.5 would decode each byte of a character by itself, so only ASCII is encoded.
std::string Escape(std::string_view text) {
  std::string out;
  for (const char& byte : text) {
    out += absl::ascii_isascii(byte) ? arrow::util::UriEscape({&byte, 1}) : std::string(1, byte);
  }
  return out;
}

absl::StatusOr<absl::CivilDay> DayOfTimeuuid(std::string_view value) {
  constexpr uint64_t kTicksPerDay = 864'000'000'000;
  std::string bytes(value);
  if (value.size() != 16) {
    ASSIGN_OR_RETURN(bytes, cql::ParseValue(*cql::NativeType(cql::Kind::kUuid), value));
  }
  const uint64_t ticks = cql::UuidSortKey(cql::Kind::kTimeuuid, bytes).first << 4 >> 4;
  return absl::CivilDay(1582, 10, 15) + static_cast<int64_t>(ticks / kTicksPerDay);
}

absl::StatusOr<absl::CivilDay> DayOf(const arrow::Array& times, int64_t row) {
  switch (times.type_id()) {
    case arrow::Type::DATE32:
      return kEpoch + static_cast<const arrow::Date32Array&>(times).Value(row);
    case arrow::Type::TIMESTAMP: {
      const int64_t count = static_cast<const arrow::TimestampArray&>(times).Value(row);
      int64_t per_day = 86'400;
      for (int unit = static_cast<const arrow::TimestampType&>(*times.type()).unit(); unit > 0;
           --unit)
        per_day *= 1000;
      return kEpoch + (count / per_day - (count % per_day < 0 ? 1 : 0));
    }
    case arrow::Type::STRING:
      return DayOfTimeuuid(static_cast<const arrow::StringArray&>(times).GetView(row));
    default:
      return DayOfTimeuuid(static_cast<const arrow::FixedSizeBinaryArray&>(times).GetView(row));
  }
}

bool HoldsTimes(const arrow::Field& field) {
  return field.type()->id() == arrow::Type::DATE32 ||
         field.type()->id() == arrow::Type::TIMESTAMP ||
         (field.metadata() && field.metadata()->Get("cql.type").ValueOr("") == "timeuuid");
}

}  // namespace

absl::StatusOr<Partitioning> Partitioning::Parse(const arrow::Schema& schema,
                                                 const std::string& text) {
  Partitioning parsed;
  std::string_view name = absl::StripAsciiWhitespace(text);
  const size_t open = name.find('(');
  const std::string function =
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(name.substr(0, open)));
  if ((function == "day" || function == "month") && open != name.npos &&
      absl::ConsumeSuffix(&name, ")")) {
    parsed.unit_ = function == "day" ? Unit::kDay : Unit::kMonth;
    name = absl::StripAsciiWhitespace(name.substr(open + 1));
  }
  parsed.column_ = schema.GetFieldIndex(absl::StripSuffix(absl::StripPrefix(name, "\""), "\""));
  if (parsed.column_ < 0) parsed.column_ = schema.GetFieldIndex(absl::AsciiStrToLower(name));
  if (parsed.column_ < 0 && name.ends_with(')'))
    return Invalid("--partition-by: the only functions are day() and month()");
  if (parsed.column_ < 0)
    return absl::NotFoundError(absl::StrCat("--partition-by: ", name, " is not among the columns"));

  const arrow::Field& field = *schema.field(parsed.column_);
  const auto refuse = [&](const auto&... why) {
    return Invalid("--partition-by: ", name, " ", why...);
  };
  if (parsed.unit_ == Unit::kValue) {
    if (arrow::is_nested(*field.type())) return refuse("is not of a simple type");
    if (schema.num_fields() == 1) return refuse("is the only column");
    parsed.key_ = field.name();
    return parsed;
  }
  if (!HoldsTimes(field)) return refuse("is no timestamp, date or timeuuid");
  parsed.key_ = absl::StrCat(field.name(), "_", function);
  if (schema.GetFieldIndex(parsed.key_) >= 0)
    return refuse("would name its folders as the column ", parsed.key_, " is named");
  return parsed;
}

// The first day of each time's day or month, counted from 1970.
absl::StatusOr<std::shared_ptr<arrow::Array>> Partitioning::PeriodsOf(
    const arrow::Array& times) const {
  arrow::Int64Builder days;
  RETURN_IF_ERROR(FromArrow(days.Reserve(times.length())));
  for (int64_t row = 0; row < times.length(); ++row) {
    if (times.IsNull(row)) {
      days.UnsafeAppendNull();
      continue;
    }
    ASSIGN_OR_RETURN(const absl::CivilDay day, DayOf(times, row));
    days.UnsafeAppend((unit_ == Unit::kDay ? day : absl::CivilDay(absl::CivilMonth(day))) - kEpoch);
  }
  return FromArrow(days.Finish());
}

// Percent-encoded, so that a value is never a path, nor one of the names that readers take for
// null.
absl::StatusOr<std::string> Partitioning::FolderOf(const std::shared_ptr<arrow::Array>& one) const {
  std::string value = kNullPartition;
  if (one->IsValid(0) && unit_ != Unit::kValue) {
    const absl::CivilDay day = kEpoch + static_cast<const arrow::Int64Array&>(*one).Value(0);
    value = absl::StrFormat("%04d-%02d", day.year(), day.month());
    if (unit_ == Unit::kDay) absl::StrAppendFormat(&value, "-%02d", day.day());
  } else if (one->IsValid(0)) {
    ASSIGN_OR_RETURN(const std::string text, ValueAsText(one));
    value = text.empty() ? kEmptyPartition : Escape(text);
    if (text == kNullPartition || text == kEmptyPartition || absl::EqualsIgnoreCase(text, "null")) {
      value = absl::StrFormat("%%%02X%s", text[0], text.substr(1));
    }
  }
  const std::string folder = absl::StrCat(Escape(key_), "=", value);
  if (folder.size() <= 255) return folder + "/";
  return absl::OutOfRangeError(absl::StrCat("a value of ", key_, " is too long to name a folder"));
}

absl::StatusOr<std::vector<std::pair<std::string, Partitioning::Batch>>> Partitioning::Split(
    const Batch& rows) const {
  std::shared_ptr<arrow::Array> values = rows->column(column_);
  if (values->type_id() == arrow::Type::EXTENSION) {
    values = static_cast<const arrow::ExtensionArray&>(*values).storage();
  }
  Batch kept = rows;
  if (unit_ == Unit::kValue) {
    ASSIGN_OR_RETURN(kept, FromArrow(rows->RemoveColumn(column_)));
  } else {
    ASSIGN_OR_RETURN(values, PeriodsOf(*values));
  }
  using Options = arrow::compute::DictionaryEncodeOptions;
  ASSIGN_OR_RETURN(const arrow::Datum encoded,
                   FromArrow(arrow::compute::DictionaryEncode(values, Options(Options::ENCODE))));
  const arrow::DictionaryArray groups(encoded.array());
  const int32_t* group_of = groups.indices()->data()->GetValues<int32_t>(1);
  std::vector<std::vector<int32_t>> members(groups.dictionary()->length());
  for (int32_t row = 0; row < rows->num_rows(); ++row) members[group_of[row]].push_back(row);

  std::vector<std::pair<std::string, Batch>> parts;
  for (const std::vector<int32_t>& member : members) {
    const auto picks =
        std::make_shared<arrow::Int32Array>(member.size(), arrow::Buffer::Wrap(member));
    ASSIGN_OR_RETURN(const arrow::Datum taken, FromArrow(arrow::compute::Take(kept, picks)));
    ASSIGN_OR_RETURN(std::string folder, FolderOf(values->Slice(member.front(), 1)));
    parts.emplace_back(std::move(folder), taken.record_batch());
  }
  return parts;
}

}  // namespace saiplan::cli
