// Terms of one width: a balanced tree over leaves of points. Node n has the children 2n and 2n + 1.
// Each leaf has a posting list, and so do some inner nodes, for all the points below them.
#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>
#include <utility>

#include "base/checkpoint.h"
#include "base/status.h"
#include "sai_reader/dictionary.h"

namespace saiplan::sai {
namespace {

constexpr uint64_t kMaxLeafCapacity = 1 << 15;

// The least of Lucene's widths that holds `value`.
uint64_t BitsFor(uint32_t value) {
  const int bits = std::max<int>(std::bit_width(value), 1);
  return bits <= 2 ? bits : (bits + 3) / 4 * 4;
}

// The points of one leaf of a balanced tree, in term order. Reusable.
class TreeLeaf {
 public:
  // `capacity` is the most points that a leaf of this tree holds.
  TreeLeaf(size_t width, size_t capacity) : width_(width), capacity_(capacity) {}

  absl::Status Load(std::string_view body, uint64_t position) {
    ByteReader reader(body, position);
    size_ = reader.Leb128();
    ByteReader order(ReadString(reader));
    order_ = PackedInts(order, BitsFor(capacity_ - 1), size_);
    term_ = ReadString(reader);
    prefix_size_ = term_.size();
    term_.resize(width_);
    if (!order.ok() || size_ == 0 || size_ > capacity_ || prefix_size_ > width_) reader.Fail();
    runs_.clear();
    run_ = 0;
    for (size_t point = 0; point < size_ && prefix_size_ < width_ && reader.ok();) {
      runs_.push_back({point, reader.rest().data()});
      reader.Skip(1);
      const size_t length = reader.Byte();
      reader.Skip(length * (width_ - prefix_size_ - 1));
      point += length;
      if (length == 0 || point > size_) reader.Fail();
    }
    if (!reader.ok()) return Damaged("the tree leaf at offset ", position, " is malformed");
    return absl::OkStatus();
  }

  size_t size() const { return size_; }

  // The first point whose term is at least `term`.
  size_t LowerBound(std::string_view term) const {
    const auto points = std::views::iota(size_t{0}, size_);
    return *std::ranges::partition_point(points, [&](size_t point) { return Term(point) < term; });
  }

  // Valid until the next call.
  std::string_view Term(size_t point) const {
    if (runs_.empty()) return term_;
    if (point < runs_[run_].first_point ||
        (run_ + 1 < runs_.size() && point >= runs_[run_ + 1].first_point)) {
      run_ = std::ranges::upper_bound(runs_, point, {}, &Run::first_point) - runs_.begin() - 1;
    }
    const Run& run = runs_[run_];
    const size_t rest = width_ - prefix_size_ - 1;
    term_[prefix_size_] = run.bytes[0];
    std::memcpy(term_.data() + prefix_size_ + 1, run.bytes + 2 + (point - run.first_point) * rest,
                rest);
    return term_;
  }

  // Must come before Row(). `list` is this leaf's.
  absl::Status LoadRows(const PostingList& list) {
    if (list.size() != size_) return Damaged("a tree leaf and its posting list differ in length");
    rows_.clear();
    return list.Decode([this](std::span<const uint32_t> rows) {
      rows_.insert(rows_.end(), rows.begin(), rows.end());
    });
  }
  uint32_t Row(size_t point) const { return rows_[std::min<size_t>(order_[point], size_ - 1)]; }

 private:
  // Points that share the byte after the leaf's common prefix.
  struct Run {
    size_t first_point = 0;
    const char* bytes = nullptr;  // That byte, the run's length, and each point's other bytes.
  };

  size_t width_;
  size_t capacity_;
  size_t size_ = 0;
  size_t prefix_size_ = 0;
  PackedInts order_;  // Point to place in the posting list.
  std::vector<Run> runs_;
  std::vector<uint32_t> rows_;
  mutable std::string term_;
  mutable size_t run_ = 0;  // Of the last term asked for.
};

class TreeDictionary final : public Dictionary {
 public:
  TreeDictionary(std::string_view body, size_t width, PostingFile postings)
      : body_(body), width_(width), postings_(postings) {}

  absl::Status Open(uint64_t root, uint64_t postings_root) {
    ByteReader reader(body_, root);
    capacity_ = reader.Leb128();
    const uint64_t width = reader.Leb128();
    if (reader.ok() && width != width_) {
      return Damaged("its terms have ", width, " bytes, but those of the column's type have ",
                     width_);
    }
    leaf_count_ = reader.Leb128();
    reader.Leb128();  // Depth.
    reader.Skip(2 * width_);
    reader.Leb128();  // Points.
    ByteReader packed(ReadString(reader));
    if (!reader.ok() || capacity_ == 0 || capacity_ > kMaxLeafCapacity || leaf_count_ == 0 ||
        leaf_count_ > packed.remaining()) {
      return Damaged("the tree at offset ", root, " is malformed");
    }
    nodes_.resize(2 * leaf_count_);
    ReadNode(packed, 1, 0, std::string(width_, '\0'));

    ByteReader lists(postings_.body, postings_root);
    for (uint64_t count = lists.Leb128(); count > 0 && lists.ok(); --count) {
      const uint64_t node = lists.Leb128();
      if (node >= nodes_.size()) lists.Fail();
      if (lists.ok()) nodes_[node].postings = lists.Leb128();
    }
    if (!packed.ok() || !lists.ok()) return Damaged("the tree at offset ", root, " is malformed");
    return absl::OkStatus();
  }

  absl::Status Find(const TermRanges& ranges, Matches& matches) const override {
    Search search{TreeLeaf(width_, capacity_), matches};
    for (const TermRange& range : ranges) {
      Checkpoint(4);
      const size_t first = LeafFor(range.low);
      const size_t last = range.high ? LeafFor(*range.high) : leaves_.size() - 1;
      RETURN_IF_ERROR(TakePart(first, range, search));
      if (last <= first) continue;
      RETURN_IF_ERROR(TakeWhole(1, first + 1, last, matches));
      RETURN_IF_ERROR(TakePart(last, range, search));
    }
    return absl::OkStatus();
  }

  absl::Status ForEachTerm(TermVisitor visit) const override {
    TreeLeaf points(width_, capacity_);
    std::vector<uint32_t> rows;
    std::string term;
    for (const Leaf& leaf : leaves_) {
      Checkpoint(capacity_);
      RETURN_IF_ERROR(points.Load(body_, leaf.position));
      ASSIGN_OR_RETURN(const PostingList list, ListOf(leaf.node));
      RETURN_IF_ERROR(points.LoadRows(list));
      for (size_t point = 0; point < points.size();) {
        term = points.Term(point);
        rows.clear();
        do {
          rows.push_back(points.Row(point++));
        } while (point < points.size() && points.Term(point) == term);
        visit(term, rows);
      }
    }
    return absl::OkStatus();
  }

  size_t memory() const override {
    return nodes_.size() * sizeof(Subtree) + leaves_.size() * (sizeof(Leaf) + width_);
  }

 private:
  struct Subtree {
    uint64_t postings = 0;  // 0 if it has no list.
    uint32_t first_leaf = 0;
    uint32_t end_leaf = 0;
  };
  struct Leaf {
    uint64_t position = 0;
    uint64_t node = 0;
  };
  // Neighbouring ranges often fall in one leaf, which is then read once.
  struct Search {
    TreeLeaf points;
    Matches& matches;
    size_t loaded = ~size_t{0};
    bool rows_loaded = false;
  };

  // A node stores its first leaf's position and its split term as differences from its parent's.
  // It recurses as deep as the logarithm of the number of leaves.
  void ReadNode(ByteReader& reader, uint64_t node, uint64_t position, std::string split) {
    const bool is_left = node % 2 == 0;
    if (!is_left) position += reader.Leb128();
    nodes_[node].first_leaf = leaves_.size();
    if (node >= leaf_count_) {
      leaves_.push_back({position, node});
    } else {
      const uint64_t code = reader.Leb128();
      const size_t prefix = code % (width_ + 1);
      if (prefix < width_) {
        const uint64_t difference = code / (width_ + 1);
        split[prefix] = static_cast<char>(split[prefix] + (is_left ? 0 - difference : difference));
        reader.Bytes(width_ - prefix - 1).copy(split.data() + prefix + 1, width_);
      }
      if (2 * node < leaf_count_) reader.Leb128();  // The size of the left subtree.
      ReadNode(reader, 2 * node, position, split);
      splits_ += split;
      ReadNode(reader, 2 * node + 1, position, split);
    }
    nodes_[node].end_leaf = leaves_.size();
  }

  // The last leaf that starts below `term`, else the first. Split i is leaf i + 1's first term.
  size_t LeafFor(std::string_view term) const {
    const auto splits = std::views::iota(size_t{0}, leaves_.size() - 1);
    return *std::ranges::partition_point(splits, [&](size_t i) {
      return std::string_view(splits_).substr(i * width_, width_) < term;
    });
  }

  absl::StatusOr<PostingList> ListOf(uint64_t node) const {
    return PostingList::Open(postings_, nodes_[node].postings);
  }

  // Takes the leaves [begin, end) by the highest lists that cover them.
  absl::Status TakeWhole(uint64_t node, size_t begin, size_t end, Matches& matches) const {
    const Subtree& span = nodes_[node];
    if (span.end_leaf <= begin || span.first_leaf >= end) return absl::OkStatus();
    const bool inside = span.first_leaf >= begin && span.end_leaf <= end;
    if (node >= leaf_count_ || (inside && span.postings != 0)) {
      ASSIGN_OR_RETURN(matches.lists.emplace_back(), ListOf(node));
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(TakeWhole(2 * node, begin, end, matches));
    return TakeWhole(2 * node + 1, begin, end, matches);
  }

  absl::Status TakePart(size_t leaf, const TermRange& range, Search& search) const {
    TreeLeaf& points = search.points;
    if (std::exchange(search.loaded, leaf) != leaf) {
      search.rows_loaded = false;
      RETURN_IF_ERROR(points.Load(body_, leaves_[leaf].position));
    }
    const size_t begin = points.LowerBound(range.low);
    const size_t end = range.high ? points.LowerBound(*range.high) : points.size();
    if (begin < end && !std::exchange(search.rows_loaded, true)) {
      ASSIGN_OR_RETURN(const PostingList list, ListOf(leaves_[leaf].node));
      RETURN_IF_ERROR(points.LoadRows(list));
    }
    for (size_t point = begin; point < end; ++point) {
      search.matches.rows.push_back(points.Row(point));
    }
    return absl::OkStatus();
  }

  std::string_view body_;
  size_t width_;
  PostingFile postings_;
  uint64_t capacity_ = 0;
  uint64_t leaf_count_ = 0;
  std::vector<Subtree> nodes_;
  std::vector<Leaf> leaves_;  // In term order.
  std::string splits_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Dictionary>> OpenTree(std::string_view body, uint64_t root,
                                                     size_t width, PostingFile postings,
                                                     uint64_t postings_root) {
  auto tree = std::make_unique<TreeDictionary>(body, width, postings);
  RETURN_IF_ERROR(tree->Open(root, postings_root));
  return tree;
}

}  // namespace saiplan::sai
