#include "server/responses.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "base/status.h"
#include "server/requests.h"
#include "server/text.h"

namespace saiplan::server {
namespace {

// Upper bounds of the encoded sizes.
constexpr size_t kPartOverhead = 256;
constexpr size_t kFieldOverhead = 32;
constexpr size_t kSlicesOverhead = 48;
constexpr size_t kBlockBytes = 36;
constexpr size_t kPairBytes = 16;

// A range is two 64-bit integers, just as in a packed field.
template <typename Range, typename Integer>
void AppendPairs(std::span<const Range> ranges, google::protobuf::RepeatedField<Integer>& field) {
  static_assert(sizeof(Range) == kPairBytes && sizeof(Integer) == 8);
  const int count = static_cast<int>(2 * ranges.size());
  field.Reserve(field.size() + count);
  std::memcpy(field.AddNAlreadyReserved(count), ranges.data(), ranges.size_bytes());
}

}  // namespace

void AddWarnings(std::span<const Warning> warnings, size_t max_bytes, Warnings& out) {
  for (size_t bytes = 0; !warnings.empty(); warnings = warnings.subspan(1)) {
    v1::Warning& added = *out.Add();
    added.set_kind(warnings.front().kind);
    added.set_message(Clip(warnings.front().message));
    if ((bytes += added.ByteSizeLong()) <= max_bytes) continue;
    added.set_kind("omitted");
    return added.set_message(absl::StrCat(warnings.size(), " more warnings were left out"));
  }
}

void AddNotes(const Warnings& warnings, const Table& table,
              google::protobuf::RepeatedPtrField<std::string>& notes) {
  for (const v1::Warning& warning : warnings) *notes.Add() = warning.message();
  if (table.snapshot().stored_types.empty()) return;
  *notes.Add() =
      "the schema omits user-defined types or a view's base table, so their fields and columns are "
      "those that the SSTables store; give the keyspace's schema for any that were added or "
      "renamed "
      "since";
}

void AddSizes(const planner::Split& split, v1::Sizes& sizes) {
  sizes.set_partitions(sizes.partitions() + split.partitions);
  sizes.set_estimated_rows(sizes.estimated_rows() + split.estimated_rows);
  sizes.set_token_ranges(sizes.token_ranges() + split.token_ranges.size());
  sizes.set_data_bytes(sizes.data_bytes() + split.data_bytes);
  sizes.set_file_bytes(sizes.file_bytes() + split.file_bytes);
  sizes.set_requests(sizes.requests() + split.requests);
  sizes.set_sliced_bytes(sizes.sliced_bytes() + split.needed_bytes);
}

void SplitSender::StartPart() {
  part().Clear();
  part().set_index(index_);
  entry_ = nullptr;
  room_ = max_bytes_ - kPartOverhead;
}

absl::StatusOr<size_t> SplitSender::Reserve(size_t count, size_t item_bytes, size_t overhead) {
  if (room_ < overhead + item_bytes) {
    part().set_continued(true);
    RETURN_IF_ERROR(sink_(message_));
    StartPart();
    if (room_ < overhead + item_bytes) return absl::InternalError("a name outgrows a message");
  }
  count = std::min(count, (room_ - overhead) / item_bytes);
  room_ -= overhead + count * item_bytes;
  return count;
}

v1::SSTableRanges& SplitSender::Entry(const Names& names) {
  if (entry_ == nullptr) {
    entry_ = part().add_sstables();
    entry_->set_data_file(names.data_file);
    entry_->set_location(names.location);
  }
  return *entry_;
}

absl::Status SplitSender::AddSSTable(const planner::SSTableRanges& ranges) {
  const auto [found, is_new] = names_.try_emplace(ranges.sstable);
  Names& names = found->second;
  if (is_new) {
    const storage::File& data = table_.sstable(ranges.sstable).data();
    names = {Clip(data.name()), Clip(data.location(), 8192)};
  }
  const size_t overhead = kFieldOverhead + names.data_file.size() + names.location.size();
  entry_ = nullptr;
  for (const bool stored : {false, true}) {
    for (std::span rest(stored ? ranges.file_ranges : ranges.byte_ranges); !rest.empty();) {
      ASSIGN_OR_RETURN(const size_t count, Reserve(rest.size(), kPairBytes, overhead));
      v1::SSTableRanges& entry = Entry(names);
      AppendPairs(rest.first(count),
                  stored ? *entry.mutable_file_ranges() : *entry.mutable_byte_ranges());
      rest = rest.subspan(count);
    }
  }
  for (const planner::PartitionBlocks& partition : ranges.partial) {
    std::span rest(partition.blocks);
    do {
      ASSIGN_OR_RETURN(const size_t count,
                       Reserve(rest.size(), kBlockBytes, overhead + kSlicesOverhead));
      v1::PartitionSlices& slices = *Entry(names).add_slices();
      slices.set_start(partition.partition.start);
      slices.set_end(partition.partition.end);
      slices.set_header_end(partition.header_end);
      for (const planner::RowBlock& block : rest.first(count)) {
        v1::RowBlock& out = *slices.add_blocks();
        out.set_start(block.bytes.start);
        out.set_end(block.bytes.end);
        if (block.open_deletion) out.set_open_deletion(*block.open_deletion);
      }
      rest = rest.subspan(count);
    } while (!rest.empty());
  }
  return absl::OkStatus();
}

absl::Status SplitSender::Send(const planner::Split& split, std::string_view handle,
                               bool with_ranges) {
  StartPart();
  part().mutable_slice()->set_start(split.slice.start);
  part().mutable_slice()->set_end(split.slice.end);
  AddSizes(split, *part().mutable_sizes());
  for (const std::string& replica : split.replicas) {
    if (replica.empty()) continue;
    RETURN_IF_ERROR(Reserve(1, 3 * replica.size(), kFieldOverhead).status());
    part().add_replicas(Clip(replica));
  }
  while (!handle.empty()) {
    ASSIGN_OR_RETURN(const size_t count, Reserve(handle.size(), 1, kFieldOverhead));
    part().mutable_handle()->append(handle.substr(0, count));
    handle.remove_prefix(count);
  }
  if (with_ranges) {
    for (std::span rest(split.token_ranges); !rest.empty();) {
      ASSIGN_OR_RETURN(const size_t count, Reserve(rest.size(), kPairBytes, kFieldOverhead));
      AppendPairs(rest.first(count), *part().mutable_token_ranges());
      rest = rest.subspan(count);
    }
    for (const planner::SSTableRanges& ranges : split.sstables) RETURN_IF_ERROR(AddSSTable(ranges));
  }
  ++index_;
  return sink_(message_);
}

void AddReport(const planner::PlanReport& report, const Table& table, size_t max_bytes,
               v1::PlanTotals& totals) {
  totals.set_table_partitions(report.table_partitions);
  totals.set_table_data_bytes(report.table_data_bytes);
  totals.set_table_file_bytes(report.table_file_bytes);
  totals.set_table_sstables(table.sstable_count());
  size_t bytes = 0;
  for (const planner::LeafReport& leaf : report.leaves) {
    if (bytes > max_bytes / 2) break;
    v1::Leaf& out = *totals.add_leaves();
    out.set_text(Clip(leaf.text));
    out.set_method(leaf.method);
    out.set_index(Clip(leaf.index));
    out.set_hits(leaf.hits);
    bytes += out.ByteSizeLong() + kFieldOverhead;
  }
  for (const planner::Fallback& fallback : report.fallbacks) {
    if (bytes > max_bytes) break;
    v1::Fallback& out = *totals.add_fallbacks();
    out.set_leaf(Clip(fallback.leaf));
    if (fallback.sstable) {
      out.set_sstable(Clip(table.sstable(*fallback.sstable).data().location(), 8192));
    }
    out.set_kind(fallback.kind);
    out.set_reason(Clip(fallback.reason));
    bytes += out.ByteSizeLong() + kFieldOverhead;
  }
  totals.set_omitted(report.leaves.size() + report.fallbacks.size() - totals.leaves_size() -
                     totals.fallbacks_size());
}

absl::StatusOr<v1::DescribeTableResponse> Describe(const View& view, const Table& table) {
  constexpr std::string_view kRoles[] = {"partition_key", "clustering", "static", "regular"};
  constexpr std::string_view kTargets[] = {"value", "keys", "values", "entries"};
  constexpr std::string_view kKinds[] = {"sai", "vector", "other"};
  const cql::Schema& schema = table.schema();
  v1::DescribeTableResponse response;
  response.set_keyspace(Clip(schema.keyspace));
  response.set_table(Clip(schema.table));
  for (const cql::Column& column : schema.columns) {
    auto& out = *response.add_columns();
    out.set_name(Clip(column.name));
    out.set_type(Clip(column.type->ToString(), 1 << 16));
    const bool only_seems_static =
        schema.is_static_compact && column.role == cql::ColumnRole::kStatic;
    out.set_role(only_seems_static ? "regular" : kRoles[static_cast<int>(column.role)]);
    out.set_descending(column.descending);
  }
  for (const cql::Index& index : schema.indexes) {
    auto& out = *response.add_indexes();
    out.set_name(Clip(index.name));
    out.set_column(Clip(schema.columns[index.column].name));
    out.set_target(kTargets[static_cast<int>(index.target)]);
    out.set_kind(kKinds[static_cast<int>(index.kind)]);
    for (const auto& [key, value] : index.options)
      (*out.mutable_options())[Clip(key)] = Clip(value);
  }
  const storage::Snapshot& snapshot = table.snapshot();
  std::vector<v1::DescribeTableResponse::SSTable*> entries(table.sstable_count());
  for (auto& entry : entries) entry = response.add_sstables();
  const auto describe = [&](size_t number) {
    const SSTable& sstable = table.sstable(number);
    const cql::TokenRange tokens = sstable.StatedTokens(view);
    auto& out = *entries[number];
    out.set_data_file(Clip(sstable.data().name()));
    out.set_location(Clip(sstable.data().location(), 8192));
    out.set_node(Clip(snapshot.nodes[sstable.node()].name));
    out.set_format(sstable.files().format().name);
    out.set_compression(NameOf(sstable.chunks().codec()));
    out.set_data_bytes(sstable.chunks().data_size());
    out.set_file_bytes(sstable.data().size());
    out.set_partitions(sstable.statistics().partitions);
    out.set_rows(sstable.statistics().rows);
    out.set_first_token(tokens.start + 1);
    out.set_last_token(tokens.end);
    for (const cql::Index& index : schema.indexes) {
      if (index.kind == cql::IndexKind::kOther) continue;
      if (sstable.IndexFiles(index, 0).ok() || sstable.IndexFiles(index, 1).ok()) {
        out.add_indexes(Clip(index.name));
      }
    }
    return view.Check();
  };
  RETURN_IF_ERROR(
      view.pool(table.is_local()).ForEachIf(!table.is_local(), table.sstable_count(), describe));
  if (snapshot.created_at) SetTime(*snapshot.created_at, *response.mutable_snapshot_time());
  return response;
}

}  // namespace saiplan::server
