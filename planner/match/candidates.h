#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/id_set.h"
#include "planner/index/lookup_results.h"
#include "planner/layout/layout.h"
#include "planner/match/row_matcher.h"
#include "planner/query/query.h"

namespace saiplan::planner {

// The candidate tokens of one filter.
struct Candidates {
  static absl::StatusOr<std::unique_ptr<const Candidates>> Make(const View& view,
                                                                std::shared_ptr<const Table> table,
                                                                const cql::Filter& filter,
                                                                const PlanOptions& options);

  Candidates(std::shared_ptr<const Table> source, const cql::Filter& filter)
      : table(std::move(source)),
        query(MakeQuery(filter, table->schema())),
        results(*table, query) {}
  Candidates(const Candidates&) = delete;

  bool is_everything() const { return root.op == Condition::Op::kAll; }

  void WarmLater(const View& view) const;  // As Plan::WarmLater.

  std::shared_ptr<const Table> table;
  Query query;
  LookupResults results;
  Condition root;  // query.root, simplified by what the lookups found.
  cql::TokenRange slice;
  std::unique_ptr<Layout> layout = std::make_unique<Layout>();
  // A candidate at which a split may start.
  struct Mark {
    uint32_t head = 0;
    cql::Token token_before = 0;  // Set for a part's first mark, and for all in a transient layout.
    uint64_t bytes_before = 0;    // Of the part's candidates.
  };
  // What splits are cut by.
  struct Sizes {
    uint64_t tokens = 0;  // Of the candidates.
    uint64_t bytes = 0;
    Shard::Totals shard;
    std::vector<Mark> marks;  // At the first candidate, every so many more, and past the last.
    Reservation reservation;  // For the marks and the part's slots.
  };
  // For each part of the layout.
  std::vector<IdSet> slots;  // Of the candidates.
  std::vector<Sizes> sizes;
  std::vector<RowKeys> row_keys;  // By SSTable; empty if rows need not be told apart.
  std::atomic<bool> lacked_links = false;
};

// A partition smaller than this is read whole.
uint64_t LeastBytesReadByBlock(const SSTable& sstable);
bool MayReadByBlock(const Table& table, std::span<const size_t> sstables);  // Any of them.

}  // namespace saiplan::planner
