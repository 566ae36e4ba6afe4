#include "planner/layout/offset_table_source.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>
#include <vector>

#include "base/status.h"
#include "cql/comparable.h"

namespace saiplan::planner {
namespace {

using sstable::IndexedPartition;

// An offset table being filled.
class Builder {
 public:
  // Makes room for `entries`. `row_tokens` is null if rows are not to be placed.
  absl::Status Start(const View& view, size_t entries, const sai::PackedArray* row_tokens) {
    row_tokens_ = row_tokens;
    ASSIGN_OR_RETURN(memory_[0], view.Allocate((entries + 1) * sizeof(OffsetTable::Entry)));
    entries_ = memory_[0].Take<OffsetTable::Entry>(entries + 1);
    if (row_tokens == nullptr) return absl::OkStatus();
    ASSIGN_OR_RETURN(memory_[1], view.Allocate((entries + 1) * sizeof(uint32_t)));
    first_rows_ = memory_[1].Take<uint32_t>(entries + 1);
    return absl::OkStatus();
  }

  void Add(cql::Token token, uint64_t offset, uint64_t first_row) {
    if (row_tokens_ != nullptr) first_rows_[size_] = first_row;
    entries_[size_].token = token;
    entries_[size_++].offset = offset;
  }

  OffsetTable Finish(const SSTable& sstable) && {
    Add(cql::kMaxToken, sstable.chunks().data_size(),
        row_tokens_ != nullptr ? row_tokens_->size() : 0);
    OffsetTable offsets = {
        entries_.first(size_), {}, row_tokens_ != nullptr, "", {memory_[0].owner()}};
    if (offsets.has_rows &&
        !std::ranges::equal(first_rows_.first(size_), std::views::iota(size_t{0}, size_))) {
      offsets.first_rows = first_rows_.first(size_);
      offsets.owners[1] = memory_[1].owner();
    }
    return offsets;
  }

 private:
  const sai::PackedArray* row_tokens_ = nullptr;
  std::array<LargeArrays, 2> memory_;
  std::span<OffsetTable::Entry> entries_;
  std::span<uint32_t> first_rows_;
  size_t size_ = 0;
};

// Completes the tokens that BTI cuts short, from the cheapest source that has them.
class TokenFinder {
 public:
  TokenFinder(const View& view, const SSTable& sstable, const sai::PackedArray* row_tokens)
      : view_(view), sstable_(sstable), row_tokens_(row_tokens) {}

  // Partitions must ascend. `number` is the partition's place in the SSTable, if known.
  absl::StatusOr<cql::Token> Find(const IndexedPartition& partition,
                                  std::optional<uint64_t> number) {
    if (row_tokens_ != nullptr) {
      // No other partition has a token between the two bounds.
      if (partition.low != cql::kMinToken) row_ = row_tokens_->UpperBound(partition.low - 1, row_);
      if (row_ < row_tokens_->size() && (*row_tokens_)[row_] <= partition.high) {
        return (*row_tokens_)[row_];
      }
    }
    ASSIGN_OR_RETURN(const cql::Token token, number&& row_tokens_ != nullptr
                                                 ? FromKeyStore(*number)
                                                 : FromData(partition.offset, number.has_value()));
    if (token < partition.low || token > partition.high) {
      return Damaged("the key at offset ", partition.offset, " has another token");
    }
    return token;
  }

 private:
  absl::StatusOr<cql::Token> FromKeyStore(uint64_t number) {
    if (!keys_) {
      ASSIGN_OR_RETURN(store_, sstable_.OpenKeys(view_, sai::SharedPart::kPartitionKeys));
      keys_.emplace(*store_);
    }
    key_.clear();
    if (!cql::UnescapeBytes(keys_->At(number), key_)) return Damaged("SAI lacks key ", number);
    return cql::TokenOf(key_);
  }

  absl::StatusOr<cql::Token> FromData(uint64_t offset, bool reads_all) {
    if (!reader_) {
      // Small partitions put a key in every chunk, so they are worth reading ahead for.
      const bool dense = reads_all && sstable_.statistics().partitions * 4 >
                                          sstable_.chunks().ChunkAt(sstable_.chunks().data_size());
      reader_ = dense ? sstable_.ReadAll(view_) : sstable_.Read(view_, {});
    }
    reader_->stream().Seek({offset, sstable_.chunks().data_size()});
    if (!reader_->ReadPartitionHeader()) return reader_->status();
    return cql::TokenOf(reader_->key());
  }

  const View& view_;
  const SSTable& sstable_;
  const sai::PackedArray* row_tokens_;
  uint64_t row_ = 0;
  std::shared_ptr<const sai::KeyStore> store_;
  std::optional<sai::KeyStore::Cursor> keys_;
  std::string key_;
  std::unique_ptr<sstable::PartitionReader> reader_;
};

// Null if the SSTable has no usable RowToToken.
StatusOrShared<sai::PackedArray> RowTokens(const View& view, const SSTable& sstable) {
  StatusOrShared<sai::PackedArray> tokens = sstable.OpenArray(view, sai::SharedPart::kTokens);
  if (IsInterruption(tokens.status())) return tokens;
  return tokens.ok() && (*tokens)->size() < sai::kMaxRows ? *tokens : nullptr;
}

absl::StatusOr<OffsetTable> ReadWhole(const View& view, const SSTable& sstable,
                                      const sai::PackedArray* row_tokens) {
  const uint64_t expected = sstable.statistics().partitions;
  if (expected >= sai::kMaxRows) return absl::UnimplementedError("it has over 2^31 partitions");
  ASSIGN_OR_RETURN(const auto index, sstable.OpenPrimaryIndex(view));
  const uint64_t rows = row_tokens != nullptr ? row_tokens->size() : 0;
  TokenFinder finder(view, sstable, row_tokens);
  Builder builder;
  RETURN_IF_ERROR(builder.Start(view, expected, row_tokens));
  uint64_t count = 0;
  const auto token_of = [&](uint64_t row) {
    return row < rows ? (*row_tokens)[row] : cql::kMinToken;
  };
  uint64_t row = 0;
  cql::Token row_token = token_of(row);
  OffsetTable::Entry last = {cql::kMinToken, 0};
  RETURN_IF_ERROR(index->ForEach([&](std::span<const IndexedPartition> batch) -> absl::Status {
    for (const IndexedPartition& partition : batch) {
      cql::Token token = partition.low;
      if (row < rows && row_token >= partition.low && row_token <= partition.high) {
        token = row_token;
      } else if (partition.low != partition.high || row_tokens != nullptr) {
        ASSIGN_OR_RETURN(token, finder.Find(partition, count));
      }
      if (count == expected || token < last.token || token == cql::kMinToken ||
          (row < rows && row_token < token) ||
          (count == 0 ? partition.offset != 0 : partition.offset <= last.offset) ||
          partition.offset >= sstable.chunks().data_size()) {
        return Damaged("partition ", count,
                       " is out of order, or not where the other files put it");
      }
      ++count;
      if (std::exchange(last, {token, partition.offset}).token == token) continue;
      builder.Add(token, partition.offset, row);
      if (row_token != token) continue;
      row_token = token_of(++row);
      if (row < rows && row_token <= token)
        row_token = token_of(row = row_tokens->UpperBound(token, row));
    }
    return view.Check();
  }));
  if (count != expected || row != rows) {
    return Damaged("it lists ", count, " partitions, which does not agree with the other files");
  }
  return std::move(builder).Finish(sstable);
}

std::optional<OffsetTable> Parse(const storage::Blob& blob, bool has_rows) {
  ByteReader reader(blob.bytes);
  const auto entries = reader.Little<uint64_t>();
  if (entries == 0 || entries > reader.remaining()) return std::nullopt;
  const std::string_view bytes = reader.Bytes(entries * sizeof(OffsetTable::Entry));
  if (!reader.ok() || (!reader.empty() && reader.remaining() != entries * 4)) return std::nullopt;
  return OffsetTable{
      {reinterpret_cast<const OffsetTable::Entry*>(bytes.data()), entries},
      {reinterpret_cast<const uint32_t*>(reader.rest().data()), reader.remaining() / 4},
      has_rows,
      "",
      {blob.owner},
      blob.mapping};
}

void Store(const View& view, const OffsetTable& offsets, bool at_once) {
  const auto held = std::make_shared<std::pair<std::string, OffsetTable>>("", offsets);
  AppendLittle<uint64_t>(offsets.entries.size(), held->first);
  const auto bytes = [](auto span) {
    return std::string_view(reinterpret_cast<const char*>(span.data()), span.size_bytes());
  };
  view.Store(offsets.key, {held->first, bytes(offsets.entries), bytes(offsets.first_rows)},
             at_once ? nullptr : held);
}

absl::StatusOr<std::string> OffsetTableKey(const View& view, const SSTable& sstable, bool with_rows,
                                           bool check_data) {
  sai::FileGroup files = sstable.PlanningFiles(with_rows);
  // Summary.db is rewritten in place, and a full offset table does not use it.
  if (!sstable.files().is_bti()) files[1] = nullptr;
  return KeyOf(view, absl::StrCat("directory", check_data ? "!" : "", sstable.key()), files);
}

// Checks the key at each offset, and the file's length. Chunks that are themselves damaged prove
// nothing and are passed over; whoever reads them gets the error.
absl::Status CheckOffsetTable(const View& view, const SSTable& sstable,
                              const OffsetTable& offsets) {
  const auto reader = sstable.ReadAll(view);
  sstable::DataStream& stream = reader->stream();
  for (uint32_t entry = 0; entry < offsets.size(); ++entry) {
    stream.Seek(offsets.BytesOf(entry, entry + 1));
    const bool read = reader->ReadPartitionHeader();
    if (!read && !absl::IsDataLoss(reader->status())) return reader->status();
    if (read ? cql::TokenOf(reader->key()) != offsets.entries[entry].token
             : !stream.hit_bad_checksum()) {
      return Damaged("it puts a partition at offset ", offsets.entries[entry].offset, " of ",
                     sstable.data().name(), ", which has no such partition there",
                     read ? "" : absl::StrCat(" (", reader->status().message(), ")"));
    }
  }
  const uint64_t size = sstable.chunks().data_size();
  stream.Seek({size - 1, size});
  const absl::Status last = stream.Require(1);
  // Only its last checksum tells whether an uncompressed file is whole.
  const bool is_compressed = sstable.chunks().codec() != sstable::Codec::kUncompressed;
  return is_compressed && stream.hit_bad_checksum() ? absl::OkStatus() : last;
}

// Without SAI only their order vouches for the keys of Index.db, and among few that says little.
bool HasFewKeys(const SSTable& sstable) {
  return sstable.data().is_local() && sstable.statistics().partitions <= 2000;
}

StatusOrShared<OffsetTable> GetOrBuild(const View& view, const SSTable& sstable, bool with_rows,
                                       bool check_data) {
  ASSIGN_OR_RETURN(const std::string key, OffsetTableKey(view, sstable, with_rows, check_data));
  return view.Get<OffsetTable>(key, [&](const View& maker) -> absl::StatusOr<OffsetTable> {
    const auto load = [&]() -> std::optional<OffsetTable> {
      const std::optional<storage::Blob> blob = maker.LoadStored(key);
      std::optional<OffsetTable> kept = blob ? Parse(*blob, with_rows) : std::nullopt;
      if (kept) kept->key = key;
      return kept;
    };
    if (std::optional<OffsetTable> kept = load()) return *std::move(kept);
    std::shared_ptr<const sai::PackedArray> row_tokens;
    if (with_rows) {
      ASSIGN_OR_RETURN(row_tokens, RowTokens(maker, sstable));
      if (!row_tokens) return absl::NotFoundError("RowToToken is of no use");
    }
    ASSIGN_OR_RETURN(OffsetTable offsets, ReadWhole(maker, sstable, row_tokens.get()));
    if (check_data) RETURN_IF_ERROR(CheckOffsetTable(maker, sstable, offsets));
    RETURN_IF_ERROR(maker.CheckFiles());
    offsets.key = key;
    // Past this share of the heap, offset tables move to the cache's files at once.
    const bool spills =
        view.memory().bytes() + offsets.entries.size_bytes() > view.memory().capacity() / 8;
    Store(maker, offsets, spills);
    return spills ? load().value_or(offsets) : offsets;
  });
}

}  // namespace

StatusOrShared<OffsetTable> FullOffsetTable(const View& view, const SSTable& sstable,
                                            bool check_data) {
  if (sstable.sai_status().ok()) {
    StatusOrShared<OffsetTable> offsets = GetOrBuild(view, sstable, true, check_data);
    if (offsets.ok() || IsInterruption(offsets.status())) return offsets;
    // If SAI and the primary index disagree, Data.db tells which of them is wrong.
    check_data = check_data || absl::IsDataLoss(offsets.status());
  }
  StatusOrShared<OffsetTable> offsets =
      GetOrBuild(view, sstable, false, check_data || HasFewKeys(sstable));
  if (!absl::IsDataLoss(offsets.status())) return offsets;
  return About(absl::StrCat(sstable.files().primary_index().location(),
                            sstable.files().is_bti() ? " or its Rows.db" : ""),
               offsets.status());
}

std::shared_ptr<const OffsetTable> KeptOffsetTable(const View& view, const SSTable& sstable,
                                                   bool check_data) {
  const bool with_rows = sstable.sai_status().ok();
  const auto key =
      OffsetTableKey(view, sstable, with_rows, check_data || (!with_rows && HasFewKeys(sstable)));
  return key.ok() ? view.Find<OffsetTable>(*key) : nullptr;
}

absl::StatusOr<OffsetTable> SampleOffsetTable(const View& view, const SSTable& sstable,
                                              std::span<const cql::Token> cuts, bool with_rows,
                                              bool by_pages) {
  std::shared_ptr<const sai::PackedArray> row_tokens;
  if (with_rows) {
    ASSIGN_OR_RETURN(row_tokens, RowTokens(view, sstable));
  }
  // The ring ends where Data.db does. Seeking that only checks the index, which is not worth
  // requests.
  const bool skips_end = by_pages && cuts.back() == cql::kMaxToken;
  if (skips_end) cuts = cuts.first(cuts.size() - 1);
  ASSIGN_OR_RETURN(const auto index,
                   cuts.empty() ? nullptr : sstable.OpenPrimaryIndex(view, by_pages));
  TokenFinder finder(view, sstable, row_tokens.get());
  const uint64_t data_size = sstable.chunks().data_size();
  Builder builder;
  RETURN_IF_ERROR(builder.Start(view, cuts.size() + 1, row_tokens.get()));
  uint64_t offset = 0;
  uint64_t row = 0;
  for (size_t done = 0; done < cuts.size(); done += sstable::PrimaryIndex::kBatchSize) {
    RETURN_IF_ERROR(view.Check());
    const auto batch =
        cuts.subspan(done, std::min(cuts.size() - done, sstable::PrimaryIndex::kBatchSize));
    ASSIGN_OR_RETURN(const std::vector<uint64_t> ends,
                     index->OffsetsAfter(batch, data_size, [&](const IndexedPartition& partition) {
                       return finder.Find(partition, std::nullopt);
                     }));
    for (size_t i = 0; i < batch.size(); ++i) {
      const uint64_t end_row = row_tokens ? row_tokens->UpperBound(batch[i], row) : 0;
      if (ends[i] < offset || ends[i] > data_size || (ends[i] == offset && end_row != row)) {
        return Damaged("the primary index is out of order, or does not agree with RowToToken");
      }
      if (ends[i] == offset) continue;
      builder.Add(batch[i], std::exchange(offset, ends[i]), std::exchange(row, end_row));
    }
  }
  if (skips_end && offset < data_size) builder.Add(cql::kMaxToken, offset, row);
  return std::move(builder).Finish(sstable);
}

}  // namespace saiplan::planner
