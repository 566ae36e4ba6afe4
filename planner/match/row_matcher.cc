#include "planner/match/row_matcher.h"

#include <algorithm>

#include "base/checkpoint.h"

namespace saiplan::planner {

// Recursion is safe: the binder limits a filter's depth.
bool HasRowLeaf(const Condition& node, const Query& query) {
  if (node.op == Condition::Op::kLeaf) return query.leaves[node.leaf].is_by_row;
  return std::ranges::any_of(node.children,
                             [&](const Condition& n) { return HasRowLeaf(n, query); });
}

bool JoinsRows(const Condition& node, const Query& query) {
  const auto by_row = [&](const Condition& child) { return HasRowLeaf(child, query); };
  const auto joins = [&](const Condition& child) { return JoinsRows(child, query); };
  return (node.op == Condition::Op::kAnd && std::ranges::count_if(node.children, by_row) > 1) ||
         std::ranges::any_of(node.children, joins);
}

// Tests the row whose versions are at hand.
bool RowMatcher::Passes(const Condition& node) const {
  if (node.op != Condition::Op::kLeaf) {
    const bool is_and = node.op == Condition::Op::kAnd;
    Checkpoint(node.children.size());
    for (const Condition& child : node.children) {
      if (Passes(child) != is_and) return !is_and;
    }
    return is_and;
  }
  if (is_whole_[node.leaf] != 0) return true;
  return std::ranges::any_of(versions_, [&](RowVersion version) {
    const IdSet* rows = RowsOf(node.leaf, version.member);
    return rows != nullptr && rows->Contains(version.row);
  });
}

// Adds the drivers of a node. False if it holds for the whole partition, and so has none.
bool RowMatcher::Drive(const Condition& node) {
  if (node.op == Condition::Op::kLeaf) {
    if (is_whole_[node.leaf] == 0) drivers_.push_back(node.leaf);
    return is_whole_[node.leaf] == 0;
  }
  // An AND's children are sorted with the cheapest first.
  const auto drive = [this](const Condition& child) { return Drive(child); };
  if (node.op == Condition::Op::kAnd) return std::ranges::any_of(node.children, drive);
  const size_t before = drivers_.size();
  if (std::ranges::all_of(node.children, drive)) return true;
  drivers_.resize(before);
  return false;
}

RowMatcher::RowMatcher(const Condition& root, const Query& query, const LookupResults& results,
                       const Layout::Part& part, std::span<const RowKeys> keys)
    : root_(root),
      query_(query),
      results_(results),
      part_(part),
      tokens_(query, results, part),
      rows_(part, keys),
      is_whole_(query.leaves.size()) {
  for (const Shard::Member& member : part.shard->members()) {
    sstables_.push_back(part.SSTableOf(member));
  }
}

const IdSet* RowMatcher::RowsOf(size_t leaf, uint32_t member) const {
  return query_.leaves[leaf].is_by_row ? results_.At(leaf, sstables_[member]).rows.get() : nullptr;
}

// False if the whole partition matches.
bool RowMatcher::Start(uint32_t head) {
  rows_.MoveTo(head);
  for (size_t leaf = 0; leaf < is_whole_.size(); ++leaf) {
    is_whole_[leaf] = tokens_.Hits(leaf, head, /*whole_only=*/true) ? 1 : 0;
  }
  drivers_.clear();
  return Drive(root_);
}

bool RowMatcher::AnyDrivingRow(RowVisitor visit) {
  for (const size_t leaf : drivers_) {
    Checkpoint();
    for (const Piece& piece : rows_.pieces()) {
      const IdSet* rows = RowsOf(leaf, piece.member);
      if (rows == nullptr || rows->empty()) continue;
      for (uint32_t row = rows->First(piece.begin, piece.end); row < piece.end;
           row = rows->First(row + 1, piece.end)) {
        if (visit(piece, row)) return true;
      }
    }
  }
  return false;
}

// Finds each piece's version of a row. Their rows must be sorted.
void RowMatcher::Align(const Piece& piece, uint32_t row) {
  Checkpoint(rows_.pieces().size());
  clustering_ = rows_.clusterings(piece.member).At(row);
  versions_.clear();
  for (const Piece& other : rows_.pieces()) {
    sai::KeyStore::Cursor& cursor = rows_.clusterings(other.member);
    const std::optional<uint64_t> own =
        &other == &piece ? row : cursor.Find(clustering_, other.begin, other.end);
    if (own) versions_.push_back({other.member, static_cast<uint32_t>(*own)});
    is_damaged_ = is_damaged_ || !cursor.ok();
  }
}

bool RowMatcher::AnyRowMatches(uint32_t head) {
  if (!Start(head)) return true;
  // Most often one SSTable has the whole row, and no clustering need be read.
  const bool alone = AnyDrivingRow([&](const Piece& piece, uint32_t row) {
    versions_.assign(1, {piece.member, row});
    return Passes(root_);
  });
  if (alone || rows_.pieces().size() < 2) return alone;
  return !rows_.AreSorted() || AnyDrivingRow([&](const Piece& piece, uint32_t row) {
    Align(piece, row);
    return is_damaged_ || Passes(root_);
  });
}

IdSet RowMatcher::MatchLinked(const RowLinks& links) {
  const Shard& shard = *part_.shard;
  const auto passes = [&](RowVersion version) {
    versions_.clear();
    do {
      versions_.push_back(version);
      version = links.Next(version);
    } while (version.member != versions_.front().member);
    return Passes(root_);
  };
  IdSet::Builder heads(shard.size(), shard.size());
  Drive(root_);
  for (const size_t leaf : drivers_) {
    for (uint32_t member = 0; member < sstables_.size(); ++member) {
      const IdSet* rows = RowsOf(leaf, member);
      if (rows == nullptr || rows->empty()) continue;
      const auto accepts = [&](uint32_t row) { return passes({member, row}); };
      shard.AddRowsWhere(shard.members()[member], *rows, accepts, heads);
    }
  }
  return std::move(heads).Build();
}

bool RowMatcher::IsSpread(uint64_t block_bytes) const {
  uint64_t blocks = 0;
  uint64_t touched = 0;
  uint64_t rows = 0;
  uint64_t driving = 0;
  for (const Piece& piece : rows_.pieces()) {
    const uint64_t count = piece.end - piece.begin;
    const uint64_t step = std::max<uint64_t>(count * block_bytes / piece.bytes, 1);
    blocks += (count + step - 1) / step;
    rows += count;
    for (const size_t leaf : drivers_) {
      const IdSet* matched = RowsOf(leaf, piece.member);
      if (matched == nullptr || matched->empty()) continue;
      driving += matched->Count(piece.begin, piece.end);
      for (uint64_t row = matched->First(piece.begin, piece.end); row < piece.end; ++touched) {
        row = matched->First(std::min<uint64_t>(row + step, piece.end), piece.end);
      }
    }
  }
  // Under an AND the other tests may still thin the rows out, if there are few enough to try.
  return touched * 2 > blocks && (driving * 16 > rows || !JoinsRows(root_, query_));
}

std::optional<std::vector<std::string>> RowMatcher::MatchingRows(uint32_t head,
                                                                 uint64_t block_bytes) {
  if (!Start(head) || !rows_.AreSorted() || IsSpread(block_bytes)) return std::nullopt;
  std::vector<std::string> rows;
  AnyDrivingRow([&](const Piece& piece, uint32_t row) {
    Align(piece, row);
    if (Passes(root_)) rows.push_back(clustering_);
    return is_damaged_;
  });
  if (is_damaged_) return std::nullopt;
  std::ranges::sort(rows, Checkpointed(std::less()));
  return rows;
}

}  // namespace saiplan::planner
