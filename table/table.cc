#include "table/table.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/digest.h"
#include "base/status.h"
#include "table/backups.h"
#include "table/old_headers.h"
#include "table/schema_fit.h"
#include "table/stored_types.h"

namespace saiplan {
namespace {

// Fewer SSTables than this open faster than a thread wakes, if they have been seen before.
constexpr size_t kLeastParallelOpen = 32;

struct ParsedSchema {
  cql::Schema schema;
  bool lists_every_drop = false;  // Up to the day of the schema itself.
  size_t memory() const { return schema.columns.size() * 256; }
};

std::string DigestOfSchema(const storage::Snapshot& snapshot) {
  Digest digest;
  digest.Add("schema").Add(snapshot.schema).Add(snapshot.keyspace).Add(snapshot.table);
  digest.Add(snapshot.stored_types);
  if (snapshot.drop_times) {
    digest.Add(snapshot.drop_times->size());
    for (const auto& [column, time] : *snapshot.drop_times) digest.Add(column).Add(time);
  }
  if (snapshot.schema_then) digest.Add("then").Add(*snapshot.schema_then);
  return digest.Hex();
}

// Nothing for remote files, whose identities would cost requests.
std::optional<std::string> KeyOfLocal(const storage::Snapshot& snapshot) {
  Digest digest;
  digest.Add("table").Add(DigestOfSchema(snapshot));
  digest.Add(absl::ToUnixMicros(snapshot.created_at.value_or(absl::InfinitePast())));
  for (const storage::Node& node : snapshot.nodes) {
    digest.Add(node.name).Add(absl::ToUnixMicros(node.created_at().value_or(absl::InfinitePast())));
    digest.Add(node.manifest ? absl::StrJoin(node.manifest->data_files, "/") : "/");
    uint64_t files = 0;
    for (const storage::Folder& folder : node.folders) {
      for (const storage::FilePtr& file : folder.files) {
        if (file->fingerprint() == 0) return std::nullopt;
        files = std::rotl(files, 1) + file->fingerprint();
      }
    }
    digest.Add(files);
  }
  for (const auto& [range, nodes] : snapshot.ranges) {
    digest.Add(range.start).Add(range.end).Add(nodes.size());
    for (const int node : nodes) digest.Add(node);
  }
  for (const Warning& warning : snapshot.warnings) digest.Add(warning.message);
  return digest.Add(snapshot.keeps_old_backups ? 1 : 0).Add(snapshot.is_schema_given ? 1 : 0).Hex();
}

}  // namespace

StatusOrShared<Table> Table::Open(const View& view, storage::Snapshot snapshot) {
  return Interruptibly(&view.context(), [&]() -> StatusOrShared<Table> {
    const auto read = [&](const View& maker) { return Read(maker, std::move(snapshot)); };
    if (const std::optional<std::string> key = KeyOfLocal(snapshot))
      return view.Get<Table>(*key, read);
    ASSIGN_OR_RETURN(Table table, read(view));
    return std::make_shared<const Table>(std::move(table));
  });
}

absl::StatusOr<Table> Table::Read(const View& view, storage::Snapshot snapshot) {
  Table table;
  table.snapshot_ = std::move(snapshot);
  RETURN_IF_ERROR(table.OpenSSTables(view));
  ASSIGN_OR_RETURN(table.newest_backup_write_, SortOutBackups(table.snapshot_, table.sstables_));
  RETURN_IF_ERROR(table.ReadSchema(view));
  RETURN_IF_ERROR(table.SettleOldHeaders(view));
  if (!table.schema_->undefined_types.empty() || !table.schema_->undefined_base.empty()) {
    table.snapshot_.stored_types = DefineStoredTypes(*table.schema_, table.sstables_);
    RETURN_IF_ERROR(table.ReadSchema(view));
  }
  RETURN_IF_ERROR(table.CheckSchema());
  if (std::optional<cql::Schema> adapted = AdaptToFiles(*table.schema_, table.sstables_)) {
    table.schema_ = std::make_shared<const cql::Schema>(*std::move(adapted));
  }
  table.GroupReplicas();
  return table;
}

size_t Table::memory() const {
  size_t bytes = sstables_.size() * (size_t{16} << 10) + snapshot_.schema.size() +
                 snapshot_.stored_types.size() + snapshot_.schema_then.value_or("").size();
  for (const storage::ReplicaRange& range : snapshot_.ranges) {
    bytes += 2 * sizeof(range) + range.nodes.size() * sizeof(int);
  }
  return bytes;
}

absl::Status Table::CheckSchema() {
  if (!schema_->undefined_types.empty()) {
    return Invalid("the schema needs the CREATE TYPE of ", schema_->undefined_types.front());
  }
  RETURN_IF_ERROR(CheckSchemaFits(*schema_, lists_every_drop_, snapshot_, sstables_));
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

absl::Status Table::ReadSchema(const View& view) {
  schema_digest_ = DigestOfSchema(snapshot_);
  const auto parse = [&](const View&) -> absl::StatusOr<ParsedSchema> {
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
  ASSIGN_OR_RETURN(const auto parsed, view.Get<ParsedSchema>(key, parse));
  schema_ = {parsed, &parsed->schema};
  lists_every_drop_ = parsed->lists_every_drop;
  return absl::OkStatus();
}

absl::Status Table::OpenSSTables(const View& view) {
  uint64_t bytes = 0;
  sai::FileGroup remote;
  for (size_t node = 0; node < snapshot_.nodes.size(); ++node) {
    for (const storage::Folder& folder : snapshot_.nodes[node].folders) {
      ASSIGN_OR_RETURN(const std::vector<sstable::Files> grouped, sstable::GroupFiles(folder));
      for (const sstable::Files& files : grouped) {
        const SSTable& sstable = sstables_.emplace_back(files, node);
        bytes += files.data().size();
        if (files.data().is_local()) continue;
        for (const storage::File* file : sstable.MetadataFiles()) remote.push_back(file);
      }
    }
  }
  if (sstables_.size() > kMaxSSTables) {
    return absl::OutOfRangeError(absl::StrCat("a table has at most ", kMaxSSTables, " SSTables"));
  }
  is_local_ = remote.empty();
  is_small_ = is_local_ && bytes <= view.thresholds().small_table_bytes;
  view.Prefetch(remote, view.thresholds().largest_unpaged_bytes);
  return view.pool(is_local_).ForEachIf(!is_local_ || sstables_.size() >= kLeastParallelOpen,
                                        sstables_.size(),
                                        [&](size_t index) { return sstables_[index].Open(view); });
}

absl::Status Table::SettleOldHeaders(const View& view) {
  const auto is_old = [](const SSTable& sstable) {
    return !sstable.files().format().is_after_cassandra_3;
  };
  if (std::ranges::none_of(sstables_, is_old)) return absl::OkStatus();
  // A later release may not have rewritten any file yet. Its schemas have this option.
  const std::string own =
      snapshot_.is_schema_given ? snapshot_.schema_then.value_or("") : snapshot_.schema;
  is_of_cassandra_3_ = std::ranges::all_of(sstables_, is_old) &&
                       own.find("additional_write_policy") == std::string::npos;

  const uint64_t sample = view.thresholds().one_read_bytes;
  return view.pool(is_local_).ForEach(sstables_.size(), [&](size_t index) {
    const storage::File& data = sstables_[index].data();
    const uint64_t checked_bytes = is_small_ || data.size() <= sample ? UINT64_MAX
                                   : data.is_local()                  ? sample
                                                                      : 0;
    return SettleOldHeader(view, *schema_, checked_bytes, sstables_[index]);
  });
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

}  // namespace saiplan
