#include "planner/layout/data_check.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "base/status.h"
#include "planner/layout/offset_table_source.h"

namespace saiplan::planner {
namespace {

// Past this share of a partition's blocks, it pays to check them all once.
constexpr size_t kBlocksPerRowCheckedAlone = 16;

struct Checked {
  static size_t memory() { return 0; }
};

uint64_t OffsetAfter(const OffsetTable& offsets, cql::Token cut) {
  return offsets.entries[offsets.UpperBound(cut)].offset;
}

// Where a partition starts that lies a few before `offset`, the end of the tokens up to `cut`.
absl::StatusOr<uint64_t> StartBefore(const View& view, const SSTable& sstable, cql::Token cut,
                                     uint64_t offset, bool by_pages) {
  const cql::TokenRange tokens = sstable.StatedTokens(view);
  cut = std::min(cut, tokens.end);
  const uint64_t spacing = tokens.width() / (sstable.statistics().partitions + 1);
  for (uint64_t step = spacing | 1; step != 0 && step < cql::TokenRange{.end = cut}.width();
       step *= 2) {
    const std::array cuts = {static_cast<cql::Token>(cut - step), cql::kMaxToken};
    ASSIGN_OR_RETURN(const OffsetTable earlier,
                     SampleOffsetTable(view, sstable, cuts, /*with_rows=*/false, by_pages));
    if (OffsetAfter(earlier, cuts[0]) < offset) return OffsetAfter(earlier, cuts[0]);
  }
  return 0;
}

// Whether SAI's shared files show that no partition lies between a row and the one before it.
bool IsGapless(const sai::PackedArray& partitions, uint64_t row, uint64_t partition_count) {
  if (row > partitions.size()) return false;
  const uint64_t next = row < partitions.size() ? partitions[row] : partition_count;
  return std::cmp_equal(next, row > 0 ? partitions[row - 1] + 1 : 0);
}

// Checks where the partitions above `cut` start, by the keys on both sides, and that none of them
// lies up to `empty_until`.
absl::Status CheckCut(const View& view, const SSTable& sstable, const OffsetTable& offsets,
                      cql::Token cut, cql::Token empty_until, bool by_pages) {
  const uint64_t offset = OffsetAfter(offsets, cut);
  const uint64_t size = sstable.chunks().data_size();
  if (empty_until == cql::kMinToken ? offset == 0 : cut == cql::kMaxToken && offset == size) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const auto primary, sstable.OpenPrimaryIndex(view, by_pages));
  ASSIGN_OR_RETURN(uint64_t start,
                   offset == 0 ? 0 : StartBefore(view, sstable, cut, offset, by_pages));
  const auto reader = sstable.Read(view, {});
  sstable::DataStream& stream = reader->stream();
  for (stream.Seek({start, size}); start < size && start <= offset; start = stream.position()) {
    if (!reader->ReadPartitionHeader()) return reader->status();
    const cql::Token token = cql::TokenOf(reader->key());
    if (token > empty_until && start == offset) return absl::OkStatus();
    if (token > cut || start == offset) break;
    ASSIGN_OR_RETURN(const auto rows, primary->RowIndexOf(token, start, sstable.header()));
    if (rows && !rows->blocks.empty() && rows->blocks.back().offset > start) {
      stream.Seek({rows->blocks.back().offset, size});
    }
    do {
      if (!reader->ReadItem()) return reader->status();
    } while (!reader->item().is_end());
  }
  if (start == size && offset == size) return absl::OkStatus();
  return Damaged("it misplaces a partition near offset ", offset, " of ", sstable.data().name());
}

absl::Status CheckMisses(const View& view, const SSTable& sstable, const OffsetTable& offsets,
                         std::span<const cql::Token> cuts, bool by_pages) {
  const uint64_t count = sstable.statistics().partitions;
  std::shared_ptr<const sai::PackedArray> partitions;
  if (offsets.has_rows) {
    // The offset table agrees with RowToToken, so only a partition with no row id can be missing.
    if (!sstable.has_clustering() && offsets.FirstRow(offsets.size()) == count) {
      return absl::OkStatus();
    }
    partitions = sstable.OpenArray(view, sai::SharedPart::kPartitions).value_or(nullptr);
  }
  uint32_t entry = 0;
  for (size_t i = 1; i < cuts.size(); ++i) {
    if (cql::TokenRange{cuts[i - 1], cuts[i]}.width() != 1) continue;
    while (offsets.entries[entry].token <= cuts[i - 1]) ++entry;
    if ((entry < offsets.size() && offsets.entries[entry].token == cuts[i]) ||
        (partitions && IsGapless(*partitions, offsets.FirstRow(entry), count))) {
      continue;
    }
    RETURN_IF_ERROR(CheckCut(view, sstable, offsets, cuts[i - 1], cuts[i], by_pages));
  }
  return absl::OkStatus();
}

// Checks the blocks from `first` to the start of `last`. The tombstone open at `first` is believed.
absl::Status CheckBlocks(const View& view, const SSTable& sstable, sstable::ByteRange partition,
                         const sstable::RowIndex& index, size_t first, size_t last) {
  const std::vector<sstable::RowIndex::Block>& blocks = index.blocks;
  const auto reader = sstable.Read(view, {});
  sstable::DataStream& stream = reader->stream();
  stream.Seek(partition);
  if (!reader->ReadPartitionHeader()) return reader->status();
  if (!sstable.header().static_columns.empty() && !reader->ReadItem()) return reader->status();
  bool agrees = !blocks.empty() && blocks.front().offset == stream.position();
  int64_t open_deletion = sstable::kNoTimestamp;
  if (agrees && first > 0) {
    stream.Seek({blocks[first].offset, partition.end});
    open_deletion = blocks[first].open_deletion;
  }
  std::string previous;
  bool follows_row = false;
  for (size_t next = first; agrees;) {
    if (next < blocks.size() && blocks[next].offset <= stream.position()) {
      const sstable::RowIndex::Block& block = blocks[next++];
      agrees = block.offset == stream.position() && block.open_deletion == open_deletion &&
               (follows_row ? previous < block.separator : previous <= block.separator);
    }
    if (!reader->ReadItem()) return reader->status();
    const sstable::Item& item = reader->item();
    if (item.is_end()) {
      if (agrees && next == blocks.size()) return absl::OkStatus();
      break;
    }
    follows_row = !item.is_marker();
    if (item.is_marker()) open_deletion = item.open_deletion;
    ToComparable(sstable.header().clustering_types, item.clustering, item.kind, previous);
    agrees = agrees && next > 0 && blocks[next - 1].separator <= previous;
    if (agrees && next > last) return absl::OkStatus();
  }
  return Damaged("the row index of the partition at offset ", partition.start, " of ",
                 sstable.data().location(), " does not agree with its rows");
}

}  // namespace

absl::Status CheckSample(const View& view, const SSTable& sstable, const OffsetTable& offsets,
                         std::span<const cql::Token> cuts, std::span<const cql::TokenRange> spans,
                         bool by_pages) {
  for (const cql::TokenRange span : spans) {
    for (const cql::Token cut : {span.start, span.end}) {
      if (!std::ranges::binary_search(cuts, cut)) continue;
      RETURN_IF_ERROR(CheckCut(view, sstable, offsets, cut, cut, by_pages));
    }
  }
  return CheckMisses(view, sstable, offsets, cuts, by_pages);
}

absl::Status CheckRowIndex(const View& view, const SSTable& sstable, sstable::ByteRange partition,
                           const sstable::RowIndex& index) {
  return CheckBlocks(view, sstable, partition, index, 0, index.blocks.size());
}

absl::Status CheckRowIndexAt(const View& view, const SSTable& sstable, sstable::ByteRange partition,
                             const sstable::RowIndex& index, std::span<const std::string> rows) {
  if (rows.size() * kBlocksPerRowCheckedAlone > index.blocks.size()) {
    ASSIGN_OR_RETURN(const std::string key,
                     KeyOf(view, absl::StrCat("blocks", sstable.key(), partition.start),
                           sstable.PrimaryIndexFiles()));
    const auto check = [&](const View& maker) -> absl::StatusOr<Checked> {
      RETURN_IF_ERROR(CheckRowIndex(maker, sstable, partition, index));
      RETURN_IF_ERROR(maker.CheckFiles());
      return Checked();
    };
    return view.Get<Checked>(key, check).status();
  }
  for (const std::string& row : rows) {
    const size_t after =
        std::ranges::upper_bound(index.blocks, row, {}, &sstable::RowIndex::Block::separator) -
        index.blocks.begin();
    RETURN_IF_ERROR(
        CheckBlocks(view, sstable, partition, index, after - std::min<size_t>(after, 3), after));
  }
  return absl::OkStatus();
}

}  // namespace saiplan::planner
