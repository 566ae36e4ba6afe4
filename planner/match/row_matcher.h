#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "planner/match/row_links.h"
#include "planner/match/token_matcher.h"
#include "planner/match/token_rows.h"

namespace saiplan::planner {

bool HasRowLeaf(const Condition& node, const Query& query);
// Whether some AND joins tests that must hold for the same row.
bool JoinsRows(const Condition& node, const Query& query);

// Evaluates a query by row within one token. Row ids mean nothing across SSTables, so rows are
// matched up by their clusterings. Whenever it cannot tell, it answers for the whole partition.
class RowMatcher {
 public:
  // `keys` has an element for each SSTable of the table.
  RowMatcher(const Condition& root, const Query& query, const LookupResults& results,
             const Layout::Part& part, std::span<const RowKeys> keys);

  bool AnyRowMatches(uint32_t head);

  // The heads of all tokens with a matching row. Every leaf must be by row and have no SSTable as a
  // whole, and `links` must be whole.
  IdSet MatchLinked(const RowLinks& links);

  // The sorted clusterings of the matching rows. Nothing if any row may match, or if they would lie
  // in most blocks of `block_bytes`.
  std::optional<std::vector<std::string>> MatchingRows(uint32_t head, uint64_t block_bytes);

 private:
  using Piece = TokenRows::Piece;
  using RowVisitor = absl::FunctionRef<bool(const Piece&, uint32_t row)>;

  bool Start(uint32_t head);
  bool Passes(const Condition& node) const;
  bool Drive(const Condition& node);
  bool AnyDrivingRow(RowVisitor visit);
  void Align(const Piece& piece, uint32_t row);
  bool IsSpread(uint64_t block_bytes) const;
  const IdSet* RowsOf(size_t leaf, uint32_t member) const;

  const Condition& root_;
  const Query& query_;
  const LookupResults& results_;
  const Layout::Part& part_;
  TokenMatcher tokens_;
  TokenRows rows_;
  std::vector<size_t> sstables_;      // By member.
  std::vector<uint8_t> is_whole_;     // By leaf: it holds for every row of the token.
  std::vector<size_t> drivers_;       // Leaves, one of which each matching row hits.
  std::vector<RowVersion> versions_;  // Of the row being tested.
  std::string clustering_;            // Of the same.
  bool is_damaged_ = false;
};

}  // namespace saiplan::planner
