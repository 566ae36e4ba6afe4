#include "planner/index/sstable_index.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/checkpoint.h"
#include "base/status.h"
#include "planner/layout/offset_table_source.h"
#include "storage/cache/cached_file.h"
#include "table/view.h"

namespace saiplan::planner {
namespace {

constexpr uint64_t kSampleBytes = 8 << 10;
constexpr uint64_t kTailRows = 32;
constexpr std::string_view kStaticClustering = "\x18";

struct Verdict {
  bool is_cleared = false;

  static size_t memory() { return 0; }
  std::string Serialize() const { return is_cleared ? "1" : "0"; }
  static std::optional<Verdict> Parse(std::string_view bytes) { return Verdict{bytes == "1"}; }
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
  SSTableIndex own_index(table, table.sstable(sstable), index, codec);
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

struct SSTableIndex::SharedFiles {
  sai::RowNumbering numbering() const { return {*tokens, *partitions, clusterings.get()}; }

  std::shared_ptr<const sai::PackedArray> tokens;
  std::shared_ptr<const sai::PackedArray> partitions;
  std::shared_ptr<const sai::KeyStore> clusterings;
};

absl::StatusOr<SSTableIndex::SharedFiles> SSTableIndex::OpenSharedFiles(const View& view) const {
  SharedFiles files;
  ASSIGN_OR_RETURN(files.tokens, sstable_->OpenArray(view, sai::SharedPart::kTokens));
  ASSIGN_OR_RETURN(files.partitions, sstable_->OpenArray(view, sai::SharedPart::kPartitions));
  if (files.partitions->size() != files.tokens->size()) {
    return Damaged("RowToPartition and RowToToken differ in length");
  }
  if (sstable_->has_clustering()) {
    ASSIGN_OR_RETURN(files.clusterings, sstable_->OpenKeys(view, sai::SharedPart::kClusterings));
  }
  return files;
}

bool SSTableIndex::StoresColumn() const {
  const cql::Column& column = table_->schema().columns[index_->column];
  if (column.role <= cql::ColumnRole::kClustering) return true;
  const sstable::Header& header = sstable_->header();
  const bool is_static = column.role == cql::ColumnRole::kStatic;
  return std::ranges::count(is_static ? header.static_columns : header.regular_columns, column.name,
                            &sstable::StoredColumn::name) > 0;
}

// Releases number static rows differently, and a pass after a drop skips the rows that it emptied.
bool SSTableIndex::MayHaveStaticOrDroppedCells() const {
  const cql::Schema& schema = table_->schema();
  const sstable::Header& header = sstable_->header();
  const auto is_static = [](const cql::Column& c) { return c.role == cql::ColumnRole::kStatic; };
  const auto is_gone = [&](const sstable::StoredColumn& c) { return !schema.FindColumn(c.name); };
  return !schema.has_drop_times || !schema.drop_times.empty() || !header.static_columns.empty() ||
         std::ranges::any_of(schema.columns, is_static) ||
         std::ranges::any_of(header.regular_columns, is_gone);
}

// As a segment spells it. Empty if there is no such row.
absl::StatusOr<std::string> SSTableIndex::KeyOfRow(const View& view, uint64_t row) const {
  ASSIGN_OR_RETURN(const SharedFiles shared, OpenSharedFiles(view));
  ASSIGN_OR_RETURN(const auto keys, sstable_->OpenKeys(view, sai::SharedPart::kPartitionKeys));
  if (row >= shared.partitions->size()) return "";
  std::string key(sai::KeyStore::Cursor(*keys).At((*shared.partitions)[row]));
  if (!shared.clusterings) return key;
  const std::string clustering(sai::KeyStore::Cursor(*shared.clusterings).At(row));
  // Each part follows the byte 40, or is the byte 3E if it is a static row's; 38 ends the key.
  const std::string second = clustering == kStaticClustering ? "\x3E" : "\x40" + clustering;
  return absl::StrCat("\x40", key, second, "\x38");
}

// Drift only ever grows along an SSTable, so a segment whose last row id has the right key has
// none.
absl::StatusOr<bool> SSTableIndex::EndsWhereItSays(const View& view,
                                                   const sai::Segment& segment) const {
  ASSIGN_OR_RETURN(const std::string key, KeyOfRow(view, segment.last_row));
  return !key.empty() && key == segment.last_key;
}

// Whether the index starts and ends at keys that a build or a flush of this SSTable would give it.
absl::StatusOr<bool> SSTableIndex::HasOwnKeys(const View& view,
                                              const sai::ColumnIndex& index) const {
  ASSIGN_OR_RETURN(const SharedFiles shared, OpenSharedFiles(view));
  const int64_t rows = index.row_count();
  const auto is_at_end = [&](std::string_view key, uint64_t own_row, int64_t end,
                             int step) -> absl::StatusOr<bool> {
    for (const uint64_t row : {own_row, static_cast<uint64_t>(end)}) {
      ASSIGN_OR_RETURN(const std::string found, KeyOfRow(view, row));
      if (found == key) return true;
    }
    if (!shared.clusterings || sstable_->header().static_columns.empty()) return false;
    sai::KeyStore::Cursor clusterings(*shared.clusterings);
    const bool is_static = clusterings.At(end) == kStaticClustering;
    int64_t row = end;  // Goes to the nearest row of the other kind.
    for (; row >= 0 && row < rows && (clusterings.At(row) == kStaticClustering) == is_static;
         row += step)
      Checkpoint();
    ASSIGN_OR_RETURN(const std::string found, KeyOfRow(view, row));
    return found == key;
  };
  const sai::Segment& first = index.segments().front();
  const sai::Segment& last = index.segments().back();
  ASSIGN_OR_RETURN(const bool starts, is_at_end(first.first_key, first.least_row, 0, 1));
  return starts ? is_at_end(last.last_key, last.last_row, rows - 1, -1) : false;
}

// Replicas and rewrites share keys, so this also reads a few stretches of Data.db: at the first
// and the last posting, between them, and at the end, where any difference in rows has added up.
absl::StatusOr<bool> SSTableIndex::AgreesWithSamples(const View& view,
                                                     const sai::ColumnIndex& index) const {
  ASSIGN_OR_RETURN(const SharedFiles shared, OpenSharedFiles(view));
  const uint64_t last = index.segments().back().last_row;
  const uint64_t first = std::min(index.segments().front().least_row, last);
  // A flush keeps the posting of a value that was deleted before it.
  const bool keeps_values =
      sstable_->statistics().first_expiry == sstable::kNever && !MayHaveStaticOrDroppedCells();
  const uint64_t tail = index.row_count() - std::min<uint64_t>(index.row_count(), kTailRows);
  for (const uint64_t row : std::set{first, (first + last) / 2, last, tail}) {
    const cql::Token token = (*shared.tokens)[row];
    if (token == cql::kMinToken) return false;
    const std::array cuts = {token - 1, cql::kMaxToken};
    ASSIGN_OR_RETURN(const OffsetTable offsets,
                     SampleOffsetTable(view, *sstable_, cuts, /*with_rows=*/true));
    const uint32_t entry = offsets.UpperBound(cuts[0]);
    sai::Sample sample{.first_row = offsets.FirstRow(entry), .bytes = kSampleBytes};
    if (sample.first_row > row) return false;
    if (keeps_values && (row == first || row == last)) sample.row_with_value = row;
    const auto reader = sstable_->Read(view, {});
    reader->stream().Seek(offsets.BytesOf(entry, offsets.size()));
    ASSIGN_OR_RETURN(const bool agrees,
                     sai::AgreesWithSample(table_->schema(), index_->column, *codec_, index,
                                           shared.numbering(), sample, *reader));
    if (!agrees) return false;
  }
  return true;
}

// If the last posting is the last value's row, the index and the shared files number alike up to
// there. If they also skip a dead row on the way, a release after 5.0.4 wrote the index, and those
// leave no row out. Nor do earlier ones where there is no clustering, as only whole partitions are
// deleted there.
absl::StatusOr<bool> SSTableIndex::IsClearedByTail(const View& view, uint32_t last_row) const {
  ASSIGN_OR_RETURN(const SharedFiles shared, OpenSharedFiles(view));
  const uint64_t rows = sstable_->statistics().rows;
  const cql::Token token = (*shared.tokens)[last_row];
  const bool needs_dead_row = sstable_->has_clustering();
  if ((needs_dead_row && shared.tokens->size() >= rows) || token == cql::kMinToken) return false;
  const std::array cuts = {token - 1, cql::kMaxToken};
  ASSIGN_OR_RETURN(const OffsetTable offsets,
                   SampleOffsetTable(view, *sstable_, cuts, /*with_rows=*/true));
  const sstable::ByteRange tail = offsets.BytesOf(offsets.UpperBound(cuts[0]), offsets.size());
  ASSIGN_OR_RETURN(
      const std::optional<uint64_t> after,
      sai::RowsAfterLastValue(table_->schema(), index_->column, *codec_, shared.numbering(),
                              last_row, *sstable_->Read(view, {&tail, 1})));
  return after && (!needs_dead_row || last_row + 1 + *after < rows);
}

absl::StatusOr<bool> SSTableIndex::IsClearedByMetadata(const View& view) const {
  ASSIGN_OR_RETURN(const auto index, Open(view));
  const sstable::Statistics& statistics = sstable_->statistics();
  const std::vector<sai::Segment>& segments = index->segments();
  // With TTLs, only an index that has every stored value is right at any time.
  if (statistics.has_ttl && (index->row_count() != statistics.rows ||
                             table_->schema().columns[index_->column].type->multi_cell)) {
    return false;
  }
  if (!statistics.has_ttl && !segments.empty()) {
    // A flush writes one segment from row 0, and gives it the key of the SSTable's last row.
    const sai::Segment& last = segments.back();
    if (last.first_row > 0) return EndsWhereItSays(view, last);
    if (!MayHaveStaticOrDroppedCells()) {
      if (last.last_row + 1 < index->row_count() && EndsWhereItSays(view, last).value_or(false)) {
        return true;
      }
      const absl::StatusOr<bool> by_tail = IsClearedByTail(view, last.last_row);
      // The verdict is kept, so an interruption must not sway it.
      if (by_tail.value_or(false) || IsInterruption(by_tail.status())) return by_tail;
    }
  }
  // If each row that the shared files number has a term, both passes saw the same rows.
  uint64_t postings = 0;
  for (const sai::Segment& segment : segments) postings += segment.postings;
  if (postings < index->row_count()) return false;
  ASSIGN_OR_RETURN(const sai::Matches matches, index->Find({sai::TermRange()}));
  ASSIGN_OR_RETURN(const IdSet rows, index->Decode(matches));
  return rows.size() == index->row_count();
}

// Whether the index is this SSTable's and whole, by what is far cheaper than reading Data.db.
absl::StatusOr<bool> SSTableIndex::IsClearedCheaply(const View& view) const {
  ASSIGN_OR_RETURN(const auto index, Open(view));
  // An empty index has nothing that ties it to an SSTable.
  if (index->segments().empty()) return false;
  // Passes over an SSTable disagree only about rows that are empty or hold nothing live, and a
  // flush skips only rows with a deletion, and static rows.
  if (sstable_->statistics().first_expiry != sstable::kNever || MayHaveStaticOrDroppedCells()) {
    ASSIGN_OR_RETURN(const bool is_whole, IsClearedByMetadata(view));
    if (!is_whole) return false;
  }
  ASSIGN_OR_RETURN(const bool has_own_keys, HasOwnKeys(view, *index));
  return has_own_keys ? AgreesWithSamples(view, *index) : false;
}

absl::StatusOr<sai::Audit> SSTableIndex::Audit(const View& view) const {
  ASSIGN_OR_RETURN(const auto index, Open(view));
  ASSIGN_OR_RETURN(const SharedFiles shared, OpenSharedFiles(view));
  // The SSTable's other indexes are likely to need the same check.
  const storage::CachedFile data(view.cache(), {storage::FilePtr(), &sstable_->data()});
  const sstable::ByteRange all = {0, sstable_->chunks().data_size()};
  sstable::PartitionReader reader(sstable_->header(), view, data, sstable_->chunks(),
                                  std::span(&all, 1), sstable::ReadAhead::For(data, 1));
  reader.stream().Seek(all);
  return sai::AuditIndex(view, table_->schema(), *index_, *codec_, *index, shared.numbering(),
                         reader);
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
    const auto judge = [&](const View& maker) -> absl::StatusOr<Verdict> {
      ASSIGN_OR_RETURN(const bool cleared, IsClearedCheaply(maker));
      return Verdict{cleared};
    };
    const std::string key = key_ + (MayHaveStaticOrDroppedCells() ? "w" : "v");
    ASSIGN_OR_RETURN(const auto verdict, view.Derive<Verdict>(key, judge));
    is_cleared = verdict->is_cleared;
  }
  if (is_cleared) return nullptr;

  std::string key = key_ + (codec_->is_doubted() ? "d" : "a");
  for (const auto& [column, time] : table_->schema().drop_times) {
    absl::StrAppend(&key, column, "@", time, ";");
  }
  ASSIGN_OR_RETURN(auto audit,
                   view.Derive<sai::Audit>(key, [&](const View& maker) { return Audit(maker); }));
  if (!audit->broken.empty()) return absl::OutOfRangeError(audit->broken);
  if (now < audit->unindexed_until) {
    return TooEarly(absl::StrCat(
        "the index misses cells whose TTL keeps them live until ", Time(audit->unindexed_until),
        ": they had expired when it was written, or its row ids have drifted"));
  }
  return audit;
}

}  // namespace saiplan::planner
