#include "planner/directory.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>
#include <vector>

#include "base/status.h"
#include "cql/comparable.h"
#include "planner/data_check.h"
#include "planner/workspace.h"

namespace saiplan::planner {
namespace {

using sstable::IndexedPartition;

struct Arrays {
  std::vector<Directory::Entry> entries;
  std::vector<uint32_t> first_rows;
};

// Completes the tokens that BTI cuts short, from the cheapest source that has them.
class TokenFinder {
 public:
  TokenFinder(const Context& context, const SSTable& sstable, const sai::PackedArray* row_tokens)
      : context_(context), sstable_(sstable), row_tokens_(row_tokens) {}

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
      ASSIGN_OR_RETURN(store_, sstable_.OpenKeys(context_, sai::Shared::kPartitionKeys));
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
      reader_ = dense ? sstable_.ReadAll(context_) : sstable_.Read(context_, {});
    }
    reader_->stream().Seek({offset, sstable_.chunks().data_size()});
    if (!reader_->ReadPartitionHeader()) return reader_->status();
    return cql::TokenOf(reader_->key());
  }

  const Context& context_;
  const SSTable& sstable_;
  const sai::PackedArray* row_tokens_;
  uint64_t row_ = 0;
  std::shared_ptr<const sai::KeyStore> store_;
  std::optional<sai::KeyStore::Cursor> keys_;
  std::string key_;
  std::unique_ptr<sstable::PartitionReader> reader_;
};

// Null if the SSTable has no usable RowToToken.
Shared<sai::PackedArray> RowTokens(const Context& context, const SSTable& sstable) {
  Shared<sai::PackedArray> tokens = sstable.OpenArray(context, sai::Shared::kTokens);
  if (IsInterruption(tokens.status())) return tokens;
  return tokens.ok() && (*tokens)->size() < sai::kMaxRows ? *tokens : nullptr;
}

Directory Finish(Arrays arrays, const SSTable& sstable, const sai::PackedArray* row_tokens) {
  arrays.entries.push_back({cql::kMaxToken, sstable.chunks().data_size()});
  if (row_tokens != nullptr) arrays.first_rows.push_back(row_tokens->size());
  if (std::ranges::equal(arrays.first_rows, std::views::iota(size_t{0}, arrays.entries.size()))) {
    arrays.first_rows = std::vector<uint32_t>();
  }
  auto owner = std::make_shared<const Arrays>(std::move(arrays));
  return {owner->entries, owner->first_rows, row_tokens != nullptr, "", owner};
}

absl::StatusOr<Directory> ReadWhole(const Context& context, const SSTable& sstable,
                                    const sai::PackedArray* row_tokens) {
  const uint64_t expected = sstable.statistics().partitions;
  if (expected >= sai::kMaxRows) return absl::UnimplementedError("it has over 2^31 partitions");
  ASSIGN_OR_RETURN(const auto index, sstable.OpenPrimaryIndex(context));
  const uint64_t rows = row_tokens != nullptr ? row_tokens->size() : 0;
  TokenFinder finder(context, sstable, row_tokens);
  Arrays arrays;
  arrays.entries.reserve(expected + 1);
  arrays.first_rows.reserve(row_tokens != nullptr ? expected + 1 : 0);
  uint64_t count = 0;
  const auto token_of = [&](uint64_t row) {
    return row < rows ? (*row_tokens)[row] : cql::kMinToken;
  };
  uint64_t row = 0;
  cql::Token row_token = token_of(row);
  Directory::Entry last = {cql::kMinToken, 0};
  RETURN_IF_ERROR(index->ForEach([&](std::span<const IndexedPartition> batch) -> absl::Status {
    for (const IndexedPartition& partition : batch) {
      cql::Token token = partition.low;
      if (row < rows && row_token >= partition.low && row_token <= partition.high) {
        token = row_token;
      } else if (partition.low != partition.high || row_tokens != nullptr) {
        ASSIGN_OR_RETURN(token, finder.Find(partition, count));
      }
      if (token < last.token || token == cql::kMinToken || (row < rows && row_token < token) ||
          (count == 0 ? partition.offset != 0 : partition.offset <= last.offset) ||
          partition.offset >= sstable.chunks().data_size()) {
        return Damaged("partition ", count,
                       " is out of order, or not where the other files put it");
      }
      ++count;
      if (std::exchange(last, {token, partition.offset}).token == token) continue;
      if (row_tokens != nullptr) arrays.first_rows.push_back(row);
      // Not a copy of `last`, whose load as a whole would wait for the stores of its halves.
      Directory::Entry& entry = arrays.entries.emplace_back();
      entry.token = token;
      entry.offset = partition.offset;
      if (row_token != token) continue;
      row_token = token_of(++row);
      if (row < rows && row_token <= token)
        row_token = token_of(row = row_tokens->UpperBound(token, row));
    }
    return context.Check();
  }));
  if (count != expected || row != rows) {
    return Damaged("it lists ", count, " partitions, which does not agree with the other files");
  }
  return Finish(std::move(arrays), sstable, row_tokens);
}

std::optional<Directory> Parse(const storage::Blob& blob, bool has_rows) {
  ByteReader reader(blob.bytes);
  const auto entries = reader.Little<uint64_t>();
  if (entries == 0 || entries > reader.remaining()) return std::nullopt;
  const std::string_view bytes = reader.Bytes(entries * sizeof(Directory::Entry));
  if (!reader.ok() || (!reader.empty() && reader.remaining() != entries * 4)) return std::nullopt;
  return Directory{
      {reinterpret_cast<const Directory::Entry*>(bytes.data()), entries},
      {reinterpret_cast<const uint32_t*>(reader.rest().data()), reader.remaining() / 4},
      has_rows,
      "",
      blob.owner,
      blob.is_mapped};
}

void Store(storage::Cache& cache, const Directory& directory) {
  std::string count;
  AppendLittle<uint64_t>(directory.entries.size(), count);
  const auto view = [](auto span) {
    return std::string_view(reinterpret_cast<const char*>(span.data()), span.size_bytes());
  };
  cache.Put(directory.key, std::array<std::string_view, 3>{count, view(directory.entries),
                                                           view(directory.first_rows)});
}

absl::StatusOr<std::string> DirectoryKey(const Context& context, const SSTable& sstable,
                                         bool with_rows, bool check_data) {
  sai::FileGroup files = DirectoryFiles(sstable);
  // Summary.db is rewritten in place, and a full directory does not use it.
  if (!sstable.files().is_bti()) files[1] = nullptr;
  if (!with_rows) files.resize(2);
  return KeyOf(context, absl::StrCat("directory", check_data ? "!" : "", sstable.key()), files);
}

// Without SAI only their order vouches for the keys of Index.db, and among few that says little.
bool HasFewKeys(const SSTable& sstable) {
  return sstable.data().is_local() && sstable.statistics().partitions <= 2000;
}

Shared<Directory> GetOrBuild(const Context& context, const SSTable& sstable, bool with_rows,
                             bool check_data) {
  Workspace& workspace = sstable.workspace();
  ASSIGN_OR_RETURN(const std::string key, DirectoryKey(context, sstable, with_rows, check_data));
  return workspace.memory().Get<Directory>(context, key, [&]() -> absl::StatusOr<Directory> {
    const auto load = [&]() -> std::optional<Directory> {
      const std::optional<storage::Blob> blob = workspace.cache().Get(context, key);
      std::optional<Directory> kept = blob ? Parse(*blob, with_rows) : std::nullopt;
      if (kept) kept->key = key;
      return kept;
    };
    if (std::optional<Directory> kept = load()) return *std::move(kept);
    std::shared_ptr<const sai::PackedArray> row_tokens;
    if (with_rows) {
      ASSIGN_OR_RETURN(row_tokens, RowTokens(context, sstable));
      if (!row_tokens) return absl::NotFoundError("RowToToken is of no use");
    }
    ASSIGN_OR_RETURN(Directory directory, ReadWhole(context, sstable, row_tokens.get()));
    if (check_data) RETURN_IF_ERROR(CheckDirectory(context, sstable, directory));
    RETURN_IF_ERROR(CheckMappings(context));
    directory.key = key;
    const auto store = [&workspace, directory](const Context&) {
      Store(workspace.cache(), directory);
    };
    // Past this share of the heap, directories move to the cache's files at once.
    const bool spills =
        workspace.memory().bytes() + directory.memory() > workspace.memory().budget() / 8;
    if (spills || !workspace.RunLater(store)) store(context);
    return spills ? load().value_or(directory) : directory;
  });
}

}  // namespace

uint32_t Directory::UpperBound(cql::Token token) const {
  const std::span<const Entry> real = entries.first(size());
  return std::ranges::upper_bound(real, token, {}, &Entry::token) - real.begin();
}

sai::FileGroup DirectoryFiles(const SSTable& sstable) {
  sai::FileGroup files = sstable.PrimaryIndexFiles();
  if (!sstable.sai_status().ok()) return files;
  for (const auto* file : sai::FilesOf(sstable.files(), sai::Shared::kTokens))
    files.push_back(file);
  return files;
}

Shared<Directory> FullDirectory(const Context& context, const SSTable& sstable, bool check_data) {
  if (sstable.sai_status().ok()) {
    Shared<Directory> directory = GetOrBuild(context, sstable, true, check_data);
    if (directory.ok() || IsInterruption(directory.status())) return directory;
    // If SAI and the primary index disagree, Data.db tells which of them is wrong.
    check_data = check_data || absl::IsDataLoss(directory.status());
  }
  Shared<Directory> directory =
      GetOrBuild(context, sstable, false, check_data || HasFewKeys(sstable));
  if (!absl::IsDataLoss(directory.status())) return directory;
  return About(absl::StrCat(sstable.files().primary_index().location(),
                            sstable.files().is_bti() ? " or its Rows.db" : ""),
               directory.status());
}

std::shared_ptr<const Directory> KeptDirectory(const Context& context, const SSTable& sstable,
                                               bool check_data) {
  const bool with_rows = sstable.sai_status().ok();
  const auto key =
      DirectoryKey(context, sstable, with_rows, check_data || (!with_rows && HasFewKeys(sstable)));
  return key.ok() ? sstable.workspace().memory().Find<Directory>(*key) : nullptr;
}

absl::StatusOr<Directory> SampleDirectory(const Context& context, const SSTable& sstable,
                                          std::span<const cql::Token> cuts, bool with_rows) {
  std::shared_ptr<const sai::PackedArray> row_tokens;
  if (with_rows) {
    ASSIGN_OR_RETURN(row_tokens, RowTokens(context, sstable));
  }
  ASSIGN_OR_RETURN(const auto index, sstable.OpenPrimaryIndex(context));
  TokenFinder finder(context, sstable, row_tokens.get());
  const uint64_t data_size = sstable.chunks().data_size();
  Arrays arrays;
  uint64_t offset = 0;
  uint64_t row = 0;
  for (size_t done = 0; done < cuts.size(); done += sstable::PrimaryIndex::kBatchSize) {
    RETURN_IF_ERROR(context.Check());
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
      arrays.entries.push_back({batch[i], std::exchange(offset, ends[i])});
      if (row_tokens) arrays.first_rows.push_back(std::exchange(row, end_row));
    }
  }
  return Finish(std::move(arrays), sstable, row_tokens.get());
}

}  // namespace saiplan::planner
