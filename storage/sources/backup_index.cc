#include "storage/sources/backup_index.h"

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "storage/listing/catalog.h"

namespace saiplan::storage {
namespace {

constexpr char kIndex[] = "/index/backup_index";

Records ReadIndex(const Listing& index) {
  Records records;
  for (const FilePtr& file : index.files) {
    std::string_view rest;
    const auto is = [&](std::string_view prefix, std::string_view suffix) {
      rest = file->name();
      return absl::ConsumePrefix(&rest, prefix) && absl::ConsumeSuffix(&rest, suffix) &&
             IsPlainName(rest);
    };
    double seconds = 0;
    if (is("tokenmap_", ".json")) {
      records[std::string(rest)].token_map = file;
    } else if (is("schema_", ".cql")) {
      records[std::string(rest)].schema = file;
    } else if (is("manifest_", ".json")) {
      records[std::string(rest)].manifest = file;
    } else if (is("started_", ".timestamp") &&
               absl::SimpleAtod(rest.substr(rest.rfind('_') + 1), &seconds)) {
      records[std::string(rest.substr(0, rest.rfind('_')))].started =
          absl::UnixEpoch() + absl::Seconds(seconds);
    } else if (is("finished_", ".timestamp") &&
               absl::SimpleAtod(rest.substr(rest.rfind('_') + 1), &seconds)) {
      // The stamp is rounded down, and must not lie before the snapshot.
      records[std::string(rest.substr(0, rest.rfind('_')))].finished =
          absl::UnixEpoch() + absl::Seconds(seconds + 1);
    }
  }
  return records;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ListBackupNames(const Context& context,
                                                         const StoredSource& source) {
  absl::StatusOr<Listing> all = source.store->List(context, source.location.path + kIndex);
  if (all.ok()) return std::move(all->folders);
  if (!absl::IsNotFound(all.status())) return all.status();
  return absl::NotFoundError(absl::StrCat(UrlOf(source, source.location.path),
                                          " holds no index of Medusa backups. Give the bucket and "
                                          "Medusa's prefix, or run `medusa build-index`"));
}

absl::StatusOr<Records> ReadRecords(const Context& context, const StoredSource& source,
                                    const std::string& backup) {
  const auto index =
      source.store->List(context, absl::StrCat(source.location.path, kIndex, "/", backup));
  if (index.ok()) return ReadIndex(*index);
  if (!absl::IsNotFound(index.status())) return index.status();
  const std::string lack =
      absl::StrCat(UrlOf(source, source.location.path), " has no backup '", backup, "'");
  if (!source.may_list_all) return absl::NotFoundError(lack);
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListBackupNames(context, source));
  return absl::NotFoundError(absl::StrCat(lack, "; it has ", NameList(names)));
}

absl::StatusOr<std::vector<RingNode>> ReadNodes(const Context& context, const Records& records,
                                                Metadata& metadata) {
  std::map<std::string, RingNode> nodes;
  for (const auto& [name, record] : records) {
    if (nodes.contains(name) || !record.token_map) continue;
    ASSIGN_OR_RETURN(const auto map, metadata.ReadTokenMap(context, *record.token_map));
    // A lone node's own name may be spelled otherwise there.
    for (RingNode node : map->nodes) {
      if (map->nodes.size() == 1) node.name = name;
      nodes.emplace(node.name, node);
    }
  }
  std::vector<RingNode> sorted;
  for (auto& [name, node] : nodes) sorted.push_back(std::move(node));
  return sorted;
}

}  // namespace saiplan::storage
