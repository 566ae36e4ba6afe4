#include "sstable_data/partition_reader.h"

#include <gtest/gtest.h>

#include "tests/support/memory_snapshot.h"

namespace saiplan::sstable {
namespace {

absl::Status ReadFirstHeader(const std::string& key) {
  std::string bytes;
  AppendBig<uint16_t>(key.size(), bytes);
  bytes += key + "\x80\x01";  // No deletion, and no rows.
  const storage::MemoryFile file("Data.db", bytes, {});
  const ChunkMap chunks = cql::Must(ChunkMap::Uncompressed(std::nullopt, bytes.size()));
  const Context context;
  Header header;
  header.format = *Format::Of("oa-1-big-");
  PartitionReader reader(header, context, file, chunks, std::span<const ByteRange>(), size_t{1});
  reader.stream().Seek({0, bytes.size()});
  reader.ReadPartitionHeader();
  return reader.status();
}

TEST(PartitionReader, RefusesAnEmptyKey) {
  EXPECT_TRUE(ReadFirstHeader("k").ok());
  EXPECT_TRUE(absl::IsDataLoss(ReadFirstHeader("")));
}

}  // namespace
}  // namespace saiplan::sstable
