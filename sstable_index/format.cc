#include "sstable_index/format.h"

#include <algorithm>
#include <array>
#include <span>

#include "absl/strings/str_cat.h"

namespace saiplan::sstable {
namespace {

constexpr auto kBigVersions =
    std::to_array<std::string_view>({"ma", "mb", "mc", "md", "me", "na", "nb", "oa", "pa"});
constexpr auto kBtiVersions = std::to_array<std::string_view>({"da", "ea"});

absl::Status Refuse(std::string_view version, bool is_big, bool is_bti) {
  if (is_big && version < kBigVersions.front()) {
    return absl::UnimplementedError(
        absl::StrCat("SSTable format version '", version,
                     "' is too old: run `nodetool upgradesstables` and take a new snapshot"));
  }
  return absl::UnimplementedError(
      absl::StrCat(is_bti && version < kBtiVersions.front()
                       ? absl::StrCat("SSTable format version '", version, "' is DataStax's")
                       : absl::StrCat("unknown SSTable format version '", version, "'"),
                   "; saiplan reads ma to me, na, nb, oa and pa (big), and da and ea (bti)"));
}

}  // namespace

absl::StatusOr<Format> Format::Of(std::string_view prefix) {
  const std::string_view version = prefix.substr(0, 2);
  const bool is_big = prefix.ends_with("-big-");
  const bool is_bti = prefix.ends_with("-bti-");
  const auto known = is_bti ? std::span<const std::string_view>(kBtiVersions) : kBigVersions;
  const auto name = std::ranges::find(known, version);
  if (name == known.end() || (!is_big && !is_bti)) return Refuse(version, is_big, is_bti);

  const auto from = [&](std::string_view first) { return is_bti || version >= first; };
  return Format{.name = *name,
                .is_bti = is_bti,
                .has_true_clustering_bounds = from("md"),
                .has_statistics_checksums = from("na"),
                .has_raw_chunks = from("na"),
                .marks_frozen_user_types = from("na"),
                .is_after_cassandra_3 = from("na"),
                .has_unsigned_times = from("oa"),
                .has_typed_clustering_bounds = from("oa"),
                .has_key_range = from("oa")};
}

}  // namespace saiplan::sstable
