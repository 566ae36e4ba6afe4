#include "sstable_index/files.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status.h"

namespace saiplan::sstable {
namespace {

constexpr std::array<std::string_view, 9> kDataStaxSaiVersions = {"ba", "ca", "db", "dc", "eb",
                                                                  "ec", "ed", "fa", "fb"};

// "nb-1-big-" of "nb-1-big-Data.db"; nothing if the name is not a component's.
std::optional<std::string_view> PrefixOf(std::string_view name) {
  if (name.size() < 4 || name[2] != '-' || !absl::ascii_islower(name[0]) ||
      !absl::ascii_islower(name[1]) || !absl::ascii_isdigit(name[3])) {
    return std::nullopt;
  }
  const size_t id_end = name.find('-', 3);
  if (id_end == std::string_view::npos) return std::nullopt;
  const size_t format_end = name.find('-', id_end + 1);
  if (format_end == std::string_view::npos) return std::nullopt;
  return name.substr(0, format_end + 1);
}

// Some tools and file systems do not keep the + of "SAI+aa+".
bool HasLostPlus(std::string_view component) {
  return component.starts_with("SAI aa ") || component.starts_with("SAI_aa_") ||
         absl::StartsWithIgnoreCase(component, "SAI%2Baa%2B") ||
         component.starts_with("SAI%20aa%20");
}

bool IsDataStaxIndex(std::string_view component) {
  if (HasLostPlus(component)) return false;
  if (component.starts_with("SAI_")) return true;
  return component.starts_with("SAI+") && component.size() > 6 && component[6] == '+' &&
         std::ranges::count(kDataStaxSaiVersions, component.substr(4, 2)) > 0;
}

absl::StatusOr<Files> MakeFiles(std::string_view prefix,
                                std::span<const storage::FilePtr> members) {
  for (const storage::FilePtr& file : members) {
    if (IsDataStaxIndex(std::string_view(file->name()).substr(prefix.size()))) {
      return absl::UnimplementedError(absl::StrCat(
          file->location(), " is a DataStax index; saiplan reads Apache Cassandra's SAI format"));
    }
  }
  const absl::StatusOr<Format> format = Format::Of(prefix);
  if (!format.ok()) return About(members.front()->location(), format.status());
  const Files files(prefix, *format, members);
  const std::string_view index = files.is_bti() ? "Partitions.db" : "Index.db";
  const std::string_view row_index = files.is_bti() ? "Rows.db" : index;
  for (const std::string_view needed :
       {std::string_view("Data.db"), index, row_index, std::string_view("Statistics.db")}) {
    if (files.Find(needed) == nullptr) {
      return absl::FailedPreconditionError(
          absl::StrCat(prefix, needed, " is missing beside ", members.front()->location(),
                       ": without that SSTable the table would be partial"));
    }
  }
  return files;
}

}  // namespace

const storage::File* Files::Find(std::string_view component) const {
  const auto component_of = [this](const storage::FilePtr& file) {
    return std::string_view(file->name()).substr(prefix_.size());
  };
  const auto found = std::ranges::lower_bound(files_, component, {}, component_of);
  return found != files_.end() && component_of(*found) == component ? found->get() : nullptr;
}

const storage::File* Files::FindMisnamedIndex() const {
  const auto found = std::ranges::find_if(files_, [this](const storage::FilePtr& file) {
    return HasLostPlus(std::string_view(file->name()).substr(prefix_.size()));
  });
  return found == files_.end() ? nullptr : found->get();
}

absl::StatusOr<std::vector<Files>> GroupFiles(const storage::Folder& folder) {
  std::vector<Files> sstables;
  const std::span<const storage::FilePtr> files = folder.files;
  for (size_t begin = 0, end = 1; begin < files.size(); begin = end++) {
    const std::optional<std::string_view> prefix = PrefixOf(files[begin]->name());
    if (!prefix) {
      if (!files[begin]->name().ends_with("-Data.db") || files[begin]->name()[0] == '.') continue;
      return absl::UnimplementedError(
          absl::StrCat(files[begin]->location(),
                       " is not named as an SSTable of a known format version; if Cassandra 2 "
                       "wrote it, run `nodetool upgradesstables`"));
    }
    while (end < files.size() && files[end]->name().starts_with(*prefix)) ++end;
    ASSIGN_OR_RETURN(const Files sstable, MakeFiles(*prefix, files.subspan(begin, end - begin)));
    sstables.push_back(sstable);
  }
  return sstables;
}

}  // namespace saiplan::sstable
