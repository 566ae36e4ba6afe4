// The BTI format: Partitions.db is a trie of key prefixes, whose payloads point into Data.db or,
// for a large partition, at its key and row trie in Rows.db.
#include <algorithm>
#include <utility>

#include "base/status.h"
#include "sstable_index/primary_index.h"
#include "sstable_index/trie_cursor.h"

namespace saiplan::sstable {
namespace {

constexpr uint64_t kSignBit = uint64_t{1} << 63;
constexpr char kComponentStart = 0x40;
constexpr int kHasHashByte = 8;
constexpr int kHasOpenDeletion = 8;

int64_t ReadSigned(ByteReader& reader, int size) {
  if (size < 1 || size > 8) {
    reader.Fail();
    return 0;
  }
  const int unused = 64 - 8 * size;
  return static_cast<int64_t>(reader.BigSized(size) << unused) >> unused;
}

// How every key with `token` starts.
std::string PrefixOf(cql::Token token) {
  return kComponentStart + BigBytes(static_cast<uint64_t>(token) ^ kSignBit);
}

class BtiIndex final : public PrimaryIndex {
 public:
  BtiIndex(IndexFile partitions, IndexFile rows, uint64_t root)
      : partitions_(std::move(partitions)), rows_(std::move(rows)), root_(root) {}

  absl::Status ForEach(Visitor visit) const override {
    std::vector<IndexedPartition> batch(kBatchSize);
    TrieCursor cursor(partitions_, root_);
    for (size_t count = kBatchSize; count == kBatchSize;) {
      for (count = 0; count < kBatchSize && cursor.Next(); ++count) {
        if (!Decode(cursor, batch[count])) return MalformedPayload();
      }
      RETURN_IF_ERROR(cursor.status());
      RETURN_IF_ERROR(visit({batch.data(), count}));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<uint64_t>> OffsetsAfter(std::span<const cql::Token> tokens,
                                                     uint64_t data_size,
                                                     TokenFinder find) const override {
    std::vector<uint64_t> offsets;
    offsets.reserve(tokens.size());
    TrieCursor cursor(partitions_, root_);
    IndexedPartition found{cql::kMinToken, cql::kMinToken, data_size};
    for (const cql::Token token : tokens) {
      if (found.low <= token) {
        found = {cql::kMaxToken, cql::kMaxToken, data_size};
        if (token != cql::kMaxToken) RETURN_IF_ERROR(SeekAfter(cursor, token, find, found));
      }
      offsets.push_back(found.offset);
    }
    return offsets;
  }

  absl::StatusOr<std::optional<RowIndex>> RowIndexOf(cql::Token token, uint64_t offset,
                                                     const Header& header) const override {
    TrieCursor cursor(partitions_, root_);
    cursor.Seek(PrefixOf(token));
    IndexedPartition partition;
    std::optional<uint64_t> row_root;
    if (!cursor.Next() || !Decode(cursor, partition, &row_root) || partition.offset != offset ||
        !row_root) {
      return std::nullopt;
    }
    RowIndex index;
    TrieCursor blocks(rows_, *row_root);
    while (blocks.Next()) {
      ByteReader payload = blocks.payload();
      RowIndex::Block& block = index.blocks.emplace_back();
      block.separator = blocks.key();
      block.offset = offset + ReadSigned(payload, blocks.payload_bits() & ~kHasOpenDeletion);
      if ((blocks.payload_bits() & kHasOpenDeletion) != 0) {
        block.open_deletion = ReadDeletion(payload, header.format);
      }
      if (!payload.ok()) return MalformedPayload();
    }
    RETURN_IF_ERROR(blocks.status());
    if (index.blocks.empty()) return MalformedPayload();
    // The last entry points at the byte that ends the partition.
    index.end = index.blocks.back().offset + 1;
    index.blocks.pop_back();
    return index;
  }

 private:
  static absl::Status MalformedPayload() { return Damaged("a trie payload is malformed"); }

  // Leaves `found` alone if no partition has a greater token.
  absl::Status SeekAfter(TrieCursor& cursor, cql::Token token, TokenFinder find,
                         IndexedPartition& found) const {
    cursor.Seek(PrefixOf(token + 1));
    while (cursor.Next()) {
      IndexedPartition partition;
      if (!Decode(cursor, partition)) return MalformedPayload();
      if (partition.low <= token && token < partition.high) {
        ASSIGN_OR_RETURN(partition.low, find(partition));
      }
      if (partition.low > token) {
        found = partition;
        break;
      }
    }
    return cursor.status();
  }

  // A key with its length, and then two numbers of up to nine bytes.
  [[gnu::noinline]] bool NeedEntry(uint64_t position) const {
    return rows_.Need(position, 2) &&
           rows_.Need(position, 20 + ByteReader(rows_.bytes, position).Big<uint16_t>());
  }

  bool Decode(const TrieCursor& cursor, IndexedPartition& partition,
              std::optional<uint64_t>* row_root = nullptr) const {
    ByteReader payload = cursor.payload();
    int size = cursor.payload_bits();
    if (size >= kHasHashByte) {
      payload.Skip(1);
      size -= kHasHashByte - 1;
    }
    const int64_t position = ReadSigned(payload, size);
    if (position >= 0) {
      if (rows_.fetch && !NeedEntry(position)) return false;
      ByteReader entry(rows_.bytes, position);
      partition.low = partition.high = cql::TokenOf(entry.ShortPrefixed());
      const uint64_t base = entry.position();
      partition.offset = entry.VInt();
      const uint64_t root = base + entry.SignedVInt();
      if (row_root != nullptr) *row_root = root;
      return payload.ok() && entry.ok();
    }
    const std::string_view key = cursor.key();
    const size_t known = std::min<size_t>(key.empty() ? 0 : key.size() - 1, 8);
    const uint64_t unknown = known == 8 ? 0 : ~uint64_t{0} >> (8 * known);
    const uint64_t bits = known == 0 ? 0 : ByteReader(key, 1).BigSized(known) << (64 - 8 * known);
    partition = {static_cast<cql::Token>(bits ^ kSignBit),
                 static_cast<cql::Token>((bits | unknown) ^ kSignBit),
                 static_cast<uint64_t>(~position)};
    return key.empty() || key.front() == kComponentStart;
  }

  IndexFile partitions_;
  IndexFile rows_;
  uint64_t root_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PrimaryIndex>> OpenBtiIndex(IndexFile partitions, IndexFile rows) {
  // The footer: where the first and last key lie, the number of keys, and the root.
  const bool has_footer = partitions.Need(partitions.bytes.size() - 24, 24);
  ByteReader footer(partitions.bytes, partitions.bytes.size() - 24);
  const auto keys = footer.Big<uint64_t>();
  footer.Skip(8);
  const auto root = footer.Big<uint64_t>();
  constexpr uint64_t kMostKeyBytes = 2 * (2 + 65535);
  const bool has_keys = has_footer && partitions.Need(keys, kMostKeyBytes);
  ByteReader rest(partitions.bytes, keys);
  rest.ShortPrefixed();
  rest.ShortPrefixed();
  if (!has_keys || !footer.ok() || rest.remaining() != 24 || root >= keys) {
    return Damaged("its footer is malformed");
  }
  return std::make_unique<BtiIndex>(std::move(partitions), std::move(rows), root);
}

}  // namespace saiplan::sstable
