#include "planner/verify.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "planner/index/sstable_index.h"
#include "planner/layout/data_check.h"
#include "planner/layout/offset_table_source.h"

namespace saiplan::planner {
namespace {

// Reads every row, so that each chunk's checksum is seen, and each row index is held against them.
absl::Status VerifyData(const View& view, const SSTable& sstable) {
  ASSIGN_OR_RETURN(const auto offsets, FullOffsetTable(view, sstable, /*check_data=*/true));
  ASSIGN_OR_RETURN(const auto primary, sstable.OpenPrimaryIndex(view));
  const auto reader = sstable.ReadAll(view);
  while (!reader->stream().at_limit()) {
    const uint64_t start = reader->stream().position();
    if (!reader->ReadPartitionHeader()) return reader->status();
    const cql::Token token = cql::TokenOf(reader->key());
    do {
      if (!reader->ReadItem()) return reader->status();
    } while (!reader->item().is_end());
    const sstable::ByteRange partition = {start, reader->stream().position()};
    if (partition.size() < sstable.chunks().chunk_size() || !sstable.has_clustering() ||
        sstable.files().summary_or_rows() == nullptr) {
      continue;
    }
    ASSIGN_OR_RETURN(const auto index, About(sstable.files().primary_index().location(),
                                             primary->RowIndexOf(token, start, sstable.header())));
    if (index) RETURN_IF_ERROR(CheckRowIndex(view, sstable, partition, *index));
  }
  return absl::OkStatus();
}

std::string ShellWord(const std::string& name) {
  const bool plain =
      std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
  return plain ? name : absl::StrCat("'", absl::StrReplaceAll(name, {{"'", "'\\''"}}), "'");
}

// Rebuilding one index alone renumbers the rows under the others, so all are named.
std::string RebuildCommand(const cql::Schema& schema) {
  std::string command = absl::StrCat("nodetool rebuild_index ", ShellWord(schema.keyspace), " ",
                                     ShellWord(schema.table));
  for (const cql::Index& index : schema.indexes) {
    if (index.kind != cql::IndexKind::kOther) absl::StrAppend(&command, " ", ShellWord(index.name));
  }
  return command;
}

void Describe(const sai::Audit& audit, int64_t now, IndexFinding& finding) {
  using Cause = sai::Audit::Cause;
  const auto count = [&](Cause cause) {
    return std::ranges::count(audit.omissions, cause, &sai::Audit::Omission::cause);
  };
  std::vector<std::string> faults;
  if (!audit.broken.empty()) faults.push_back(audit.broken);
  if (audit.broken.empty() && now < audit.unindexed_until) {
    faults.emplace_back("it misses cells that are live at the reference time and have a TTL");
  }
  if (const auto skipped = count(Cause::kSkippedByFlush)) {
    faults.push_back(absl::StrCat("values that a flush left out: ", skipped));
  }
  if (const auto oversized = count(Cause::kOversized)) {
    faults.push_back(absl::StrCat("oversized values that are not indexed: ", oversized));
    finding.remedy +=
        " (after raising sai_string_term_size_fail_threshold or "
        "sai_frozen_term_size_fail_threshold)";
  }
  if (const auto empty = count(Cause::kEmpty)) {
    if (faults.empty()) finding.remedy = "no nodetool command helps: Cassandra never indexes these";
    faults.push_back(absl::StrCat("empty values that are not indexed: ", empty));
  }
  finding.loses_rows = !faults.empty();
  finding.detail = faults.empty() ? "it has every value" : absl::StrJoin(faults, "; ");
  if (faults.empty()) finding.remedy.clear();
}

// saiplan does not read a vector index's graph.
absl::Status CheckChecksums(const View& view, const SSTable& sstable, const cql::Index& index) {
  RETURN_IF_ERROR(sstable.sai_status());
  ASSIGN_OR_RETURN(const sai::FileGroup files,
                   sai::FilesOf(sstable.files(), index.name, sai::Structure::kGraph));
  ASSIGN_OR_RETURN(const auto loaded, LoadComponents(view, files));
  return sai::CheckVectorIndex(loaded);
}

absl::StatusOr<IndexFinding> VerifyIndex(const View& view, const Table& table, size_t number,
                                         const cql::Index& index,
                                         const std::optional<sai::TermCodec>& codec, int64_t now) {
  const SSTable& sstable = table.sstable(number);
  IndexFinding finding{
      .sstable = number, .index = index.name, .remedy = RebuildCommand(table.schema())};
  RETURN_IF_ERROR(SSTableIndex::Fetch(view, sstable, index, codec ? codec->tree_width() : 0));
  absl::Status fault;
  if (codec) {
    const auto own_index = SSTableIndex::Find(view, table, number, index, *codec);
    const absl::StatusOr<sai::Audit> audit =
        own_index.ok() ? own_index->Audit(view) : own_index.status();
    if (audit.ok()) Describe(*audit, now, finding);
    fault = audit.status();
  } else {
    finding.checked = IndexFinding::Check::kChecksums;
    finding.detail = "its checksums are right";
    fault = CheckChecksums(view, sstable, index);
    if (fault.ok()) finding.remedy.clear();
  }
  RETURN_IF_ERROR(view.Check());
  if (fault.ok()) return finding;
  if (IsInterruption(fault)) return fault;
  finding.detail = fault.message();
  finding.loses_rows = !absl::IsNotFound(fault) || sstable.files().FindMisnamedIndex() == nullptr;
  if (!finding.loses_rows) {
    finding.checked = IndexFinding::Check::kNothing;
    finding.remedy =
        "put the + signs back in the names, or copy the snapshot with a tool that keeps them";
  }
  return finding;
}

}  // namespace

absl::StatusOr<Verification> Verify(const View& view, const Table& table,
                                    absl::Time reference_time) {
  Verification result;
  std::vector<std::pair<const cql::Index*, std::optional<sai::TermCodec>>> indexes;
  for (const cql::Index& index : table.schema().indexes) {
    absl::StatusOr<sai::TermCodec> codec = sai::TermCodec::For(table.schema(), index);
    if (codec.ok()) {
      indexes.emplace_back(&index, *std::move(codec));
    } else if (index.kind == cql::IndexKind::kSaiVector) {
      indexes.emplace_back(&index, std::nullopt);
      result.skipped.push_back(
          {index.name, "it is a vector index, so only its checksums are verified"});
    } else {
      result.skipped.push_back({index.name, std::string(codec.status().message())});
    }
  }
  const auto verify_data = [&](size_t sstable) { return VerifyData(view, table.sstable(sstable)); };
  RETURN_IF_ERROR(
      view.Run([&] { return view.pool().ForEach(table.sstable_count(), verify_data); }));
  result.findings.resize(table.sstable_count() * indexes.size());
  const auto verify_index = [&](size_t task) -> absl::Status {
    const auto& [index, codec] = indexes[task % indexes.size()];
    ASSIGN_OR_RETURN(result.findings[task],
                     VerifyIndex(view, table, task / indexes.size(), *index, codec,
                                 absl::ToUnixSeconds(reference_time)));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(
      view.Run([&] { return view.pool().ForEach(result.findings.size(), verify_index); }));
  return result;
}

}  // namespace saiplan::planner
