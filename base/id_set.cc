#include "base/id_set.h"

#include <array>
#include <cstring>
#include <utility>

#include "base/bytes.h"
#include "base/checkpoint.h"

// The baseline x86-64 has no instruction that counts bits. Clang fails to instantiate the templates
// that a clone uses.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define SAIPLAN_BIT_LOOP [[gnu::target_clones("arch=x86-64-v3", "default")]]
#else
#define SAIPLAN_BIT_LOOP
#endif

namespace saiplan {
namespace {

// Sorting one id costs about as much as clearing and scanning this many bits.
constexpr uint64_t kBitsPerSortedId = 1024;
// A sparser set is quicker to walk as an array.
constexpr uint64_t kBitsPerListedId = 256;
constexpr uint64_t kBitsPerDenseId = 32;
constexpr size_t kBatchWords = IdSet::kMaxBatch / 64;

size_t WordsFor(uint32_t universe) { return (size_t{universe} + 63) / 64; }

SAIPLAN_BIT_LOOP uint64_t CountBits(const uint64_t* words, size_t count) {
  uint64_t bits = 0;
  for (size_t i = 0; i < count; ++i) bits += std::popcount(words[i]);
  return bits;
}

// Writes the ids of set bits, and up to three more that the caller ignores. Working in fours
// spares a mispredicted branch per word.
SAIPLAN_BIT_LOOP size_t ListBits(const uint64_t* words, size_t count, uint32_t base,
                                 uint32_t* out) {
  std::array<uint8_t, kBatchWords> used;
  size_t used_count = 0;
  for (size_t i = 0; i < count; ++i) {
    used[used_count] = i;
    used_count += words[i] != 0 ? 1 : 0;
  }
  size_t size = 0;
  for (const uint8_t i : std::span(used).first(used_count)) {
    uint64_t word = words[i];
    const uint32_t first = base + 64 * i;
    uint32_t* next = out + size;
    size += std::popcount(word);
    do {
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k) {
        *next++ = first + std::countr_zero(word);
        word &= word - 1;
      }
    } while (word != 0);
  }
  return size;
}

constexpr auto kBitsOfByte = [] {
  std::array<std::array<uint32_t, 8>, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    for (uint32_t rest = byte, k = 0; rest != 0; rest &= rest - 1) {
      table[byte][k++] = std::countr_zero(rest);
    }
  }
  return table;
}();

// The same with no branch at all, and up to eight more. It costs as much for any word.
SAIPLAN_BIT_LOOP size_t ListDenseBits(const uint64_t* words, size_t count, uint32_t base,
                                      uint32_t* out) {
  using Eight = uint32_t __attribute__((vector_size(32)));
  Eight first = Eight{} + base;
  size_t size = 0;
  for (const uint64_t word : std::span(words, count)) {
#pragma GCC unroll 8
    for (int shift = 0; shift < 64; shift += 8, first += 8) {
      const auto byte = static_cast<uint8_t>(word >> shift);
      Eight ids;
      std::memcpy(&ids, kBitsOfByte[byte].data(), sizeof ids);
      ids += first;
      std::memcpy(out + size, &ids, sizeof ids);
      size += std::popcount(byte);
    }
  }
  return size;
}

// Consecutive ids often share a word, so four strands far apart keep the updates independent.
SAIPLAN_BIT_LOOP void SetBits(const uint32_t* ids, size_t count, uint64_t* words) {
  const size_t strand = count / 4;
  for (size_t i = 0; i < strand; ++i) {
#pragma GCC unroll 4
    for (size_t k = 0; k < 4; ++k) {
      const uint32_t id = ids[k * strand + i];
      words[id / 64] |= uint64_t{1} << (id % 64);
    }
  }
  for (size_t i = strand * 4; i < count; ++i) words[ids[i] / 64] |= uint64_t{1} << (ids[i] % 64);
}

template <typename T>
std::string_view AsBytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

}  // namespace

IdSet::Builder::Builder(uint32_t universe, uint64_t expected) : universe_(universe) {
  if (expected * kBitsPerSortedId > universe) {
    words_.resize(WordsFor(universe));
  } else {
    ids_.reserve(expected);
  }
}

void IdSet::Builder::Add(std::span<const uint32_t> ids) {
  if (words_.empty()) {
    ids_.insert(ids_.end(), ids.begin(), ids.end());
  } else {
    SetBits(ids.data(), ids.size(), words_.data());
  }
}

void IdSet::Builder::Add(const IdSet& set) {
  if (words_.empty() || set.words_.empty()) {
    set.ForEachBatch(0, set.universe_, [this](std::span<const uint32_t> ids) { Add(ids); });
    return;
  }
  for (size_t i = 0; i < words_.size(); ++i) words_[i] |= set.words_[i];
}

IdSet IdSet::Builder::Build() && {
  if (!std::ranges::is_sorted(ids_)) std::ranges::sort(ids_);
  ids_.erase(std::unique(ids_.begin(), ids_.end()), ids_.end());
  IdSet set;
  set.universe_ = universe_;
  set.size_ = ids_.size() + CountBits(words_.data(), words_.size());
  set.ids_ = std::move(ids_);
  set.words_ = std::move(words_);
  if (set.size_ * kBitsPerListedId < universe_) set.List();
  return set;
}

uint64_t IdSet::BytesFor(uint64_t count, uint64_t universe) {
  return count * kBitsPerListedId < universe ? count * sizeof(uint32_t) : universe / 8;
}

IdSet IdSet::OfSorted(uint32_t universe, std::vector<uint32_t> ids) {
  IdSet set;
  set.universe_ = universe;
  set.size_ = ids.size();
  set.ids_ = std::move(ids);
  return set;
}

void IdSet::List() {
  if (words_.empty()) return;
  ids_.resize(size_ + 4);
  for (size_t word = 0, listed = 0; word < words_.size(); word += kBatchWords) {
    listed += ListBits(&words_[word], std::min(kBatchWords, words_.size() - word), word * 64,
                       &ids_[listed]);
  }
  ids_.resize(size_);
  words_ = std::vector<uint64_t>();
}

void IdSet::PreferArray() {
  if (size_ * kBitsPerDenseId <= universe_) List();
}

uint64_t IdSet::Count(uint32_t begin, uint32_t end) const {
  if (begin >= end) return 0;
  if (words_.empty()) {
    return std::ranges::lower_bound(ids_, end) - std::ranges::lower_bound(ids_, begin);
  }
  const uint32_t first = begin / 64;
  const uint32_t last = (end - 1) / 64;
  const uint64_t before = words_[first] & ~(~uint64_t{0} << (begin % 64));
  const uint64_t after = words_[last] & ~uint64_t{1} << ((end - 1) % 64);
  return CountBits(&words_[first], last - first + 1) - std::popcount(before) - std::popcount(after);
}

void IdSet::ForEachBatch(uint32_t begin, uint32_t end,
                         absl::FunctionRef<void(std::span<const uint32_t>)> visit) const {
  if (begin >= end) return;
  const auto within = [&](std::span<const uint32_t> ids) -> std::span<const uint32_t> {
    if (ids.empty()) return ids;
    return {ids.front() >= begin ? ids.begin() : std::ranges::lower_bound(ids, begin),
            ids.back() < end ? ids.end() : std::ranges::lower_bound(ids, end)};
  };
  if (words_.empty()) {
    const std::span<const uint32_t> ids = within(ids_);
    for (size_t done = 0; done < ids.size(); done += kMaxBatch) {
      const size_t count = std::min(kMaxBatch, ids.size() - done);
      Checkpoint(count);
      visit(ids.subspan(done, count));
    }
    return;
  }
  std::array<uint32_t, kMaxBatch + 8> batch;
  const auto list = size_ * kBitsPerDenseId > universe_ ? ListDenseBits : ListBits;
  const size_t words_end = WordsFor(end);
  for (size_t word = begin / 64; word < words_end; word += kBatchWords) {
    const size_t count = std::min(kBatchWords, words_end - word);
    const auto ids = within({batch.data(), list(&words_[word], count, word * 64, batch.data())});
    Checkpoint(ids.size());
    if (!ids.empty()) visit(ids);
  }
}

IdSet IdSet::Intersect(const IdSet& other) const {
  if (words_.empty()) return Where([&](uint32_t id) { return other.Contains(id); });
  if (other.words_.empty()) return other.Intersect(*this);
  IdSet both = *this;
  for (size_t i = 0; i < words_.size(); ++i) both.words_[i] &= other.words_[i];
  both.size_ = CountBits(both.words_.data(), both.words_.size());
  return both;
}

std::string IdSet::Serialize() const {
  std::string out;
  AppendLittle<uint32_t>(universe_, out);
  AppendLittle<uint32_t>(words_.empty() ? 0 : 1, out);
  return out.append(AsBytes(ids_)).append(AsBytes(words_));
}

std::optional<IdSet> IdSet::Parse(std::string_view bytes) {
  ByteReader reader(bytes);
  IdSet set;
  set.universe_ = reader.Little<uint32_t>();
  const bool is_bitmap = reader.Little<uint32_t>() != 0;
  if (is_bitmap) {
    if (reader.remaining() != WordsFor(set.universe_) * 8) return std::nullopt;
    set.words_.resize(WordsFor(set.universe_));
    for (uint64_t& word : set.words_) word = reader.Little<uint64_t>();
  } else {
    set.ids_.resize(reader.remaining() / 4);
    for (uint32_t& id : set.ids_) id = reader.Little<uint32_t>();
    if (!std::ranges::is_sorted(set.ids_)) return std::nullopt;
    if (!set.ids_.empty() && set.ids_.back() >= set.universe_) return std::nullopt;
  }
  if (!reader.ok() || !reader.empty()) return std::nullopt;
  set.size_ = set.ids_.size() + CountBits(set.words_.data(), set.words_.size());
  return set;
}

}  // namespace saiplan
