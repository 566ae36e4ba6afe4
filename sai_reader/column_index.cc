#include "sai_reader/column_index.h"

#include <array>
#include <utility>

#include "base/checkpoint.h"
#include "base/status.h"

namespace saiplan::sai {
namespace {

enum File : uint8_t { kMarker, kMeta, kPostings, kTerms, kVectors, kFileCount };

struct Location {
  uint64_t root = 0;
  uint64_t offset = 0;
  uint64_t length = 0;
};

std::string_view ReadSized(ByteReader& reader) { return reader.Bytes(reader.Little<uint32_t>()); }

// A segment as Meta describes it, with no dictionary yet.
struct Described {
  Segment segment;
  std::array<Location, kFileCount> locations;
};

Described ReadSegment(ByteReader& reader) {
  Described described;
  Segment& segment = described.segment;
  segment.first_row = reader.Little<uint64_t>();
  segment.postings = reader.Little<uint64_t>();
  segment.least_row = reader.Little<uint64_t>();
  segment.last_row = reader.Little<uint64_t>();
  segment.first_key = ReadSized(reader);
  segment.last_key = ReadSized(reader);
  ReadSized(reader);  // The least and greatest term, whose meaning differs between releases.
  ReadSized(reader);
  for (auto count = reader.Little<uint32_t>(); count > 0 && reader.ok(); --count) {
    const std::string_view name = ReadString(reader);
    const File file = name == "POSTING_LISTS"        ? kPostings
                      : name == "COMPRESSED_VECTORS" ? kVectors
                                                     : kTerms;
    described.locations.at(file) = {reader.Little<uint64_t>(), reader.Little<uint64_t>(),
                                    reader.Little<uint64_t>()};
    for (uint64_t strings = 2 * uint64_t{reader.Little<uint32_t>()}; strings > 0 && reader.ok();
         --strings) {
      ReadString(reader);
    }
  }
  return described;
}

// None for an empty index.
absl::StatusOr<std::vector<Described>> ReadSegments(const std::vector<Component>& files) {
  std::vector<Described> segments;
  ASSIGN_OR_RETURN(const std::string_view marker, OpenFile(files[kMarker]));
  if (files.size() == 1) {
    if (marker.substr(kHeaderSize) == "\1") return segments;
    return absl::NotFoundError(
        absl::StrCat(files[kMarker].name, " is alone, and does not say that the index is empty"));
  }
  ASSIGN_OR_RETURN(Entries entries, ReadEntries(files[kMeta]));
  ByteReader reader(entries["SegmentMetadata"]);
  for (uint64_t count = reader.Leb128(); count > 0 && reader.ok(); --count) {
    segments.push_back(ReadSegment(reader));
  }
  if (segments.empty()) return Damaged(files[kMeta].name, " lists no segment");
  if (!reader.ok()) return Damaged(files[kMeta].name, " has a malformed segment");
  return segments;
}

absl::StatusOr<Segment> OpenDictionary(Described described, const std::vector<Component>& files,
                                       size_t tree_width, uint32_t row_count) {
  Segment segment = std::move(described.segment);
  const Location& postings = described.locations[kPostings];
  const Location& terms = described.locations[kTerms];
  if (segment.last_row >= row_count || segment.first_row > segment.last_row) {
    return absl::OutOfRangeError(
        absl::StrCat("its row ids have drifted, or are another SSTable's: they reach ",
                     segment.last_row, ", but RowToToken has ", row_count, " rows"));
  }
  ASSIGN_OR_RETURN(const std::string_view postings_body,
                   OpenSegment(files[kPostings], postings.offset, postings.length));
  ASSIGN_OR_RETURN(const std::string_view terms_body,
                   OpenSegment(files[kTerms], terms.offset, terms.length));
  const PostingFile lists{postings_body, static_cast<uint32_t>(segment.first_row), row_count};
  if (tree_width == 0) {
    segment.dictionary = OpenTrie(terms_body, terms.root, lists);
  } else {
    ASSIGN_OR_RETURN(segment.dictionary,
                     About(files[kTerms].name,
                           OpenTree(terms_body, terms.root, tree_width, lists, postings.root)));
  }
  return segment;
}

}  // namespace

// Unlike the others, a vector index leaves each segment's header and footer out of its location.
absl::Status CheckVectorIndex(const std::vector<Component>& files) {
  ASSIGN_OR_RETURN(const std::vector<Described> segments, ReadSegments(files));
  for (size_t file = kPostings; file < files.size(); ++file) {
    uint64_t start = 0;
    for (const Described& segment : segments) {
      const Location& body = segment.locations.at(file);
      const uint64_t end = body.offset + body.length + kReadablePadding;
      RETURN_IF_ERROR(OpenSegment(files[file], start, end - start).status());
      start = end;
    }
    if (start != files[file].blob.bytes.size())
      return Damaged(files[file].name, " is longer than its segments");
  }
  return absl::OkStatus();
}

uint64_t Matches::Count() const {
  uint64_t count = rows.size();
  for (const PostingList& list : lists) count += list.size();
  return count;
}

absl::StatusOr<ColumnIndex> ColumnIndex::Open(std::vector<Component> files, size_t tree_width,
                                              uint64_t row_count) {
  if (row_count >= kMaxRows) {
    return absl::UnimplementedError("the SSTable has more than 2^31 rows");
  }
  ColumnIndex index;
  index.row_count_ = row_count;
  ASSIGN_OR_RETURN(std::vector<Described> segments, ReadSegments(files));
  for (Described& described : segments) {
    ASSIGN_OR_RETURN(index.segments_.emplace_back(),
                     OpenDictionary(std::move(described), files, tree_width, index.row_count_));
  }
  index.files_ = std::move(files);
  return index;
}

size_t ColumnIndex::memory() const {
  size_t bytes = 0;
  for (const Segment& segment : segments_) bytes += segment.dictionary->memory();
  return bytes;
}

absl::StatusOr<Matches> ColumnIndex::Find(const TermRanges& ranges) const {
  Matches matches;
  for (const Segment& segment : segments_) {
    RETURN_IF_ERROR(segment.dictionary->Find(ranges, matches));
  }
  return matches;
}

absl::StatusOr<IdSet> ColumnIndex::Decode(const Matches& matches, const IdSet* wanted) const {
  // One list is sorted already, so it needs a bitmap only if it is dense.
  const bool is_sorted = matches.lists.size() == 1 && matches.rows.empty();
  IdSet::Builder rows(row_count_, matches.Count() / (is_sorted ? 4 : 1));
  rows.Add(matches.rows);
  for (const PostingList& list : matches.lists) {
    RETURN_IF_ERROR(list.AddTo(rows, wanted));
    Checkpoint(StepsFor(list.size()));
  }
  return std::move(rows).Build();
}

absl::Status ColumnIndex::ForEachTerm(TermVisitor visit) const {
  for (const Segment& segment : segments_) {
    RETURN_IF_ERROR(segment.dictionary->ForEachTerm(visit));
  }
  return absl::OkStatus();
}

}  // namespace saiplan::sai
