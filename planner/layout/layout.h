#pragma once

#include <memory>
#include <span>
#include <vector>

#include "planner/layout/shard.h"
#include "planner/model/report.h"
#include "table/table.h"

namespace saiplan::planner {

// The shards that cover a slice of the ring, in token order. strategy.h chooses how they are made.
// Thread-safe.
class Layout {
 public:
  struct Part {
    size_t range = 0;  // In Snapshot::ranges.
    const ReplicaSet* replicas = nullptr;
    cql::TokenRange span;
    std::shared_ptr<const Shard> shard;  // Sure to be set only in what Load gives.

    size_t SSTableOf(const Shard::Member& member) const {
      return replicas->sstables[member.source];
    }
  };

  explicit Layout(Strategy strategy = Strategy::kNone) : strategy_(strategy) {}
  virtual ~Layout() = default;
  Strategy strategy() const { return strategy_; }
  virtual absl::StatusOr<Part> Load(const View& /*view*/, size_t part) { return parts[part]; }
  // Says that one more Load of `part` will come.
  virtual void Expect(size_t /*part*/) {}
  virtual uint64_t transient_shards_made() const { return 0; }

  absl::StatusOr<Shard> MakeShard(const View& view, const Part& part) const {
    OffsetTables own;
    for (const size_t sstable : part.replicas->sstables) own.push_back(offset_tables[sstable]);
    return Shard::Make(view, part.span, own);
  }

  std::vector<Part> parts;
  OffsetTables offset_tables;  // By SSTable; null for those that are not read.

 private:
  Strategy strategy_;
};

// The SSTables that may hold tokens of `slice` and are read for them, ascending.
std::vector<size_t> SSTablesIn(const Table& table, cql::TokenRange slice);

// Entries only between `cuts`, which ascend, found by seeks. Nothing is kept. `sstables` are
// those in `slice`. `by_pages` reads only the few pages of each primary index that hold the cuts.
absl::StatusOr<std::unique_ptr<Layout>> Seeks(const View& view, const Table& table,
                                              cql::TokenRange slice,
                                              std::span<const size_t> sstables,
                                              std::span<const cql::Token> cuts, bool with_rows,
                                              bool by_pages);

// The next two have an entry for each token, from offset tables that are kept for later plans.

// Its shards are kept too.
absl::StatusOr<std::unique_ptr<Layout>> KeptShards(const View& view, const Table& table,
                                                   cql::TokenRange slice);

// Each shard is made when it is loaded, and lives until the last Load that is expected.
absl::StatusOr<std::unique_ptr<Layout>> TransientShards(const View& view, const Table& table,
                                                        cql::TokenRange slice);

}  // namespace saiplan::planner
