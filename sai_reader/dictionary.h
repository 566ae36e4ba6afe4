#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sai_reader/postings.h"
#include "sai_reader/terms.h"

namespace saiplan::sai {

// The rows of some terms: whole lists, not yet decoded, and loose row ids.
struct Matches {
  std::vector<PostingList> lists;
  std::vector<uint32_t> rows;

  uint64_t Count() const;  // Of postings; a row may have several.
  size_t memory() const { return lists.size() * sizeof(PostingList) + rows.size() * 4; }
};

// A term may come in several calls in a row, each with some of its rows.
using TermVisitor = absl::FunctionRef<void(std::string_view term, std::span<const uint32_t> rows)>;

// One segment's map from terms to rows.
class Dictionary {
 public:
  virtual ~Dictionary() = default;
  virtual absl::Status Find(const TermRanges& ranges, Matches& matches) const = 0;
  virtual absl::Status ForEachTerm(TermVisitor visit) const = 0;
  virtual size_t memory() const = 0;
};

// The bodies come from OpenSegment, and their bytes must outlive the dictionary.
std::unique_ptr<Dictionary> OpenTrie(std::string_view body, uint64_t root, PostingFile postings);
absl::StatusOr<std::unique_ptr<Dictionary>> OpenTree(std::string_view body, uint64_t root,
                                                     size_t width, PostingFile postings,
                                                     uint64_t postings_root);

}  // namespace saiplan::sai
