#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/id_set.h"
#include "sai_reader/container.h"
#include "sai_reader/dictionary.h"

namespace saiplan::sai {

struct Segment {
  uint64_t first_row = 0;  // 0 if a flush wrote it; else `least_row`.
  uint64_t postings = 0;
  uint64_t least_row = 0;  // The first and the last row with a term.
  uint64_t last_row = 0;
  // The keys of those two rows. A flush gives those of the SSTable's first and last row instead,
  // counting only static rows or only the others.
  std::string_view first_key;
  std::string_view last_key;
  std::unique_ptr<Dictionary> dictionary;
};

// Verifies the checksums of a vector index, whose `files` are as FilesOf lists them.
absl::Status CheckVectorIndex(const std::vector<Component>& files);

// One index's files in one SSTable, with all checksums verified. Thread-safe.
class ColumnIndex {
 public:
  // `files` is as FilesOf lists them. `tree_width` is 0 for a trie.
  static absl::StatusOr<ColumnIndex> Open(std::vector<Component> files, size_t tree_width,
                                          uint64_t row_count);

  uint32_t row_count() const { return row_count_; }
  const std::vector<Segment>& segments() const { return segments_; }
  size_t memory() const;

  // Finds the lists without decoding the long ones. They point into this index.
  absl::StatusOr<Matches> Find(const TermRanges& ranges) const;

  // The rows of `matches`. With `wanted`, rows outside it may be left out.
  absl::StatusOr<IdSet> Decode(const Matches& matches, const IdSet* wanted = nullptr) const;

  // Terms ascend within each segment.
  absl::Status ForEachTerm(TermVisitor visit) const;

 private:
  std::vector<Component> files_;
  std::vector<Segment> segments_;
  uint32_t row_count_ = 0;
};

}  // namespace saiplan::sai
