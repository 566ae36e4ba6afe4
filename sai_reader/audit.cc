#include "sai_reader/audit.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "base/checkpoint.h"
#include "base/digest.h"
#include "base/large_array.h"
#include "base/status.h"
#include "sstable_data/column_walker.h"

namespace saiplan::sai {
namespace {

constexpr size_t kKeptTermBytes = 128;
constexpr size_t kMaxOmissions = 1'000'000;

bool IsOversized(const sstable::Cell& cell, std::span<const std::string> terms) {
  return cell.path.size() + cell.value.size() > kAlwaysIndexedSize ||
         (!terms.empty() && terms.front().size() > kAlwaysIndexedSize);
}

// Whether every release gives a live cell one of `terms`, which this sets.
bool IsAlwaysIndexed(const TermCodec& codec, const sstable::Cell& cell,
                     std::vector<std::string>& terms) {
  return (!cell.value.empty() || !cell.path.empty()) &&
         codec.TermsOf(cell.path, cell.value, terms) && !terms.empty() && !IsOversized(cell, terms);
}

// Which terms each row has, by their hashes. Most rows have one.
class TermsByRow {
 public:
  absl::Status Read(const Context& context, const ColumnIndex& index) {
    ASSIGN_OR_RETURN(memory_, LargeArrays::Make(context, index.row_count() * sizeof(uint32_t)));
    first_ = memory_.Take<uint32_t>(index.row_count());
    std::ranges::fill(first_, 0);
    absl::Status room;
    RETURN_IF_ERROR(index.ForEachTerm([&](std::string_view term, auto rows) {
      const uint32_t hash = HashOf(term);
      for (const uint32_t row : rows) {
        if (first_[row] == 0) {
          first_[row] = hash;
        } else if (room.ok()) {
          room = AddOther(context, uint64_t{row} << 32 | hash);
        }
      }
    }));
    std::ranges::sort(others_, Checkpointed(std::less()));
    return room;
  }

  bool HasAny(uint32_t row) const { return first_[row] != 0; }
  bool Has(uint32_t row, std::string_view term) const {
    const uint32_t hash = HashOf(term);
    return first_[row] == hash || std::ranges::binary_search(others_, uint64_t{row} << 32 | hash);
  }

 private:
  absl::Status AddOther(const Context& context, uint64_t other) {
    const size_t count = others_.size();
    if ((count + 1) * sizeof(other) > others_memory_.size()) {
      ASSIGN_OR_RETURN(LargeArrays larger,
                       LargeArrays::Make(context, 2 * (count + 1) * sizeof(other)));
      const std::span<uint64_t> moved = larger.Take<uint64_t>(count);
      std::ranges::copy(others_, moved.begin());
      others_ = moved;
      others_memory_ = std::move(larger);
    }
    others_ = {others_.data(), count + 1};
    others_.back() = other;
    return absl::OkStatus();
  }

  static uint32_t HashOf(std::string_view term) {
    return std::max<uint32_t>(static_cast<uint32_t>(Checksum(term)), 1);
  }

  LargeArrays memory_;
  std::span<uint32_t> first_;
  LargeArrays others_memory_;
  std::span<uint64_t> others_;
};

// Gives stored rows their ids. Ids go to some of the rows, in order: so the next id is a row's, or
// the row has none.
class RowIds {
 public:
  // The first row must be of the SSTable's first partition, or else of that of `next`.
  RowIds(const RowNumbering& numbering, const sstable::Header& header,
         std::optional<uint32_t> next = std::nullopt)
      : numbering_(numbering),
        header_(header),
        next_(next.value_or(0)),
        first_partition_(next ? numbering.partitions[*next] : 0) {
    if (numbering.clusterings != nullptr) clusterings_.emplace(*numbering.clusterings);
  }

  bool are_used_up() const { return next_ >= numbering_.tokens.size(); }

  std::optional<uint32_t> Next(const sstable::ColumnRow& row) {
    if (are_used_up() || numbering_.tokens[next_] != row.token ||
        std::cmp_not_equal(numbering_.partitions[next_], first_partition_ + row.partition)) {
      return std::nullopt;
    }
    if (clusterings_) {
      ToComparable(header_.clustering_types, row.item->clustering, row.item->kind, clustering_);
      if (clusterings_->At(next_) != clustering_) return std::nullopt;
    }
    return next_++;
  }

 private:
  const RowNumbering& numbering_;
  const sstable::Header& header_;
  std::optional<KeyStore::Cursor> clusterings_;
  std::string clustering_;
  uint32_t next_;
  const uint64_t first_partition_;
};

class Auditor {
 public:
  Auditor(const cql::Column& column, const TermCodec& codec, TermsByRow posted,
          const RowNumbering& numbering, const sstable::Header& header)
      : column_(column),
        codec_(codec),
        posted_(std::move(posted)),
        header_(header),
        ids_(numbering, header) {}

  void Visit(const sstable::ColumnRow& row) {
    const std::optional<uint32_t> id = ids_.Next(row);
    for (const sstable::Cell& cell : row.cells) Check(row, cell, id);
  }

  Audit Finish() && {
    if (!ids_.are_used_up()) {
      audit_.broken = "its shared files number rows that Data.db does not have";
    } else if (lost_ > 0) {
      audit_.broken = absl::StrCat("its row ids have drifted, or are another SSTable's: it misses ",
                                   lost_, " of ", checked_, " values in Data.db");
    }
    if (!audit_.broken.empty()) audit_.omissions.clear();
    return std::move(audit_);
  }

 private:
  void Check(const sstable::ColumnRow& row, const sstable::Cell& cell, std::optional<uint32_t> id) {
    const bool predicted = codec_.TermsOf(cell.path, cell.value, terms_);
    if (predicted && terms_.empty()) return;
    if (!predicted) terms_.clear();
    ++checked_;
    if (id) {
      const auto is_posted = [&](const std::string& term) { return posted_.Has(*id, term); };
      const bool oversized = IsOversized(cell, terms_);
      if (predicted ? std::ranges::any_of(terms_, is_posted) : !oversized && posted_.HasAny(*id)) {
        // An earlier index may have put such a value anywhere.
        if (!predicted && codec_.is_doubted()) Omit(*id, Audit::Cause::kUnpredicted);
        return;
      }
      if (oversized) return Omit(*id, Audit::Cause::kOversized);
      if (cell.value.empty() && !column_.type->multi_cell) return Omit(*id, Audit::Cause::kEmpty);
      // Up to 5.0.4, a flush passed over rows that came with a deletion, and some static rows.
      const bool is_skippable =
          row.has_deletion ||
          (column_.role == cql::ColumnRole::kPartitionKey && !header_.static_columns.empty());
      if (is_skippable && !posted_.HasAny(*id)) return Omit(*id, Audit::Cause::kSkippedByFlush);
    }
    if (cell.liveness.expiry == sstable::kNever) {
      ++lost_;
    } else {
      audit_.unindexed_until = std::max(audit_.unindexed_until, cell.liveness.expiry);
    }
  }

  void Omit(uint32_t id, Audit::Cause cause) {
    if (audit_.omissions.size() == kMaxOmissions) {
      audit_.broken = absl::StrCat("it leaves out more than ", kMaxOmissions, " values");
      return;
    }
    const bool is_prefix = terms_.empty() || terms_[0].size() > kKeptTermBytes;
    audit_.omissions.push_back(
        {id, cause, is_prefix, terms_.empty() ? "" : terms_[0].substr(0, kKeptTermBytes)});
  }

  const cql::Column& column_;
  const TermCodec& codec_;
  const TermsByRow posted_;
  const sstable::Header& header_;
  RowIds ids_;
  std::vector<std::string> terms_;
  uint64_t checked_ = 0;
  uint64_t lost_ = 0;
  Audit audit_;
};

void AppendSized(std::string_view bytes, std::string& out) {
  AppendBig<uint16_t>(bytes.size(), out);
  out.append(bytes);
}

}  // namespace

bool Audit::Omission::MayBeIn(const TermRanges& ranges) const {
  const auto range = std::ranges::partition_point(ranges, [&](const TermRange& candidate) {
    return candidate.high && *candidate.high <= term;
  });
  return range != ranges.end() &&
         (range->low <= term || (is_prefix && range->low.starts_with(term)));
}

size_t Audit::memory() const { return omissions.size() * (sizeof(Omission) + kKeptTermBytes); }

std::string Audit::Serialize() const {
  std::string out;
  AppendSized(broken, out);
  AppendLittle(unindexed_until, out);
  for (const Omission& omission : omissions) {
    AppendLittle(omission.row, out);
    out.push_back(static_cast<char>(omission.cause));
    out.push_back(omission.is_prefix ? 1 : 0);
    AppendSized(omission.term, out);
  }
  return out;
}

std::optional<Audit> Audit::Parse(std::string_view bytes) {
  ByteReader reader(bytes);
  Audit audit;
  audit.broken = reader.ShortPrefixed();
  audit.unindexed_until = reader.Little<int64_t>();
  while (!reader.empty()) {
    audit.omissions.push_back({reader.Little<uint32_t>(), static_cast<Cause>(reader.Byte()),
                               reader.Byte() != 0, std::string(reader.ShortPrefixed())});
  }
  if (!reader.ok()) return std::nullopt;
  return audit;
}

absl::StatusOr<std::vector<absl::StatusOr<Audit>>> AuditIndexes(
    const Context& context, const cql::Schema& schema, std::span<const IndexedColumn> indexes,
    const RowNumbering& numbering, sstable::PartitionReader& reader) {
  std::vector<absl::StatusOr<Audit>> audits;
  std::deque<Auditor> auditors;
  sstable::Walk walk;
  for (const auto& [column, codec, index] : indexes) {
    TermsByRow posted;
    if (const absl::Status status = posted.Read(context, *index); !status.ok()) {
      if (IsInterruption(status) || indexes.size() == 1) return status;
      audits.emplace_back(status);
      continue;
    }
    audits.emplace_back(Audit());
    auditors.emplace_back(schema.columns[column], *codec, std::move(posted), numbering,
                          reader.header());
    walk.columns.push_back(column);
  }
  RETURN_IF_ERROR(WalkColumns(
      reader, schema, walk,
      [&](size_t place, const sstable::ColumnRow& row) { auditors[place].Visit(row); }));
  for (size_t place = 0; absl::StatusOr<Audit>& audit : audits) {
    if (audit.ok()) audit = std::move(auditors[place++]).Finish();
  }
  return audits;
}

absl::StatusOr<std::optional<int64_t>> CheckSample(const cql::Schema& schema,
                                                   const IndexedColumn& indexed,
                                                   const RowNumbering& numbering,
                                                   const Sample& sample,
                                                   sstable::PartitionReader& reader) {
  const ColumnIndex& index = *indexed.index;
  RowIds ids(numbering, reader.header(), sample.first_row);
  bool agrees = true;
  int64_t first_end = sstable::kNever;
  std::vector<uint32_t> rows;
  std::map<std::vector<std::string>, std::vector<uint32_t>> rows_by_terms;
  std::vector<std::string> terms;
  const auto visit = [&](size_t, const sstable::ColumnRow& row) {
    const std::optional<uint32_t> id = ids.Next(row);
    if (id) rows.push_back(*id);
    if (id && id == sample.row_with_value && row.cells.empty()) agrees = false;
    for (const sstable::Cell& cell : row.cells) {
      if (!IsAlwaysIndexed(*indexed.codec, cell, terms)) continue;
      if (id) rows_by_terms[terms].push_back(*id);
      agrees &= id.has_value();
      first_end = std::min(first_end, row.last_expiry);
    }
  };
  const sstable::Walk walk = {.columns = {indexed.column},
                              .enough = reader.stream().position() + sample.bytes,
                              .reads_whole_rows = true};
  RETURN_IF_ERROR(WalkColumns(reader, schema, walk, visit));
  if (!agrees) return std::nullopt;
  const IdSet wanted = IdSet::OfSorted(index.row_count(), std::move(rows));
  for (const auto& [spellings, holders] : rows_by_terms) {
    TermRanges ranges;
    for (const std::string& term : spellings) ranges.push_back({term, term + '\0'});
    ASSIGN_OR_RETURN(const Matches matches, index.Find(Unite(std::move(ranges))));
    ASSIGN_OR_RETURN(const IdSet posted, index.Decode(matches, &wanted));
    if (!std::ranges::all_of(holders, [&](uint32_t row) { return posted.Contains(row); }))
      return std::nullopt;
  }
  return first_end;
}

absl::StatusOr<std::optional<LastValue>> FindLastValue(const cql::Schema& schema,
                                                       const IndexedColumn& indexed,
                                                       const RowNumbering& numbering,
                                                       sstable::PartitionReader& reader) {
  const uint64_t last_row = indexed.index->segments().back().last_row;
  std::string wanted;
  if (numbering.clusterings != nullptr) {
    wanted = KeyStore::Cursor(*numbering.clusterings).At(last_row);
  }
  std::optional<LastValue> last;
  std::string clustering;
  std::vector<std::string> terms;
  RETURN_IF_ERROR(WalkColumn(reader, schema, indexed.column, [&](const sstable::ColumnRow& row) {
    if (row.cells.empty()) {
      if (last) ++last->rows_after;
      return;
    }
    last.reset();
    if (row.token != numbering.tokens[last_row] || row.has_deletion) return;
    if (numbering.clusterings != nullptr) {
      ToComparable(reader.header().clustering_types, row.item->clustering, row.item->kind,
                   clustering);
    }
    for (const sstable::Cell& cell : row.cells) {
      if (clustering != wanted || !IsAlwaysIndexed(*indexed.codec, cell, terms)) continue;
      last = {std::max(cell.liveness.expiry, last.value_or(LastValue()).expiry)};
    }
  }));
  return last;
}

}  // namespace saiplan::sai
