#include <gtest/gtest.h>

#include <map>
#include <random>

#include "sstable_index/chunk_map.h"
#include "sstable_index/primary_index.h"
#include "sstable_index/trie_cursor.h"
#include "tests/support/memory_snapshot.h"

namespace saiplan::sstable {
namespace {

using cql::Must;
using Payloads = std::map<std::string, char>;

// Writes the keys below `prefix` with a random one of the node types that fit, and gives the
// node's position. Cassandra picks the wider types only for files far larger than a fixture.
// NOLINTNEXTLINE(misc-no-recursion)
uint64_t WriteTrie(const Payloads& keys, const std::string& prefix, std::mt19937& random,
                   std::string& file) {
  std::map<uint8_t, uint64_t> children;
  for (const auto& [key, payload] : keys) {
    if (key.size() <= prefix.size() || !key.starts_with(prefix)) continue;
    const auto [child, is_new] = children.try_emplace(key[prefix.size()]);
    if (is_new) child->second = WriteTrie(keys, key.substr(0, prefix.size() + 1), random, file);
  }
  constexpr int kBits[] = {0, 4, 8, 12, 16, 8, 12, 16, 24, 40, 12, 16, 24, 32, 40, 64};
  const uint64_t position = file.size();
  const bool has_payload = keys.contains(prefix);
  const auto fits = [&](int type) {
    if (children.empty() || type == 0) return children.empty() && type == 0;
    return std::bit_width(position - children.begin()->second) <= kBits[type] &&
           (type >= 5 || children.size() == 1) && (!has_payload || (type != 1 && type != 3));
  };
  int type = 0;
  while (!fits(type)) type = static_cast<int>(random() % 16);

  std::vector<bool> bits;
  const auto put = [&](uint64_t value, int count) {
    while (count-- > 0) bits.push_back((value >> count & 1) != 0);
  };
  put(type, 4);
  if (type == 1 || type == 3) {
    put(position - children.begin()->second, kBits[type]);
    put(children.begin()->first, 8);
  } else if (put(has_payload ? 1 : 0, 4); type >= 10) {
    const int first = children.begin()->first;
    const int last = children.rbegin()->first;
    put(first << 8 | (last - first), 16);
    for (int label = first; label <= last; ++label) {
      put(children.contains(label) ? position - children[label] : 0, kBits[type]);
    }
  } else {
    if (type >= 5) put(children.size(), 8);
    for (const auto& [label, child] : children) put(label, 8);
    for (const auto& [label, child] : children) put(position - child, kBits[type]);
  }
  file.resize(position + (bits.size() + 7) / 8);
  for (size_t i = 0; i < bits.size(); ++i) file[position + i / 8] |= bits[i] ? 0x80 >> i % 8 : 0;
  if (has_payload) file.push_back(keys.at(prefix));
  return position;
}

TEST(TrieCursor, AgreesWithAnOrderedMap) {
  std::mt19937 random(1);
  const auto word = [&] {
    std::string text(random() % 5, '\0');
    for (char& letter : text) letter = "\0\1\x80\xFF"[random() % 4];
    return text;
  };
  for (int round = 0; round < 200; ++round) {
    Payloads keys;
    for (int i = 0; i <= round % 25; ++i) keys[word()] = static_cast<char>(i);
    std::string file;
    const uint64_t root = WriteTrie(keys, "", random, file);
    TrieCursor cursor(file, root);
    for (int probe = 0; probe < 10; ++probe) {
      const std::string bound = word();
      cursor.Seek(bound);
      for (const auto& [key, payload] : keys) {
        if (key < bound && !bound.starts_with(key)) continue;
        ASSERT_TRUE(cursor.Next());
        ASSERT_EQ(cursor.key(), key);
        ASSERT_EQ(cursor.payload().Byte(), payload);
      }
      ASSERT_FALSE(cursor.Next());
      ASSERT_TRUE(cursor.status().ok());
    }
  }
}

TEST(TrieCursor, RefusesNodesThatAreShared) {
  // Each node has the one before as both its children: 2^60 paths.
  std::string file("\0\0\0\0\0\0", 6);
  for (int level = 0; level < 60; ++level) file += "\x50\2ab\6\6";
  TrieCursor cursor(file, file.size() - 6);
  EXPECT_FALSE(cursor.Next());
  EXPECT_TRUE(absl::IsDataLoss(cursor.status()));
}

void CheckSeeks(const PrimaryIndex& index, const std::vector<cql::TruePartition>& truth) {
  std::mt19937_64 random(2);
  const auto find = [&](const IndexedPartition& partition) -> absl::StatusOr<cql::Token> {
    return std::ranges::lower_bound(truth, partition.offset, {}, &cql::TruePartition::start)->token;
  };
  for (const size_t step : {1, 7, 300}) {
    std::vector<cql::Token> tokens = {cql::kMinToken, cql::kMaxToken};
    for (size_t i = random() % step; i < truth.size(); i += step) {
      tokens.insert(tokens.end(),
                    {truth[i].token - 1, truth[i].token, static_cast<cql::Token>(random())});
    }
    std::ranges::sort(tokens);
    std::vector<uint64_t> expected;
    for (const cql::Token token : tokens) {
      const auto next = std::ranges::upper_bound(truth, token, {}, &cql::TruePartition::token);
      expected.push_back(next == truth.end() ? truth.back().end : next->start);
    }
    EXPECT_EQ(Must(index.OffsetsAfter(tokens, truth.back().end, find)), expected);
  }
}

TEST(ChunkMap, FileRangesAreTheTouchedChunksJoinedAcrossSmallGaps) {
  std::mt19937 random(2);
  const ChunkMap chunks = Must(ChunkMap::Uncompressed(std::nullopt, (uint64_t{4} << 20) + 5));
  for (int round = 0; round < 300; ++round) {
    const uint64_t step = uint64_t{1} << (12 + round % 9);
    const uint64_t max_gap = round % 4 * chunks.chunk_size();
    std::vector<ByteRange> ranges;
    std::vector<ByteRange> expected;
    for (uint64_t at = round % 2 * step; at < chunks.data_size(); at += random() % step) {
      const uint64_t end = std::min(at + 1 + random() % step, chunks.data_size());
      for (uint64_t chunk = chunks.ChunkAt(at); chunk <= chunks.ChunkAt(end - 1); ++chunk) {
        const ByteRange stored = chunks.FileRange(chunk);
        if (expected.empty() || stored.start > expected.back().end + max_gap) {
          expected.push_back(stored);
        }
        expected.back().end = stored.end;
      }
      ranges.push_back({std::exchange(at, end), end});
    }
    ASSERT_EQ(chunks.FileRanges(ranges, max_gap), expected) << round;
  }
}

TEST(PrimaryIndex, ListsAndSeeksWhereCassandraDoes) {
  const Context context;
  storage::FakeCache cache;
  for (const char* fixture :
       {"people", "people_oa", "people_da", "wide_nb", "wide_da", "cassandra_4"}) {
    const storage::Snapshot snapshot = storage::SnapshotOf(storage::FixtureContents(fixture));
    for (const Files& files : Must(GroupFiles(snapshot.nodes[0].folders[0]))) {
      SCOPED_TRACE(absl::StrCat(fixture, "/", files.prefix()));
      const storage::Blob first = Must(cache.Load(context, files.primary_index()));
      const storage::Blob second = Must(cache.Load(context, *files.summary_or_rows()));
      const std::unique_ptr<PrimaryIndex> index =
          files.is_bti() ? Must(OpenBtiIndex(first, second)) : OpenBigIndex(first, second);
      const auto truth = cql::TruePartitions(fixture, files.data().name());
      size_t count = 0;
      const absl::Status listed = index->ForEach([&](std::span<const IndexedPartition> batch) {
        for (const IndexedPartition& partition : batch) {
          const cql::TruePartition& expected = truth.at(count++);
          EXPECT_EQ(partition.offset, expected.start);
          EXPECT_TRUE(partition.low <= expected.token && expected.token <= partition.high);
        }
        return absl::OkStatus();
      });
      EXPECT_TRUE(listed.ok());
      EXPECT_EQ(count, truth.size());
      CheckSeeks(*index, truth);
    }
  }
}

}  // namespace
}  // namespace saiplan::sstable
