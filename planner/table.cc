#include "planner/table.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/digest.h"
#include "base/status.h"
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
  size_t memory() const { return schema.columns.size() * 256; }
};

// A column may have been redefined only in ways that keep its bytes and their order.
bool IsCompatible(const cql::Type& stored,
                  const cql::Type& declared) {  // NOLINT(misc-no-recursion)
  using enum cql::Kind;
  const auto is_record = [](cql::Kind kind) { return kind == kTuple || kind == kUdt; };
  const bool records = is_record(stored.kind) && is_record(declared.kind);
  if (stored.kind != declared.kind && !records &&
      (stored.kind != kAscii || declared.kind != kText)) {
    return false;
  }
  if (stored.elements.size() > declared.elements.size() ||
      stored.dimensions != declared.dimensions) {
    return false;
  }
  for (size_t i = 0; i < stored.elements.size(); ++i) {
    if (!IsCompatible(*stored.elements[i], *declared.elements[i])) return false;
  }
  return true;
}

absl::Status Mismatch(const cql::Column& column, const std::string& stored) {
  return absl::FailedPreconditionError(absl::StrCat(
      "the schema does not fit this SSTable: column ", column.name, " is ", column.type->ToString(),
      column.descending ? " DESC" : "", column.role == cql::ColumnRole::kStatic ? " STATIC" : "",
      " there, but is stored as ", stored));
}

// A schema of another table would make the indexes' terms mean something else.
absl::Status CheckSchema(const cql::Schema& schema, const sstable::Header& header) {
  const auto keys = schema.partition_key_size == 1 ? std::span(&header.key_type, 1)
                                                   : std::span(header.key_type->elements);
  if (std::cmp_not_equal(keys.size(), schema.partition_key_size) ||
      std::cmp_not_equal(header.clustering_types.size(), schema.clustering_size)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the schema does not fit this SSTable: its primary key has other columns",
        schema.compact_storage ? ", as in a COMPACT STORAGE table, which saiplan cannot read"
                               : ""));
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!IsCompatible(*keys[i], *schema.columns[i].type)) {
      return Mismatch(schema.columns[i], keys[i]->ToString());
    }
  }
  for (size_t i = 0; i < header.clustering_types.size(); ++i) {
    const cql::Column& column = schema.columns[keys.size() + i];
    const cql::MarshalType& stored = header.clustering_types[i];
    if (!IsCompatible(*stored.type, *column.type) || stored.reversed != column.descending) {
      return Mismatch(column, stored.type->ToString() + (stored.reversed ? " DESC" : ""));
    }
  }
  for (const cql::ColumnRole role : {cql::ColumnRole::kStatic, cql::ColumnRole::kRegular}) {
    const bool is_static = role == cql::ColumnRole::kStatic;
    for (const auto& stored : is_static ? header.static_columns : header.regular_columns) {
      const std::optional<int> index = schema.FindColumn(stored.name);
      if (!index || schema.drop_times.contains(stored.name)) continue;
      const cql::Column& column = schema.columns[*index];
      if (column.role != role || stored.multi_cell != column.type->multi_cell ||
          !IsCompatible(*stored.type, *column.type)) {
        return Mismatch(column, stored.type->ToString() + (is_static ? " STATIC" : ""));
      }
    }
  }
  return absl::OkStatus();
}

// Files name their index but do not define it, and an index can be dropped and made again in
// another way. So the definitions of the files' own day count, where they are known.
void ConfirmIndexes(std::string_view text_then, cql::Schema& schema) {
  const cql::Schema then =
      cql::ParseSchema(text_then, schema.keyspace, schema.table).value_or(cql::Schema());
  for (cql::Index& index : schema.indexes) {
    index.is_confirmed = false;
    const auto earlier = std::ranges::find(then.indexes, index.name, &cql::Index::name);
    if (earlier == then.indexes.end()) continue;
    const cql::Column& column = then.columns[earlier->column];
    const std::optional<int> now = schema.FindColumn(column.name);
    if (now && IsCompatible(*column.type, *schema.columns[*now].type)) {
      index = *earlier;
      index.column = *now;
    } else {
      index.kind = cql::IndexKind::kOther;
    }
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Table>> Table::Open(const Context& context,
                                                         Workspace& workspace,
                                                         storage::Snapshot snapshot) {
  auto table = std::make_shared<Table>();
  table->workspace_ = &workspace;
  table->snapshot_ = std::move(snapshot);
  RETURN_IF_ERROR(table->OpenSSTables(context));
  RETURN_IF_ERROR(table->ReadSchema(context));
  RETURN_IF_ERROR(table->CompleteSchema(context));
  for (const SSTable& sstable : table->sstables_) {
    const absl::Status fits = CheckSchema(table->schema(), sstable.header());
    if (!fits.ok()) return About(sstable.data().location(), fits);
  }
  table->GroupReplicas();
  return table;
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
    if (snapshot_.drop_times) {
      schema.has_drop_times = true;
      for (const auto& [column, time] : *snapshot_.drop_times) schema.drop_times[column] = time;
    }
    if (snapshot_.schema_then) ConfirmIndexes(*snapshot_.schema_then, schema);
    return ParsedSchema{std::move(schema)};
  };
  ASSIGN_OR_RETURN(const auto parsed,
                   workspace_->memory().Get<ParsedSchema>(context, schema_digest_, parse));
  schema_ = {parsed, &parsed->schema};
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
  if (!snapshot_.stored_types.empty()) {
    snapshot_.notes.emplace_back(
        "the schema omits user-defined types, so they have the fields that the SSTables store; "
        "give "
        "the keyspace's schema for any that were added or renamed since");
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
