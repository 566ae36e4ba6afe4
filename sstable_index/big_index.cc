// The BIG format: Index.db lists every key with its offset, and Summary.db samples it.
#include <utility>

#include "base/gallop.h"
#include "base/status.h"
#include "sstable_index/primary_index.h"

namespace saiplan::sstable {
namespace {

constexpr int64_t kBlockWidthBase = int64_t{64} * 1024;

class Summary {
 public:
  struct Sample {
    cql::Token token = 0;
    uint64_t position = 0;  // In Index.db.
  };

  // A page that cannot be read is as good as malformed. `file` must outlive this.
  explicit Summary(const IndexFile& file) : file_(file) {
    ByteReader reader(file.Need(0, kHeaderSize) ? file.bytes : "");
    reader.Skip(4);
    const uint64_t count = reader.Big<uint32_t>();
    const auto size = reader.Big<uint64_t>();
    reader.Skip(8);
    body_ = reader.Bytes(size);
    if (reader.ok() && file.Need(reader.position(), reader.remaining())) keys_ = reader.rest();
    if (reader.ok() && count * 4 <= size) count_ = count;
  }

  size_t count() const { return count_; }

  absl::StatusOr<cql::TokenRange> Tokens() const {
    ByteReader reader(keys_);
    const cql::Token first = cql::TokenOf(reader.Bytes(reader.Big<uint32_t>()));
    const cql::Token last = cql::TokenOf(reader.Bytes(reader.Big<uint32_t>()));
    if (!reader.ok() || first == cql::kMinToken) return Damaged("it is cut short");
    return cql::TokenRange{first - 1, last};
  }

  // The first sample from `begin` whose token is above `token`.
  size_t After(cql::Token token, size_t begin) const {
    const auto is_passed = [&](size_t index) { return At(index).token <= token; };
    // Tokens lie evenly, so a search from just before the likely place touches few pages.
    const cql::TokenRange all =
        file_.fetch ? Tokens().value_or(cql::TokenRange()) : cql::TokenRange{token, token};
    if (!all.empty() && token > all.start && count_ > 0) {
      const double share =
          static_cast<double>(cql::TokenRange{all.start, std::min(token, all.end)}.width()) /
          static_cast<double>(all.width());
      const auto likely = static_cast<size_t>(share * static_cast<double>(count_ - 1));
      for (size_t back = 32; likely > begin + back; back *= 2) {
        if (is_passed(likely - back)) return Gallop(likely - back, count_, is_passed);
      }
    }
    return Gallop(begin, count_, is_passed);
  }

  // A malformed sample has a position past any file.
  Sample At(size_t index) const {
    if (!file_.Need(kHeaderSize + index * 4, 8)) return {cql::kMaxToken, ~uint64_t{0}};
    const uint64_t start = LoadLittle<uint32_t>(body_.data() + index * 4);
    const uint64_t end =
        index + 1 < count_ ? LoadLittle<uint32_t>(body_.data() + index * 4 + 4) : body_.size();
    ByteReader reader(body_, start);
    if (end - start > kLongestSample || !file_.Need(kHeaderSize + start, end - start))
      reader.Fail();
    const std::string_view key = reader.Bytes(end - start - 8);
    const auto position = reader.Little<uint64_t>();
    return {cql::TokenOf(key), reader.ok() ? position : ~uint64_t{0}};
  }

 private:
  static constexpr uint64_t kHeaderSize = 24;
  static constexpr uint64_t kLongestSample = 0xFFFF + 8;

  const IndexFile& file_;
  std::string_view body_;
  std::string_view keys_;
  size_t count_ = 0;
};

struct Entry {
  cql::Token token = cql::kMinToken;
  uint64_t offset = 0;
  std::string_view row_index;
};

[[gnu::flatten]] Entry ReadEntry(ByteReader& reader) {
  return {cql::TokenOf(reader.ShortPrefixed()), reader.VInt(), reader.VIntPrefixed()};
}

// Moves forward through Index.db, by the summary where that is shorter.
class Seeker {
 public:
  Seeker(const IndexFile& file, const Summary& summary)
      : file_(file), index_(file.bytes), summary_(summary) {}

  // Moves to the first entry with a token above `token`; false if there is none. Tokens must not
  // descend.
  [[gnu::flatten]] absl::StatusOr<bool> Pass(cql::Token token) {
    if (summary_.count() == 0) return Damaged("Summary.db is missing or malformed");
    if (!started_ || (token >= block_last_ && next_sample_ < summary_.count())) {
      RETURN_IF_ERROR(EnterBlock(token));
    }
    if (entry_.token < token) Stride(token);
    ByteReader reader(index_, position_);
    while (entry_.token <= token) {
      if (reader.empty()) return false;
      const Entry next = ReadEntry(reader);
      // A damaged key hashes to anywhere, so hardly ever between its neighbours.
      if (!reader.ok() || next.token < entry_.token || next.token > block_last_ ||
          next.offset <= entry_.offset) {
        return Damaged("entries are out of order before offset ", reader.position());
      }
      MoveTo(next, reader);
    }
    return true;
  }

  const Entry& entry() const { return entry_; }

 private:
  // By field, so that `entry` can stay in registers.
  void MoveTo(const Entry& entry, const ByteReader& reader) {
    entry_.token = entry.token;
    entry_.offset = entry.offset;
    entry_.row_index = {entry.row_index.data(), entry.row_index.size()};
    position_ = reader.position();
  }

  // Moves on several entries at a time and hashes only the last, as far as that stays at or below
  // `token` and in order.
  void Stride(cql::Token token) {
    constexpr int kStride = 8;
    ByteReader reader(index_, position_);
    while (true) {
      uint64_t offset = entry_.offset;
      for (int i = 1; i < kStride; ++i) {
        reader.ShortPrefixed();
        const uint64_t next = reader.VInt();
        reader.VIntPrefixed();
        if (next <= std::exchange(offset, next)) return;
      }
      const Entry last = ReadEntry(reader);
      if (!reader.ok() || last.token > token || last.token < entry_.token ||
          last.offset <= offset) {
        return;
      }
      MoveTo(last, reader);
    }
  }

  [[gnu::noinline]] absl::Status EnterBlock(cql::Token token) {
    started_ = true;
    next_sample_ = summary_.After(token, next_sample_);
    block_last_ =
        next_sample_ < summary_.count() ? summary_.At(next_sample_).token : cql::kMaxToken;
    // Downsampling may drop the first sample, so the file's start stands in for it.
    const bool at_start = next_sample_ == 0;
    const Summary::Sample sample = at_start ? Summary::Sample() : summary_.At(next_sample_ - 1);
    // The search ends by the first entry of the next block, whose size only that block's end tells.
    if (file_.fetch) {
      const bool is_last = next_sample_ + 1 >= summary_.count();
      const uint64_t end = is_last ? index_.size() : summary_.At(next_sample_ + 1).position;
      if (end < sample.position || !file_.Need(sample.position, end - sample.position)) {
        return Damaged("the entries at offset ", sample.position, " cannot be read");
      }
    }
    ByteReader reader(index_, sample.position);
    MoveTo(ReadEntry(reader), reader);
    if (!reader.ok() || (at_start ? entry_.token > block_last_ : entry_.token != sample.token)) {
      return Damaged("Summary.db does not agree with the entry at offset ", sample.position);
    }
    return absl::OkStatus();
  }

  const IndexFile& file_;
  std::string_view index_;
  const Summary& summary_;
  Entry entry_;
  uint64_t position_ = 0;  // Past it.
  size_t next_sample_ = 0;
  cql::Token block_last_ = cql::kMinToken;
  bool started_ = false;
};

absl::StatusOr<RowIndex> ParseRowIndex(const Entry& entry, const Header& header) {
  ByteReader reader(entry.row_index);
  reader.VInt();  // The length of the partition's header.
  ReadDeletion(reader, header.format);
  RowIndex index;
  std::vector<cql::Value> values;
  int64_t open_deletion = kNoTimestamp;
  for (uint64_t count = reader.VInt(); count > 0 && reader.ok(); --count) {
    RowIndex::Block& block = index.blocks.emplace_back();
    const PrefixKind kind = ReadPrefix(reader, header.clustering_sizes, values);
    if (!reader.ok()) break;
    ToComparable(header.clustering_types, values, kind, block.separator);
    ReadPrefix(reader, header.clustering_sizes, values);  // The block's last.
    block.offset = entry.offset + reader.VInt();
    block.open_deletion = open_deletion;
    index.end = block.offset + static_cast<uint64_t>(reader.SignedVInt()) + kBlockWidthBase;
    open_deletion = reader.Byte() != 0 ? ReadDeletion(reader, header.format) : kNoTimestamp;
  }
  if (!reader.ok()) return Damaged("the row index of offset ", entry.offset, " is cut short");
  return index;
}

class BigIndex final : public PrimaryIndex {
 public:
  BigIndex(IndexFile index, IndexFile summary)
      : index_(std::move(index)), summary_file_(std::move(summary)), summary_(summary_file_) {}

  [[gnu::flatten]] absl::Status ForEach(Visitor visit) const override {
    std::vector<IndexedPartition> batch(kBatchSize);
    ByteReader reader(index_.bytes);
    while (!reader.empty()) {
      size_t count = 0;
      for (; count < kBatchSize && !reader.empty(); ++count) {
        const Entry entry = ReadEntry(reader);
        batch[count] = {entry.token, entry.token, entry.offset};
      }
      if (!reader.ok()) return Damaged("its last entry is cut short");
      RETURN_IF_ERROR(visit({batch.data(), count}));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<uint64_t>> OffsetsAfter(std::span<const cql::Token> tokens,
                                                     uint64_t data_size,
                                                     TokenFinder /*find*/) const override {
    std::vector<uint64_t> offsets;
    offsets.reserve(tokens.size());
    Seeker seeker(index_, summary_);
    for (const cql::Token token : tokens) {
      ASSIGN_OR_RETURN(const bool found, seeker.Pass(token));
      if (!found && !EndsAtLastKey(token)) return Damaged("it ends before the last key");
      offsets.push_back(found ? seeker.entry().offset : data_size);
    }
    return offsets;
  }

  absl::StatusOr<std::optional<RowIndex>> RowIndexOf(cql::Token token, uint64_t offset,
                                                     const Header& header) const override {
    Seeker seeker(index_, summary_);
    ASSIGN_OR_RETURN(const bool found, seeker.Pass(token - 1));
    const Entry& entry = seeker.entry();
    if (!found || entry.offset != offset || entry.row_index.empty()) return std::nullopt;
    return ParseRowIndex(entry, header);
  }

 private:
  bool EndsAtLastKey(cql::Token passed) const {
    const absl::StatusOr<cql::TokenRange> tokens = summary_.Tokens();
    return tokens.ok() && tokens->end <= passed;
  }

  IndexFile index_;
  IndexFile summary_file_;
  Summary summary_;
};

}  // namespace

std::unique_ptr<PrimaryIndex> OpenBigIndex(IndexFile index, IndexFile summary) {
  return std::make_unique<BigIndex>(std::move(index), std::move(summary));
}

absl::StatusOr<cql::TokenRange> TokensOfSummary(const IndexFile& summary) {
  return Summary(summary).Tokens();
}

}  // namespace saiplan::sstable
