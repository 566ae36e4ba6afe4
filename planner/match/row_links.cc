#include "planner/match/row_links.h"

#include <algorithm>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "base/digest.h"

namespace saiplan::planner {
namespace {

// Merges the clusterings that a shard's SSTables have under one token.
class Merger {
 public:
  Merger(const Layout::Part& part, std::span<const RowKeys> keys) : rows_(part, keys) {}

  // Visits each row that has several versions. False if they cannot be told.
  bool Merge(uint32_t head, absl::FunctionRef<void(std::span<const RowVersion>)> visit) {
    rows_.MoveTo(head);
    if (rows_.pieces().size() < 2) return true;
    if (!rows_.AreSorted()) return false;
    runs_.clear();
    for (const TokenRows::Piece& piece : rows_.pieces()) {
      if (!Read(runs_.emplace_back(Run{{piece.member, piece.begin}, piece.end}))) return false;
    }
    std::ranges::make_heap(runs_, std::greater(), &Run::clustering);
    while (runs_.size() > 1) {
      Checkpoint();
      least_ = runs_.front().clustering;
      versions_.clear();
      while (!runs_.empty() && runs_.front().clustering == least_) {
        versions_.push_back(runs_.front().at);
        if (!Advance()) return false;
      }
      if (versions_.size() > 1) visit(versions_);
    }
    return true;
  }

 private:
  struct Run {
    RowVersion at;
    uint32_t end = 0;
    std::string_view clustering;
  };

  bool Read(Run& run) {
    sai::KeyStore::Cursor& cursor = rows_.clusterings(run.at.member);
    run.clustering = cursor.At(run.at.row);
    return cursor.ok();
  }

  // Moves the least run on by a row.
  bool Advance() {
    std::ranges::pop_heap(runs_, std::greater(), &Run::clustering);
    Run& run = runs_.back();
    if (++run.at.row == run.end) {
      runs_.pop_back();
      return true;
    }
    if (!Read(run) || run.clustering <= least_) return false;
    std::ranges::push_heap(runs_, std::greater(), &Run::clustering);
    return true;
  }

  TokenRows rows_;
  std::vector<Run> runs_;
  std::vector<RowVersion> versions_;
  std::string least_;
};

}  // namespace

std::string RowLinks::Key(const Layout::Part& part, std::span<const RowKeys> keys) {
  Digest digest;
  digest.Add("links").Add(part.span.start).Add(part.span.end);
  for (const Shard::Member& member : part.shard->members()) {
    digest.Add(member.offsets->key).Add(keys[part.SSTableOf(member)].key);
  }
  return digest.Hex();
}

absl::StatusOr<RowLinks> RowLinks::Make(const Layout::Part& part, std::span<const RowKeys> keys) {
  const Shard& shard = *part.shard;
  RowLinks links;
  for (const Shard::Member& member : shard.members()) {
    links.members_.push_back(
        {member.begin_row, std::vector<Word>((member.end_row - member.begin_row) / kWordRows + 1)});
  }
  Merger merger(part, keys);
  const auto link = [&](std::span<const RowVersion> versions) { links.Link(versions); };
  for (uint32_t head = 0; head < shard.size(); head = shard.NextHead(head)) {
    if (!merger.Merge(head, link)) return RowLinks();
  }
  for (Member& member : links.members_) member.next.shrink_to_fit();
  return links;
}

void RowLinks::Link(std::span<const RowVersion> versions) {
  for (size_t i = 0; i < versions.size(); ++i) {
    Member& member = members_[versions[i].member];
    const uint32_t place = versions[i].row - member.begin_row;
    Word& word = member.words[place / kWordRows];
    if (word.linked == 0) word.linked_before = member.next.size();
    word.linked |= 1U << (place % kWordRows);
    member.next.push_back(versions[(i + 1) % versions.size()]);
  }
}

size_t RowLinks::memory() const {
  size_t bytes = 0;
  for (const Member& member : members_) {
    bytes += member.words.size() * sizeof(Word) + member.next.size() * sizeof(RowVersion);
  }
  return bytes;
}

}  // namespace saiplan::planner
