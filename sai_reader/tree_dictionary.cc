// Terms of one width: a balanced tree over leaves of points. Node n has the children 2n and 2n + 1.
// Each leaf has a posting list, and so do some inner nodes, for all the points below them.
#include <algorithm>
#include <ranges>
#include <utility>

#include "base/checkpoint.h"
#include "base/status.h"
#include "sai_reader/dictionary.h"
#include "sai_reader/tree_leaf.h"

namespace saiplan::sai {
namespace {

constexpr uint64_t kMaxLeafCapacity = 1 << 15;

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
    return nodes_.size() * sizeof(Node) + leaves_.size() * (sizeof(Leaf) + width_);
  }

 private:
  struct Node {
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
    const Node& span = nodes_[node];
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
  std::vector<Node> nodes_;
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
