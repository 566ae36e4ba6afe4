#include "sai_reader/components.h"

#include <array>
#include <utility>

#include "base/status.h"

namespace saiplan::sai {
namespace {

constexpr std::string_view kMarker = "SAI+aa+GroupComplete.db";
constexpr std::string_view kMeta = "SAI+aa+GroupMeta.db";
constexpr std::string_view kPartitionSizes = "SAI+aa+PartitionToSize.db";
// In the order of Shared.
constexpr std::array<std::array<std::string_view, 2>, 4> kParts = {{
    {"SAI+aa+RowToToken.db"},
    {"SAI+aa+RowToPartition.db"},
    {"SAI+aa+PartitionKeyBlocks.db", "SAI+aa+PartitionKeyBlockOffsets.db"},
    {"SAI+aa+ClusteringKeyBlocks.db", "SAI+aa+ClusteringKeyBlockOffsets.db"},
}};

absl::Status Missing(const sstable::Files& files, std::string_view component) {
  const storage::File* misnamed = files.FindMisnamedIndex();
  return absl::NotFoundError(absl::StrCat(
      files.prefix(), component, " is missing",
      misnamed == nullptr
          ? ""
          : absl::StrCat(": a copy has changed the + in the names of SAI files, as in '",
                         misnamed->name(), "'")));
}

// GroupMeta names each entry as its file's component.
std::string_view EntryFor(const Entries& entries, std::string_view file_name) {
  const auto found = entries.find(file_name.substr(file_name.find("SAI+")));
  return found == entries.end() ? std::string_view() : found->second;
}

}  // namespace

absl::Status CheckSharedFiles(const sstable::Files& files, bool has_clustering) {
  for (const std::string_view name :
       {kMarker, kMeta, kParts[0][0], kParts[1][0], kParts[2][0], kParts[2][1]}) {
    if (files.Find(name) == nullptr) return Missing(files, name);
  }
  for (const std::string_view name : {kParts[3][0], kParts[3][1], kPartitionSizes}) {
    if (has_clustering && files.Find(name) == nullptr) return Missing(files, name);
  }
  return absl::OkStatus();
}

FileGroup FilesOf(const sstable::Files& files, SharedPart part) {
  FileGroup group = {files.Find(kMeta)};
  for (const std::string_view name : kParts.at(static_cast<size_t>(part))) {
    if (!name.empty()) group.push_back(files.Find(name));
  }
  return group;
}

absl::StatusOr<FileGroup> FilesOf(const sstable::Files& files, std::string_view index,
                                  Structure structure) {
  FileGroup group;
  std::string missing;
  const std::array parts = {"ColumnComplete", "Meta", "PostingLists",
                            structure == Structure::kTree ? "BalancedTree" : "TermsData",
                            "CompressedVectors"};
  for (const char* part : std::span(parts).first(structure == Structure::kGraph ? 5 : 4)) {
    std::string name = absl::StrCat("SAI+aa+", index, "+", part, ".db");
    if (const storage::File* file = files.Find(name)) {
      group.push_back(file);
    } else if (missing.empty()) {
      missing = std::move(name);
    }
  }
  const bool only_marker = group.size() == 1 && group[0]->name().ends_with("+ColumnComplete.db");
  if (missing.empty() || only_marker) return group;
  return Missing(files, missing);
}

absl::StatusOr<PackedArray> OpenArray(std::vector<Component> files, SharedPart part) {
  ASSIGN_OR_RETURN(const Entries entries, ReadEntries(files[0]));
  const std::string_view meta = EntryFor(entries, files.back().name);
  return PackedArray::Open(
      std::move(files.back()), meta,
      part == SharedPart::kTokens ? PackedArray::Model::kConstant : PackedArray::Model::kLine);
}

absl::StatusOr<KeyStore> OpenKeys(std::vector<Component> files) {
  ASSIGN_OR_RETURN(const Entries entries, ReadEntries(files[0]));
  ASSIGN_OR_RETURN(PackedArray offsets, OpenArray(files, SharedPart::kPartitionKeys));
  const std::string_view meta = EntryFor(entries, files[1].name);
  return KeyStore::Open(std::move(files[1]), meta, std::move(offsets));
}

}  // namespace saiplan::sai
