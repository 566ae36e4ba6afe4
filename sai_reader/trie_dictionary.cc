// Text and other terms of any length: a trie whose payloads locate posting lists.
#include <algorithm>

#include "base/checkpoint.h"
#include "base/status.h"
#include "sai_reader/dictionary.h"
#include "sstable_index/trie_cursor.h"

namespace saiplan::sai {
namespace {

// Shorter lists take less room decoded.
constexpr uint32_t kLeastKeptList = 16;

class TrieDictionary final : public Dictionary {
 public:
  TrieDictionary(std::string_view body, uint64_t root, PostingFile postings)
      : body_(body), root_(root), postings_(postings) {}

  absl::Status Find(const TermRanges& ranges, Matches& matches) const override {
    return Walk(ranges, [&](std::string_view, const PostingList& list) {
      if (list.size() >= kLeastKeptList) {
        matches.lists.push_back(list);
        return absl::OkStatus();
      }
      return list.Decode([&](std::span<const uint32_t> rows) {
        matches.rows.insert(matches.rows.end(), rows.begin(), rows.end());
      });
    });
  }

  absl::Status ForEachTerm(TermVisitor visit) const override {
    return Walk({TermRange()}, [&](std::string_view term, const PostingList& list) {
      return list.Decode([&](std::span<const uint32_t> rows) { visit(term, rows); });
    });
  }

  size_t memory() const override { return sizeof(*this); }

 private:
  absl::Status Walk(
      const TermRanges& ranges,
      absl::FunctionRef<absl::Status(std::string_view, const PostingList&)> visit) const {
    sstable::TrieCursor cursor(body_, root_);
    for (const TermRange& range : ranges) {
      Checkpoint();
      cursor.Seek(range.low);
      while (cursor.Next()) {
        Checkpoint();
        if (cursor.key() < range.low) continue;
        if (range.high && cursor.key() >= *range.high) break;
        const uint64_t position = cursor.payload().BigSized(std::min(cursor.payload_bits(), 8));
        ASSIGN_OR_RETURN(const PostingList list, PostingList::Open(postings_, position));
        RETURN_IF_ERROR(visit(cursor.key(), list));
      }
      RETURN_IF_ERROR(cursor.status());
    }
    return absl::OkStatus();
  }

  std::string_view body_;
  uint64_t root_;
  PostingFile postings_;
};

}  // namespace

std::unique_ptr<Dictionary> OpenTrie(std::string_view body, uint64_t root, PostingFile postings) {
  return std::make_unique<TrieDictionary>(body, root, postings);
}

}  // namespace saiplan::sai
