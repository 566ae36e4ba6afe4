#include "sstable_index/statistics.h"

#include <libdeflate.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <set>
#include <utility>

#include "base/digest.h"
#include "base/status.h"

namespace saiplan::sstable {
namespace {

enum Part : uint8_t { kValidation, kCompaction, kStats, kHeader, kPartCount };
using Parts = std::array<std::string_view, kPartCount>;

// Rows count time from 2015-09-22.
constexpr uint64_t kEpochSeconds = 1'442'880'000;
constexpr size_t kCommitLogPositionSize = 12;
constexpr size_t kUuidSize = 16;

absl::StatusOr<Parts> SplitParts(std::string_view bytes, bool has_checksums) {
  const size_t checksum_size = has_checksums ? 4 : 0;
  ByteReader reader(bytes);
  if (reader.Big<uint32_t>() != kPartCount) return Damaged("its table of contents is malformed");
  reader.Skip(checksum_size);
  std::array<uint64_t, kPartCount + 1> offsets{};
  offsets.back() = bytes.size();
  for (size_t part = 0; part < kPartCount; ++part) {
    if (reader.Big<uint32_t>() != part) reader.Fail();
    offsets.at(part) = reader.Big<uint32_t>();
  }
  Parts parts;
  for (size_t part = 0; part < kPartCount; ++part) {
    ByteReader body(bytes, offsets.at(part));
    parts.at(part) = body.Bytes(offsets.at(part + 1) - offsets.at(part) - checksum_size);
    const uint64_t expected = body.BigSized(checksum_size);
    if (!reader.ok() || !body.ok()) return Damaged("its table of contents is malformed");
    if (has_checksums &&
        libdeflate_crc32(0, parts.at(part).data(), parts.at(part).size()) != expected) {
      return Damaged("checksum mismatch in the part at offset ", offsets.at(part));
    }
  }
  return parts;
}

absl::Status ReadColumns(ByteReader& reader, std::vector<StoredColumn>& columns) {
  std::set<std::string_view> names;
  for (uint64_t count = reader.VInt(); count > 0; --count) {
    const std::string_view name = reader.VIntPrefixed();
    const std::string_view class_name = reader.VIntPrefixed();
    if (!reader.ok()) break;
    if (!names.insert(name).second) return Damaged("its header lists a column twice");
    ASSIGN_OR_RETURN(const cql::MarshalType parsed, cql::ParseMarshalType(class_name));
    const cql::Type& type = *parsed.type;
    columns.push_back({std::string(name), parsed.type, type.multi_cell ? -1 : type.StoredSize(),
                       type.multi_cell});
  }
  return absl::OkStatus();
}

absl::Status ReadHeader(std::string_view bytes, Header& header) {
  ByteReader reader(bytes);
  header.base_timestamp = static_cast<int64_t>(reader.VInt() + kEpochSeconds * 1'000'000);
  header.base_expiry = static_cast<uint32_t>(reader.VInt() + kEpochSeconds);
  header.base_ttl = static_cast<uint32_t>(reader.VInt());
  ASSIGN_OR_RETURN(const cql::MarshalType key, cql::ParseMarshalType(reader.VIntPrefixed()));
  header.key_type = key.type;
  for (uint64_t count = reader.VInt(); count > 0 && reader.ok(); --count) {
    ASSIGN_OR_RETURN(cql::MarshalType type, cql::ParseMarshalType(reader.VIntPrefixed()));
    header.clustering_sizes.push_back(type.type->StoredSize());
    header.clustering_types.push_back(std::move(type));
  }
  RETURN_IF_ERROR(ReadColumns(reader, header.static_columns));
  RETURN_IF_ERROR(ReadColumns(reader, header.regular_columns));
  if (!reader.ok()) return Damaged("its row header is cut short");
  return reader.empty() ? absl::OkStatus() : Damaged("its row header is malformed");
}

// Each bucket is stored with the upper bound of the one before it.
void ReadPartitionSizes(ByteReader& reader, Statistics& statistics) {
  bool previous_used = false;
  for (auto buckets = reader.Big<uint32_t>(); buckets > 0 && reader.ok(); --buckets) {
    const auto previous_bound = reader.Big<uint64_t>();
    const auto count = reader.Big<uint64_t>();
    if (previous_used) statistics.max_partition_bytes = previous_bound;
    statistics.partitions += count;
    previous_used = count > 0;
  }
  if (previous_used) statistics.max_partition_bytes = std::numeric_limits<uint64_t>::max();
}

std::optional<std::string> ReadFirstComponent(ByteReader& reader, const Header& header) {
  std::vector<cql::Value> values;
  if (!header.format.has_typed_clustering_bounds) {
    for (auto count = reader.Big<uint32_t>(); count > 0 && reader.ok(); --count) {
      values.emplace_back(reader.ShortPrefixed());
    }
  } else {
    ReadPrefix(reader, header.clustering_sizes, values);
  }
  const cql::Value first = values.empty() ? std::nullopt : values.front();
  if (!first || !header.format.has_true_clustering_bounds) return std::nullopt;
  return std::string(*first);
}

absl::Status ReadStats(std::string_view bytes, Statistics& statistics) {
  const Format& format = statistics.header.format;
  const bool legacy = !format.has_unsigned_times;
  ByteReader reader(bytes);
  ReadPartitionSizes(reader, statistics);
  reader.Skip(uint64_t{reader.Big<uint32_t>()} * 16 + kCommitLogPositionSize);
  statistics.min_timestamp = reader.Big<int64_t>();
  statistics.max_timestamp = reader.Big<int64_t>();
  for (int64_t* expiry : {&statistics.first_expiry, &statistics.last_expiry}) {
    const auto time = reader.Big<uint32_t>();
    if (time != (legacy ? 0x7FFFFFFFU : 0xFFFFFFFFU)) *expiry = time;
  }
  // This one counts tombstones as 0. A flush leaves them out of the header's.
  statistics.least_ttl = std::max(reader.Big<uint32_t>(), statistics.header.base_ttl);
  const auto greatest_ttl = reader.Big<uint32_t>();
  statistics.has_ttl = greatest_ttl != 0;
  statistics.has_withdrawn_keys = greatest_ttl == kWithdrawnTtl;
  statistics.compressed = std::bit_cast<double>(reader.Big<uint64_t>()) >= 0;
  statistics.fingerprint = Checksum(bytes.substr(0, reader.position()), statistics.fingerprint);
  reader.Skip(4);
  for (auto points = reader.Big<uint32_t>(); points > 0 && reader.ok(); --points) {
    const auto bits = reader.Big<uint64_t>();
    const double time = legacy ? std::bit_cast<double>(bits) : static_cast<double>(bits);
    statistics.expiries.push_back(time >= 0 && time < 0x1p40 ? static_cast<int64_t>(time) : 0);
    reader.Skip(legacy ? 8 : 4);  // How many it stands for.
  }
  reader.Skip(12);  // Level and repair time.
  if (format.has_typed_clustering_bounds) {
    for (uint64_t types = reader.VInt(); types > 0 && reader.ok(); --types) reader.VIntPrefixed();
  }
  statistics.first_clustering = ReadFirstComponent(reader, statistics.header);
  statistics.last_clustering = ReadFirstComponent(reader, statistics.header);
  reader.Skip(9);  // Legacy counter shards, and the number of cells.
  statistics.rows = reader.Big<uint64_t>();
  if (format.has_key_range) {
    reader.Skip(kCommitLogPositionSize);
    reader.Skip(uint64_t{reader.Big<uint32_t>()} * 2 * kCommitLogPositionSize);
    if (reader.Byte() != 0) reader.Skip(kUuidSize);  // Pending repair.
    reader.Skip(1);                                  // Transient.
    if (reader.Byte() != 0) reader.Skip(kUuidSize);  // Originating host.
    reader.Skip(1);                                  // Has partition deletions.
    statistics.tokens.start = cql::TokenOf(reader.VIntPrefixed());
    statistics.tokens.start -= statistics.tokens.start == cql::kMinToken ? 0 : 1;
    statistics.tokens.end = cql::TokenOf(reader.VIntPrefixed());
  }
  return reader.ok() ? absl::OkStatus() : Damaged("its statistics are cut short");
}

}  // namespace

absl::StatusOr<Statistics> ParseStatistics(std::string_view bytes, const Format& format) {
  ASSIGN_OR_RETURN(const Parts parts, SplitParts(bytes, format.has_statistics_checksums));
  const std::string_view partitioner = ByteReader(parts[kValidation]).ShortPrefixed();
  if (!partitioner.ends_with(".Murmur3Partitioner")) {
    return absl::UnimplementedError(
        absl::StrCat("the partitioner is ", partitioner, "; saiplan needs Murmur3Partitioner"));
  }
  Statistics statistics;
  statistics.header.format = format;
  statistics.fingerprint = Checksum(parts[kCompaction], Checksum(parts[kHeader]));
  RETURN_IF_ERROR(ReadHeader(parts[kHeader], statistics.header));
  RETURN_IF_ERROR(ReadStats(parts[kStats], statistics));
  return statistics;
}

}  // namespace saiplan::sstable
