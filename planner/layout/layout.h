#pragma once

#include <memory>
#include <span>
#include <vector>

#include "planner/layout/shard.h"
#include "planner/model/report.h"
#include "table/table.h"

namespace saiplan::planner {

// The shards that cover a slice of the ring, in token order. Each strategy is a subclass, and
// strategy.h chooses among them. Thread-safe.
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

  virtual ~Layout() = default;
  virtual Strategy strategy() const { return Strategy::kNone; }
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
};

// The SSTables that may hold tokens of `slice` and are read for them, ascending.
std::vector<size_t> SSTablesIn(const Table& table, cql::TokenRange slice);

// Fetches side by side what the offset tables of `sstables` are made from.
void PrefetchOffsets(const View& view, const Table& table, std::span<const size_t> sstables,
                     bool with_rows);

}  // namespace saiplan::planner
