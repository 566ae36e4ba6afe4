#include "planner/table.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/digest.h"
#include "base/status.h"
#include "planner/backups.h"
#include "planner/schema_fit.h"
#include "planner/shard.h"
#include "planner/stored_types.h"
#include "planner/workspace.h"

namespace saiplan::planner {
namespace {

constexpr uint64_t kSmallTableBytes = uint64_t{32} << 20;
// Fewer SSTables than this open faster than a thread wakes, if they have been seen before.
constexpr size_t kLeastParallelOpen = 32;

struct ParsedSchema {
  cql::Schema schema;
  bool lists_every_drop = false;  // Up to the day of the schema itself.
  size_t memory() const { return schema.columns.size() * 256; }
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Table>> Table::Open(const Context& context,
                                                         Workspace& workspace,
                                                         storage::Snapshot snapshot) {
  auto table = std::make_shared<Table>();
  table->workspace_ = &workspace;
  table->snapshot_ = std::move(snapshot);
  RETURN_IF_ERROR(table->OpenSSTables(context));
  RETURN_IF_ERROR(table->AdmitBackups());
  RETURN_IF_ERROR(table->ReadSchema(context));
  RETURN_IF_ERROR(table->CompleteSchema(context));
  RETURN_IF_ERROR(table->CheckSchema());
  table->GroupReplicas();
  return table;
}

absl::Status Table::AdmitBackups() {
  ASSIGN_OR_RETURN(const Backups backups, SortOutBackups(snapshot_, sstables_));
  newest_backup_write_ = backups.newest_write;
  if (!backups.skipped.empty()) {
    snapshot_.warnings.push_back(
        {"old_backups", absl::StrCat("these incremental backups are from before the snapshot, and "
                                     "are skipped because they could bring truncated rows back: ",
                                     FirstFew(backups.skipped))});
  }
  return absl::OkStatus();
}

absl::Status Table::CheckSchema() {
  ASSIGN_OR_RETURN(const std::vector<Warning> warnings,
                   CheckSchemaFits(*schema_, lists_every_drop_, snapshot_, sstables_));
  snapshot_.warnings.insert(snapshot_.warnings.end(), warnings.begin(), warnings.end());
  if (newest_backup_write_ && schema_->has_drop_times &&
      !(snapshot_.is_schema_given && lists_every_drop_)) {
    snapshot_.warnings.push_back(
        {"no_drop_times",
         "incremental backups are read, but nothing records the columns that were dropped after "
         "the snapshot, so their old values may show. Give --schema a file with what `DESCRIBE "
         "KEYSPACE ... WITH INTERNALS` prints now"});
  }
  return absl::OkStatus();
}

absl::Status Table::ReadSchema(const Context& context) {
  Digest digest;
  digest.Add("schema").Add(snapshot_.schema).Add(snapshot_.keyspace).Add(snapshot_.table);
  digest.Add(snapshot_.stored_types);
  if (snapshot_.drop_times) {
    digest.Add(snapshot_.drop_times->size());
    for (const auto& [column, time] : *snapshot_.drop_times) digest.Add(column).Add(time);
  }
  if (snapshot_.schema_then) digest.Add("then").Add(*snapshot_.schema_then);
  schema_digest_ = digest.Hex();
  const auto parse = [&]() -> absl::StatusOr<ParsedSchema> {
    const std::string& types = snapshot_.stored_types;
    const std::string text = absl::StrCat(snapshot_.schema, types.empty() ? "" : "\n;\n", types);
    ASSIGN_OR_RETURN(cql::Schema schema,
                     cql::ParseSchema(text, snapshot_.keyspace, snapshot_.table));
    const bool lists_every_drop =
        schema.has_drop_times || (snapshot_.drop_times && !snapshot_.is_schema_given);
    if (snapshot_.drop_times) {
      schema.has_drop_times = true;
      for (const auto& [column, time] : *snapshot_.drop_times) {
        int64_t& latest = schema.drop_times.try_emplace(column, time).first->second;
        latest = std::max(latest, time);
      }
    }
    ForgetUndoneDrops(snapshot_, schema);
    // No schema is of the day of each incremental backup.
    if (newest_backup_write_) {
      ConfirmIndexes("", schema);
    } else if (snapshot_.schema_then) {
      ConfirmIndexes(*snapshot_.schema_then, schema);
    }
    return ParsedSchema{std::move(schema), lists_every_drop};
  };
  const std::string key =
      absl::StrCat(schema_digest_, newest_backup_write_.has_value(), snapshot_.is_schema_given);
  ASSIGN_OR_RETURN(const auto parsed, workspace_->memory().Get<ParsedSchema>(context, key, parse));
  schema_ = {parsed, &parsed->schema};
  lists_every_drop_ = parsed->lists_every_drop;
  return absl::OkStatus();
}

absl::Status Table::CompleteSchema(const Context& context) {
  if (!schema_->undefined_types.empty()) {
    snapshot_.stored_types = DefineStoredTypes(*schema_, sstables_);
    RETURN_IF_ERROR(ReadSchema(context));
  }
  if (!schema_->undefined_types.empty()) {
    return Invalid("the schema needs the CREATE TYPE of ", schema_->undefined_types.front());
  }
  return absl::OkStatus();
}

absl::Status Table::OpenSSTables(const Context& context) {
  uint64_t bytes = 0;
  sai::FileGroup remote;
  for (size_t node = 0; node < snapshot_.nodes.size(); ++node) {
    for (const storage::Folder& folder : snapshot_.nodes[node].folders) {
      ASSIGN_OR_RETURN(const std::vector<sstable::Files> grouped, sstable::GroupFiles(folder));
      for (const sstable::Files& files : grouped) {
        const SSTable& sstable = sstables_.emplace_back(*workspace_, files, node);
        bytes += files.data().size();
        if (files.data().is_local()) continue;
        for (const storage::File* file : sstable.MetadataFiles()) remote.push_back(file);
      }
    }
  }
  if (sstables_.size() > Shard::kMaxMembers) {
    return absl::OutOfRangeError(
        absl::StrCat("a table has at most ", Shard::kMaxMembers, " SSTables"));
  }
  is_local_ = remote.empty();
  is_small_ = is_local_ && bytes <= kSmallTableBytes;
  workspace_->Prefetch(context, remote);
  return loading_pool().ForEachIf(!is_local_ || sstables_.size() >= kLeastParallelOpen,
                                  sstables_.size(),
                                  [&](size_t index) { return sstables_[index].Open(context); });
}

void Table::GroupReplicas() {
  std::map<std::vector<int>, size_t> known;
  for (const storage::ReplicaRange& range : snapshot_.ranges) {
    const auto [found, is_new] = known.try_emplace(range.nodes, replica_sets_.size());
    set_of_range_.push_back(found->second);
    if (!is_new) continue;
    ReplicaSet& set = replica_sets_.emplace_back();
    for (const int node : range.nodes) {
      if (!snapshot_.nodes[node].name.empty()) set.names.push_back(snapshot_.nodes[node].name);
    }
    std::vector<uint64_t> contents;
    for (size_t index = 0; index < sstables_.size(); ++index) {
      const SSTable& sstable = sstables_[index];
      if (!std::ranges::binary_search(range.nodes, sstable.node())) continue;
      set.sstables.push_back(index);
      set.partitions += sstable.statistics().partitions;
      contents.push_back(Checksum(sstable.data().name(),
                                  sstable.statistics().fingerprint + sstable.data().size()));
    }
    std::ranges::sort(contents);
    Digest digest;
    digest.Add(schema_digest_);
    for (const uint64_t content : contents) digest.Add(content);
    set.digest = digest.Hex();
  }
}

ThreadPool& Table::loading_pool() const {
  return is_local_ ? workspace_->pool() : workspace_->remote_pool();
}

SSTableSummary Table::Summarize(size_t sstable) const {
  const SSTable& source = sstables_[sstable];
  SSTableSummary summary = {
      .data_file = source.data().name(),
      .location = source.data().location(),
      .node = snapshot_.nodes[source.node()].name,
      .format = std::string(NameOf(source.files().format())),
      .compression = std::string(NameOf(source.chunks().codec())),
      .data_bytes = source.chunks().data_size(),
      .file_bytes = source.data().size(),
      .partitions = source.statistics().partitions,
      .rows = source.statistics().rows,
      .first_token = source.stated_tokens().start + 1,
      .last_token = source.stated_tokens().end,
  };
  for (const cql::Index& index : schema_->indexes) {
    if (index.kind == cql::IndexKind::kOther) continue;
    if (source.IndexFiles(index, 0).ok() || source.IndexFiles(index, 1).ok()) {
      summary.indexes.push_back(index.name);
    }
  }
  return summary;
}

}  // namespace saiplan::planner
