#include "planner/index/sstable_index.h"

#include <algorithm>
#include <map>

#include "base/status.h"
#include "planner/index/evidence.h"

namespace saiplan::planner {
namespace {

struct Audits {
  std::map<std::string, absl::StatusOr<sai::Audit>> by_key;

  size_t memory() const {
    size_t bytes = 0;
    for (const auto& [key, audit] : by_key) bytes += audit.ok() ? audit->memory() : 0;
    return bytes;
  }
};

std::string Time(int64_t seconds) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(seconds),
                          absl::UTCTimeZone());
}

constexpr std::string_view kTooEarly = "saiplan/too-early";

absl::Status TooEarly(std::string_view message) {
  absl::Status status = absl::FailedPreconditionError(message);
  status.SetPayload(kTooEarly, {});
  return status;
}

}  // namespace

std::string FallbackKindOf(const absl::Status& fault) {
  if (fault.GetPayload(kTooEarly)) return "reference_time";
  if (absl::IsNotFound(fault)) return "index_missing";
  if (absl::IsDataLoss(fault)) return "index_damaged";
  return absl::IsOutOfRange(fault) ? "index_drifted" : "index_unreadable";
}

absl::StatusOr<SSTableIndex> SSTableIndex::Find(const View& view, const Table& table,
                                                size_t sstable, const cql::Index& index,
                                                const sai::TermCodec& codec) {
  SSTableIndex own_index(table, sstable, index, codec);
  ASSIGN_OR_RETURN(own_index.files_, own_index.sstable_->IndexFiles(index, codec.tree_width()));
  const cql::Column& column = table.schema().columns[index.column];
  std::string definition =
      absl::StrCat("index", own_index.sstable_->key(), column.name, "\n", column.type->ToString(),
                   "\n", static_cast<int>(index.target));
  for (const auto& [name, value] : index.options)
    absl::StrAppend(&definition, "\n", name, "=", value);
  ASSIGN_OR_RETURN(own_index.key_, KeyOf(view, definition, own_index.files_));
  return own_index;
}

absl::Status SSTableIndex::Fetch(const View& view, const SSTable& sstable, const cql::Index& index,
                                 size_t tree_width) {
  for (const storage::File* file :
       sstable.IndexFiles(index, tree_width).value_or(sai::FileGroup())) {
    RETURN_IF_ERROR(view.cache().Fetch(view, *file));
  }
  return absl::OkStatus();
}

StatusOrShared<sai::ColumnIndex> SSTableIndex::Open(const View& view) const {
  return sstable_->OpenIndex(view, key_, files_, codec_->tree_width());
}

bool SSTableIndex::StoresColumn() const {
  const cql::Column& column = table_->schema().columns[index_->column];
  if (column.role <= cql::ColumnRole::kClustering) return true;
  const sstable::Header& header = sstable_->header();
  const bool is_static = column.role == cql::ColumnRole::kStatic;
  return std::ranges::count(is_static ? header.static_columns : header.regular_columns, column.name,
                            &sstable::StoredColumn::name) > 0;
}

std::string SSTableIndex::AuditKey() const {
  std::string key = key_ + (codec_->is_doubted() ? "d" : "a");
  for (const auto& [column, time] : table_->schema().drop_times) {
    absl::StrAppend(&key, column, "@", time, ";");
  }
  return key;
}

absl::StatusOr<std::vector<absl::StatusOr<sai::Audit>>> SSTableIndex::AuditTogether(
    const View& view, std::span<const SSTableIndex> indexes) {
  std::vector<std::shared_ptr<const sai::ColumnIndex>> opened;
  std::vector<sai::IndexedColumn> columns;
  for (const SSTableIndex& index : indexes) {
    ASSIGN_OR_RETURN(opened.emplace_back(), index.Open(view));
    columns.push_back({index.index_->column, index.codec_, opened.back().get()});
  }
  const SSTable& sstable = *indexes.front().sstable_;
  ASSIGN_OR_RETURN(const SharedFiles shared, SharedFiles::Open(view, sstable));
  return sai::AuditIndexes(view, indexes.front().table_->schema(), columns, shared.numbering(),
                           *sstable.ReadAll(view));
}

absl::StatusOr<sai::Audit> SSTableIndex::Audit(const View& view) const {
  ASSIGN_OR_RETURN(auto audits, AuditTogether(view, {this, 1}));
  return std::move(audits.front());
}

absl::StatusOr<sai::Audit> SSTableIndex::AuditWithOthers(const View& view) const {
  const cql::Schema& schema = table_->schema();
  std::vector<std::pair<const cql::Index*, sai::TermCodec>> defined;
  sai::FileGroup files;
  for (const cql::Index& index : schema.indexes) {
    absl::StatusOr<sai::TermCodec> codec = sai::TermCodec::For(schema, index);
    if (!codec.ok()) continue;
    const sai::FileGroup own =
        sstable_->IndexFiles(index, codec->tree_width()).value_or(sai::FileGroup());
    files.insert(files.end(), own.begin(), own.end());
    defined.emplace_back(&index, *std::move(codec));
  }
  view.Prefetch(files);
  std::vector<SSTableIndex> indexes;
  std::string key = "audits";
  for (const auto& [index, codec] : defined) {
    absl::StatusOr<SSTableIndex> found = Find(view, *table_, number_, *index, codec);
    if (!found.ok() || !found->StoresColumn() || !found->Open(view).ok()) continue;
    key += found->AuditKey();
    indexes.push_back(*std::move(found));
  }
  if (std::ranges::count(indexes, AuditKey(), &SSTableIndex::AuditKey) == 0) return Audit(view);
  // Lookups that run side by side wait for one pass.
  const auto make = [&](const View& maker) -> absl::StatusOr<Audits> {
    ASSIGN_OR_RETURN(const auto results, AuditTogether(maker, indexes));
    RETURN_IF_ERROR(maker.CheckFiles());
    Audits audits;
    for (size_t i = 0; i < indexes.size(); ++i) {
      audits.by_key[indexes[i].AuditKey()] = results[i];
      if (results[i].ok()) maker.Store(indexes[i].AuditKey(), {results[i]->Serialize()}, nullptr);
    }
    return audits;
  };
  ASSIGN_OR_RETURN(const auto audits, view.Get<Audits>(key, make));
  return audits->by_key.at(AuditKey());
}

StatusOrShared<sai::Audit> SSTableIndex::Vouch(const View& view, const sai::Probe& probe,
                                               absl::Time reference_time) const {
  if (!StoresColumn()) return nullptr;
  const sstable::Statistics& statistics = sstable_->statistics();
  const int64_t now = absl::ToUnixSeconds(reference_time);
  if (const std::optional<absl::Time> created = table_->snapshot().created_at) {
    const int64_t taken = absl::ToUnixSeconds(*created);
    if (statistics.has_ttl && now < taken && statistics.first_expiry <= taken) {
      return TooEarly(
          absl::StrCat("the reference time is before the snapshot (", Time(taken),
                       "), and the index omits cells whose TTL had expired when it was written"));
    }
  }
  bool is_cleared =
      !table_->is_small() && sstable_->data().size() > view.thresholds().one_read_bytes &&
      !probe.is_doubted && !probe.may_match_unindexed_empty &&
      !(probe.may_match_oversized && statistics.max_partition_bytes > sai::kAlwaysIndexedSize);
  if (is_cleared) {
    const auto find = [&](const View& maker) -> absl::StatusOr<Evidence> {
      ASSIGN_OR_RETURN(const auto index, Open(maker));
      return Evidence::Find(maker, *table_, *sstable_, {index_->column, codec_, index.get()});
    };
    ASSIGN_OR_RETURN(const auto evidence,
                     view.Derive<Evidence>(AuditKey() + Evidence::KeyOf(*table_, *sstable_), find));
    is_cleared = evidence->Clears(*table_, *sstable_, now);
  }
  if (is_cleared) return nullptr;

  // Reading a local or small Data.db again costs less than checking indexes that no filter may use.
  const auto check = [&](const View& maker) {
    return sstable_->data().is_local() ||
                   sstable_->data().size() <= view.thresholds().one_read_bytes
               ? Audit(maker)
               : AuditWithOthers(maker);
  };
  ASSIGN_OR_RETURN(auto audit, view.Derive<sai::Audit>(AuditKey(), check));
  if (!audit->broken.empty()) return absl::OutOfRangeError(audit->broken);
  if (now < audit->unindexed_until) {
    return TooEarly(absl::StrCat(
        "the index misses cells whose TTL keeps them live until ", Time(audit->unindexed_until),
        ": they had expired when it was written, or its row ids have drifted"));
  }
  return audit;
}

}  // namespace saiplan::planner
