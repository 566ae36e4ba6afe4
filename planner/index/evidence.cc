#include "planner/index/evidence.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/time/clock.h"
#include "base/checkpoint.h"
#include "base/status.h"
#include "planner/layout/offset_table_source.h"
#include "sstable_index/expiries.h"

namespace saiplan::planner {
namespace {

using Shows = Evidence::Shows;

constexpr uint64_t kSampleBytes = 8 << 10;
constexpr uint64_t kTailRows = 32;
constexpr std::string_view kStaticClustering = "\x18";
// Cassandra notes a snapshot's time first, and then flushes and links one table after another. This
// allows for that, and for clocks that differ.
constexpr absl::Duration kLongestSnapshot = absl::Hours(1);

// Releases number static rows differently.
bool MayHaveStaticRows(const cql::Schema& schema, const sstable::Header& header) {
  return !header.static_columns.empty() ||
         std::ranges::count(schema.columns, cql::ColumnRole::kStatic, &cql::Column::role) > 0;
}

// A pass after a drop skips the rows that it emptied.
bool MayHaveDroppedCells(const cql::Schema& schema, const sstable::Header& header) {
  const auto is_gone = [&](const sstable::StoredColumn& c) { return !schema.FindColumn(c.name); };
  return !schema.has_drop_times || !schema.drop_times.empty() ||
         std::ranges::any_of(header.regular_columns, is_gone);
}

// A time after which none of the SSTable's files was written.
int64_t WrittenBy(const Table& table, const SSTable& sstable) {
  const storage::Snapshot& snapshot = table.snapshot();
  absl::Time time = snapshot.created_at.value_or(absl::InfinitePast());
  if (!snapshot.created_at || table.newest_backup_write() || snapshot.keeps_old_backups ||
      snapshot.nodes[sstable.node()].may_lack_sstables) {
    time = std::max(time, absl::Now());
  }
  return absl::ToUnixSeconds(time + kLongestSnapshot);
}

class Finder {
 public:
  Finder(const View& view, const cql::Schema& schema, const SSTable& sstable,
         const sai::IndexedColumn& indexed, const SharedFiles& shared, const sai::KeyStore& keys)
      : view_(view),
        schema_(schema),
        sstable_(sstable),
        statistics_(sstable.statistics()),
        indexed_(indexed),
        index_(*indexed.index),
        shared_(shared),
        keys_(keys),
        last_(index_.segments().back()) {}

  absl::StatusOr<Evidence> Find() && {
    ASSIGN_OR_RETURN(evidence_.shows, WhatIsIndexed());
    if (evidence_.shows == Shows::kNothing || !HasOwnKeys()) return Evidence();
    ASSIGN_OR_RETURN(const bool agrees, AgreesWithSamples());
    return agrees ? evidence_ : Evidence();
  }

 private:
  // Passes over an SSTable disagree only about rows that are empty or hold nothing live, and a
  // flush skips only rows with a deletion, and static rows.
  bool HasOnlyLiveRows() const {
    return statistics_.first_expiry == sstable::kNever &&
           !MayHaveStaticRows(schema_, sstable_.header()) &&
           !MayHaveDroppedCells(schema_, sstable_.header());
  }

  absl::StatusOr<Shows> WhatIsIndexed() {
    if (HasOnlyLiveRows()) return Shows::kEveryValue;
    // With TTLs, only an index that has every stored value is right at any time.
    if (statistics_.has_ttl && index_.row_count() == statistics_.rows &&
        !schema_.columns[indexed_.column].type->multi_cell) {
      ASSIGN_OR_RETURN(const bool is_full, EveryRowHasATerm());
      if (is_full) return Shows::kEveryValue;
    }
    const Shows live = statistics_.has_ttl ? Shows::kUnexpiredValues : Shows::kEveryValue;
    if (last_.first_row > 0) return EndsWhereItSays() ? live : Shows::kNothing;
    if (!MayHaveStaticRows(schema_, sstable_.header())) {
      if (IsBuilt()) return live;
      const absl::StatusOr<bool> by_tail = EndsAtLastValue();
      // The evidence is kept, so a passing fault must not sway it.
      if (IsInterruption(by_tail.status()) || absl::IsUnavailable(by_tail.status()))
        return by_tail.status();
      if (by_tail.value_or(false)) return live;
    }
    ASSIGN_OR_RETURN(const bool is_full, statistics_.has_ttl ? false : EveryRowHasATerm());
    return is_full ? live : Shows::kNothing;
  }

  // As a segment spells it. Empty if there is no such row.
  std::string KeyOfRow(uint64_t row) const {
    if (row >= shared_.partitions->size()) return "";
    std::string key(sai::KeyStore::Cursor(keys_).At((*shared_.partitions)[row]));
    if (!shared_.clusterings) return key;
    const std::string clustering(sai::KeyStore::Cursor(*shared_.clusterings).At(row));
    // Each part follows the byte 40, or is the byte 3E if it is a static row's; 38 ends the key.
    const std::string second = clustering == kStaticClustering ? "\x3E" : "\x40" + clustering;
    return absl::StrCat("\x40", key, second, "\x38");
  }

  // Drift only ever grows along an SSTable, so an index whose last row id has the right key has
  // none.
  bool EndsWhereItSays() const {
    const std::string key = KeyOfRow(last_.last_row);
    return !key.empty() && key == last_.last_key;
  }

  // Whether a compaction or a build surely wrote the index. A flush writes one segment from row 0,
  // and gives it the key of the SSTable's last row.
  bool IsBuilt() const {
    return last_.first_row > 0 || (last_.last_row + 1 < index_.row_count() && EndsWhereItSays());
  }

  // Then both passes saw the same rows.
  absl::StatusOr<bool> EveryRowHasATerm() const {
    uint64_t postings = 0;
    for (const sai::Segment& segment : index_.segments()) postings += segment.postings;
    if (postings < index_.row_count()) return false;
    ASSIGN_OR_RETURN(const sai::Matches matches, index_.Find({sai::TermRange()}));
    ASSIGN_OR_RETURN(const IdSet rows, index_.Decode(matches));
    return rows.size() == index_.row_count();
  }

  struct Tail {
    sstable::ByteRange bytes;
    uint32_t first_row = 0;
  };
  // Data.db from the start of the partition of `row`.
  absl::StatusOr<Tail> TailFrom(uint64_t row) const {
    const cql::Token token = (*shared_.tokens)[row];
    if (token == cql::kMinToken) return Damaged("RowToToken has a token that no key has");
    const std::array cuts = {token - 1, cql::kMaxToken};
    ASSIGN_OR_RETURN(const OffsetTable offsets,
                     SampleOffsetTable(view_, sstable_, cuts, /*with_rows=*/true));
    const uint32_t entry = offsets.UpperBound(cuts[0]);
    return Tail{offsets.BytesOf(entry, offsets.size()), offsets.FirstRow(entry)};
  }

  // If the last posting is the last value's row, the index and the shared files number alike up to
  // there. If they also skip a dead row on the way, a release after 5.0.4 wrote the index, and
  // those leave no row out. Nor do earlier ones where there is no clustering, as only whole
  // partitions are deleted there.
  absl::StatusOr<bool> EndsAtLastValue() {
    const bool needs_dead_row = sstable_.has_clustering();
    if (needs_dead_row && index_.row_count() >= statistics_.rows) return false;
    ASSIGN_OR_RETURN(const Tail tail, TailFrom(last_.last_row));
    ASSIGN_OR_RETURN(const std::optional<sai::LastValue> value,
                     sai::FindLastValue(schema_, indexed_, shared_.numbering(),
                                        *sstable_.Read(view_, {&tail.bytes, 1})));
    if (!value) return false;
    evidence_.witness_expiry = value->expiry;
    return !needs_dead_row || last_.last_row + 1 + value->rows_after < statistics_.rows;
  }

  // Whether the index starts and ends at keys that a build or a flush of this SSTable would give
  // it.
  bool HasOwnKeys() const {
    const int64_t rows = index_.row_count();
    const auto is_at_end = [&](std::string_view key, uint64_t own_row, int64_t end, int step) {
      if (KeyOfRow(own_row) == key || KeyOfRow(end) == key) return true;
      if (!shared_.clusterings || sstable_.header().static_columns.empty()) return false;
      sai::KeyStore::Cursor clusterings(*shared_.clusterings);
      const bool is_static = clusterings.At(end) == kStaticClustering;
      int64_t row = end;  // Goes to the nearest row of the other kind.
      for (; row >= 0 && row < rows && (clusterings.At(row) == kStaticClustering) == is_static;
           row += step)
        Checkpoint();
      return KeyOfRow(row) == key;
    };
    const sai::Segment& first = index_.segments().front();
    return is_at_end(first.first_key, first.least_row, 0, 1) &&
           is_at_end(last_.last_key, last_.last_row, rows - 1, -1);
  }

  // Replicas and rewrites share keys, so this also reads a few stretches of Data.db: at the first
  // and the last posting, between them, and at the end, where any difference in rows has added up.
  absl::StatusOr<bool> AgreesWithSamples() {
    const uint64_t last = last_.last_row;
    const uint64_t first = std::min(index_.segments().front().least_row, last);
    const uint64_t end = index_.row_count() - std::min<uint64_t>(index_.row_count(), kTailRows);
    const std::set distinct{first, (first + last) / 2, last, end};
    const std::vector rows(distinct.begin(), distinct.end());
    std::vector<std::optional<int64_t>> expiries(rows.size());
    const auto check = [&](size_t i) -> absl::Status {
      ASSIGN_OR_RETURN(const Tail tail, TailFrom(rows[i]));
      if (tail.first_row > rows[i]) return absl::OkStatus();
      sai::Sample sample{.first_row = tail.first_row, .bytes = kSampleBytes};
      // A flush keeps the posting of a value that was deleted before it.
      if (HasOnlyLiveRows() && (rows[i] == first || rows[i] == last))
        sample.row_with_value = rows[i];
      const auto reader = sstable_.Read(view_, {});
      reader->stream().Seek(tail.bytes);
      ASSIGN_OR_RETURN(expiries[i],
                       sai::CheckSample(schema_, indexed_, shared_.numbering(), sample, *reader));
      return absl::OkStatus();
    };
    const bool is_local = sstable_.data().is_local();
    RETURN_IF_ERROR(view_.pool(is_local).ForEachIf(!is_local, rows.size(), check));
    // An empty optional is the least.
    const std::optional<int64_t> earliest = std::ranges::min(expiries);
    // Up to 5.0.4, a flush indexes a row that has expired since it was written.
    if (earliest && (IsBuilt() || index_.row_count() < statistics_.rows))
      evidence_.written_before = *earliest;
    return earliest.has_value();
  }

  const View& view_;
  const cql::Schema& schema_;
  const SSTable& sstable_;
  const sstable::Statistics& statistics_;
  const sai::IndexedColumn& indexed_;
  const sai::ColumnIndex& index_;
  const SharedFiles& shared_;
  const sai::KeyStore& keys_;
  const sai::Segment& last_;
  Evidence evidence_;
};

}  // namespace

absl::StatusOr<SharedFiles> SharedFiles::Open(const View& view, const SSTable& sstable) {
  SharedFiles files;
  ASSIGN_OR_RETURN(files.tokens, sstable.OpenArray(view, sai::SharedPart::kTokens));
  ASSIGN_OR_RETURN(files.partitions, sstable.OpenArray(view, sai::SharedPart::kPartitions));
  if (files.partitions->size() != files.tokens->size()) {
    return Damaged("RowToPartition and RowToToken differ in length");
  }
  if (sstable.has_clustering()) {
    ASSIGN_OR_RETURN(files.clusterings, sstable.OpenKeys(view, sai::SharedPart::kClusterings));
  }
  return files;
}

absl::StatusOr<Evidence> Evidence::Find(const View& view, const Table& table,
                                        const SSTable& sstable, const sai::IndexedColumn& indexed) {
  // An empty index has nothing that ties it to an SSTable.
  if (indexed.index->segments().empty()) return Evidence();
  sai::FileGroup files;
  for (const sai::SharedPart part : {sai::SharedPart::kPartitions, sai::SharedPart::kPartitionKeys,
                                     sai::SharedPart::kClusterings}) {
    std::ranges::copy(sai::FilesOf(sstable.files(), part), std::back_inserter(files));
  }
  view.Prefetch(files);
  ASSIGN_OR_RETURN(const SharedFiles shared, SharedFiles::Open(view, sstable));
  ASSIGN_OR_RETURN(const auto keys, sstable.OpenKeys(view, sai::SharedPart::kPartitionKeys));
  return Finder(view, table.schema(), sstable, indexed, shared, *keys).Find();
}

char Evidence::KeyOf(const Table& table, const SSTable& sstable) {
  if (MayHaveStaticRows(table.schema(), sstable.header())) return 's';
  return MayHaveDroppedCells(table.schema(), sstable.header()) ? 'w' : 'v';
}

bool Evidence::Clears(const Table& table, const SSTable& sstable, int64_t now) const {
  if (shows != Shows::kUnexpiredValues) return shows == Shows::kEveryValue;
  const int64_t written_by = std::min(WrittenBy(table, sstable), written_before - 1);
  return witness_expiry > written_by &&
         !sstable::MayExpireBetween(sstable.statistics(), now, written_by);
}

std::string Evidence::Serialize() const {
  std::string out(1, static_cast<char>(shows));
  AppendLittle(written_before, out);
  AppendLittle(witness_expiry, out);
  return out;
}

std::optional<Evidence> Evidence::Parse(std::string_view bytes) {
  ByteReader reader(bytes);
  const Evidence evidence = {static_cast<Shows>(reader.Byte()), reader.Little<int64_t>(),
                             reader.Little<int64_t>()};
  return reader.ok() ? std::optional(evidence) : std::nullopt;
}

}  // namespace saiplan::planner
