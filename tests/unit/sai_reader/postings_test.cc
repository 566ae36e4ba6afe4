#include <gtest/gtest.h>

#include <random>
#include <set>

#include "cql/comparable.h"
#include "sai_reader/column_index.h"
#include "sai_reader/components.h"
#include "sai_reader/unpack.h"
#include "tests/support/memory_snapshot.h"

namespace saiplan::sai {
namespace {

using cql::Must;

// With the padding that a segment's footer gives.
std::string Pack(const std::vector<uint64_t>& values, size_t bits) {
  std::string bytes((values.size() * bits + 7) / 8 + kReadablePadding, '\0');
  for (size_t bit = 0; bit < values.size() * bits; ++bit) {
    bytes[bit / 8] |= static_cast<char>((values[bit / bits] >> bit % bits & 1) << bit % 8);
  }
  return bytes;
}

TEST(PackedInts, ReadsLucenesWidthsAndRefusesOthers) {
  const std::set<size_t> widths = {0, 1, 2, 4, 8, 12, 16, 20, 24, 28, 32, 40, 48, 56, 64};
  std::mt19937_64 random(1);
  for (size_t bits = 0; bits <= 64; ++bits) {
    std::vector<uint64_t> values(37);
    for (uint64_t& value : values) value = bits == 0 ? 0 : random() >> (64 - bits);
    const std::string bytes = Pack(values, bits);
    ByteReader reader(bytes);
    const PackedInts packed(reader, bits, values.size());
    ASSERT_EQ(reader.ok(), widths.contains(bits));
    if (!reader.ok()) continue;
    EXPECT_EQ(reader.remaining(), kReadablePadding);
    for (size_t i = 0; i < values.size(); ++i) ASSERT_EQ(packed[i], values[i]) << bits;
  }
}

TEST(UnpackGaps, GivesRunningSumsAtEachWidth) {
  std::mt19937_64 random(2);
  for (uint32_t bits = 1; bits <= kMaxUnpackedBits; ++bits) {
    for (const uint64_t least : {uint64_t{0}, ~uint64_t{0}}) {
      std::vector<uint64_t> gaps(kPostingBlockSize);
      std::vector<uint32_t> expected;
      uint32_t sum = kMaxRows - 1;
      for (uint64_t& gap : gaps) expected.push_back(sum += gap = (random() | least) >> (64 - bits));
      std::vector<uint32_t> rows(kPostingBlockSize);
      UnpackGaps(storage::BlobOf(Pack(gaps, bits)).bytes.data(), bits, kMaxRows - 1, rows.data());
      ASSERT_EQ(rows, expected) << bits;
    }
  }
}

// The first SSTable of a fixture.
struct Opened {
  explicit Opened(std::string_view fixture)
      : snapshot(storage::SnapshotOf(storage::FixtureContents(fixture))),
        files(Must(sstable::GroupFiles(snapshot.nodes[0].folders[0])).front()) {}

  std::vector<Component> Read(const FileGroup& group) {
    std::vector<Component> components;
    for (const storage::File* file : group)
      components.push_back({file->name(), Must(cache.Load(context, *file))});
    return components;
  }
  PackedArray Array(SharedPart part) { return Must(OpenArray(Read(FilesOf(files, part)), part)); }

  Context context;
  storage::FakeCache cache;
  storage::Snapshot snapshot;
  sstable::Files files;
};

TEST(SharedFiles, GiveCassandrasTokensAndKeys) {
  for (const char* fixture : {"people", "segments", "wide_da"}) {
    Opened opened(fixture);
    const auto truth = cql::TruePartitions(fixture, opened.files.data().name());
    const PackedArray tokens = opened.Array(SharedPart::kTokens);
    const PackedArray partitions = opened.Array(SharedPart::kPartitions);
    const KeyStore keys =
        Must(OpenKeys(opened.Read(FilesOf(opened.files, SharedPart::kPartitionKeys))));
    ASSERT_GE(tokens.size(), truth.size());
    KeyStore::Cursor cursor(keys);
    std::mt19937 random(3);
    for (int probe = 0; probe < 1000; ++probe) {
      const uint64_t row = probe == 0 ? tokens.size() - 1 : random() % tokens.size();
      const cql::TruePartition& partition = truth.at(partitions[row]);
      ASSERT_EQ(tokens[row], partition.token);
      std::string key;
      ASSERT_TRUE(cql::UnescapeBytes(cursor.At(partitions[row]), key));
      ASSERT_EQ(key, partition.key);
      const uint64_t end = tokens.UpperBound(partition.token, random() % (row + 1));
      ASSERT_EQ(tokens[end - 1], partition.token);
      ASSERT_TRUE(end == tokens.size() || tokens[end] > partition.token);
    }
  }
}

TEST(SharedFiles, FindEachClusteringAndNoOther) {
  for (const char* fixture : {"wide_da", "descending"}) {
    Opened opened(fixture);
    const PackedArray partitions = opened.Array(SharedPart::kPartitions);
    const KeyStore store =
        Must(OpenKeys(opened.Read(FilesOf(opened.files, SharedPart::kClusterings))));
    KeyStore::Cursor cursor(store);
    std::vector<std::string> keys;
    for (uint64_t row = 0; row < store.size(); ++row) keys.emplace_back(cursor.At(row));
    std::mt19937 random(5);
    for (int probe = 0; probe < 2000; ++probe) {
      const uint64_t row = random() % keys.size();
      const uint64_t begin = partitions.UpperBound(partitions[row] - 1);
      const uint64_t end = partitions.UpperBound(partitions[row]);
      std::string key = keys[probe % 4 == 0 ? random() % keys.size() : row];
      if (probe % 4 == 1) key.resize(random() % (key.size() + 2));
      if (probe % 4 == 2) ++key[random() % key.size()];
      uint64_t expected = begin;
      while (expected < end && keys[expected] != key) ++expected;
      ASSERT_EQ(cursor.Find(key, begin, end).value_or(end), expected);
    }
    EXPECT_TRUE(cursor.ok());
  }
}

// A probe takes subtrees' lists and skips blocks; listing every term does neither.
void CheckProbes(const ColumnIndex& index) {
  std::vector<std::pair<std::string, uint32_t>> postings;
  ASSERT_TRUE(index
                  .ForEachTerm([&](std::string_view term, std::span<const uint32_t> rows) {
                    for (const uint32_t row : rows) postings.emplace_back(term, row);
                  })
                  .ok());
  ASSERT_FALSE(postings.empty());
  std::mt19937 random(4);
  const auto bound = [&] {
    return postings[random() % postings.size()].first + std::string(random() % 2, '\0');
  };
  for (int probe = 0; probe < 24; ++probe) {
    TermRange range = {probe % 4 == 0 ? "" : bound(), bound()};
    if (probe % 4 == 1) range.high.reset();
    if (probe % 4 == 2) range.high = range.low + '\0';
    if (range.high && *range.high < range.low) std::swap(range.low, *range.high);
    std::vector<bool> expected(index.row_count());
    for (const auto& [term, row] : postings) {
      if (term >= range.low && (!range.high || term < *range.high)) expected[row] = true;
    }
    IdSet::Builder builder(index.row_count(), 0);
    for (int i = 0; i < 5; ++i) builder.Add(random() % index.row_count());
    const IdSet wanted = std::move(builder).Build();
    const Matches matches = Must(index.Find({range}));
    const IdSet all = Must(index.Decode(matches));
    const IdSet some = Must(index.Decode(matches, &wanted));
    for (uint32_t row = 0; row < index.row_count(); ++row) {
      ASSERT_EQ(all.Contains(row), expected[row]) << probe;
      ASSERT_TRUE(some.Contains(row) ? expected[row] : !expected[row] || !wanted.Contains(row));
    }
  }
}

// A list of one whole block of four-bit gaps, whose summary says that it ends at `last`.
std::string DenseList(uint8_t base, const std::vector<uint64_t>& gaps, uint64_t last,
                      uint64_t& summary) {
  std::string file = {static_cast<char>(base), 4};
  file += Pack(gaps, 4);
  summary = file.size();
  file += std::string("\x80\x01\x80\x01\x01\x01\x00\x10", 8);
  return file + Pack({last}, 16);
}

TEST(PostingList, DenseBlocksSetTheirRowsAndNoOthers) {
  std::mt19937 random(5);
  for (int round = 0; round < 500; ++round) {
    const uint8_t base = random() % 128;
    std::vector<uint64_t> gaps;
    std::set<uint32_t> expected;
    for (uint32_t row = base; gaps.size() < kPostingBlockSize; expected.insert(row)) {
      row += gaps.emplace_back(round == 0 ? 15 : random() % (1 + round % 16));
    }
    for (const uint32_t error : {0, 1}) {
      const uint32_t last = *expected.rbegin() + error;
      uint64_t summary = 0;
      const std::string body = DenseList(base, gaps, last, summary);
      const PostingFile file = {body, 0, last + 1};
      IdSet::Builder rows(file.row_count, file.row_count);
      ASSERT_EQ(Must(PostingList::Open(file, summary)).AddTo(rows).ok(), error == 0);
      std::set<uint32_t> found;
      std::move(rows).Build().ForEach(0, file.row_count, [&](uint32_t row) { found.insert(row); });
      ASSERT_EQ(found, error == 0 ? expected : std::set<uint32_t>());
    }
  }
}

TEST(ColumnIndex, ProbesAgreeWithTheListOfTerms) {
  for (const char* fixture : {"deep_tree", "segments"}) {
    Opened opened(fixture);
    const cql::Schema schema = cql::FixtureSchema(fixture);
    for (const cql::Index& definition : schema.indexes) {
      SCOPED_TRACE(definition.name);
      const size_t width = Must(TermCodec::For(schema, definition)).tree_width();
      const FileGroup files = Must(
          FilesOf(opened.files, definition.name, width != 0 ? Structure::kTree : Structure::kTrie));
      CheckProbes(Must(
          ColumnIndex::Open(opened.Read(files), width, opened.Array(SharedPart::kTokens).size())));
    }
  }
}

}  // namespace
}  // namespace saiplan::sai
