#include "scanner/tally.h"

#include <algorithm>
#include <cstring>

#include "base/bytes.h"
#include "base/checkpoint.h"
#include "base/status.h"
#include "cql/value.h"

namespace saiplan::scanner {
namespace {

constexpr size_t kHeaderBytes = 2 * sizeof(uint64_t);
constexpr size_t kMapBytesPerValue = 128;  // With what growing and sorting the map take.
constexpr uint64_t kMostMapBytes = 16 << 20;
constexpr size_t kMaxRuns = 256;

}  // namespace

void Tally::Add(std::string_view value, uint64_t rows) {
  Checkpoint(StepsFor(value.size()));
  if (cql::IsVoid(type_, value)) {
    has_nulls = true;
    return;
  }
  const auto [count, is_new] = counts_.try_emplace(value);
  count->second += rows;
  if (!is_new) return;
  const uint64_t room = std::min(context_.budget->limit / 32, kMostMapBytes);
  if (counts_.size() == 1) reservation_ = Charge(context_, room);
  value_bytes_ += value.size();
  if (value_bytes_ + counts_.size() * kMapBytesPerValue > room) Flush().IgnoreError();
}

bool Tally::IsBefore(std::string_view a, std::string_view b) const {
  Checkpoint();
  const int order = cql::CompareSql(type_, a, b);
  return order != 0 ? order < 0 : a < b;
}

absl::Status Tally::AddRun(size_t bytes, absl::FunctionRef<absl::Status(Visitor)> list) {
  ASSIGN_OR_RETURN(LargeArrays memory, LargeArrays::Make(context_, bytes));
  char* const start = memory.Take<char>(bytes).data();
  char* next = start;
  RETURN_IF_ERROR(list([&](std::string_view value, uint64_t rows) {
    const std::array<uint64_t, 2> header = {rows, value.size()};
    std::memcpy(next, header.data(), kHeaderBytes);
    next = std::ranges::copy(value, next + kHeaderBytes).out;
    return absl::OkStatus();
  }));
  runs_.push_back({std::move(memory), {start, next}});
  return absl::OkStatus();
}

absl::Status Tally::Flush() {
  if (status_.ok() && !counts_.empty()) {
    std::vector<std::pair<std::string_view, uint64_t>> sorted(counts_.begin(), counts_.end());
    std::ranges::sort(sorted,
                      [&](const auto& a, const auto& b) { return IsBefore(a.first, b.first); });
    status_ = AddRun(value_bytes_ + sorted.size() * kHeaderBytes, [&](Visitor write) {
      for (const auto& [value, rows] : sorted) RETURN_IF_ERROR(write(value, rows));
      return absl::OkStatus();
    });
    if (status_.ok()) status_ = JoinRunsIfMany();
  }
  counts_.clear();
  value_bytes_ = 0;
  reservation_ = nullptr;
  return status_;
}

// So runs take room by the distinct values, however many rows repeat them.
absl::Status Tally::JoinRunsIfMany() {
  if (runs_.size() < kMaxRuns) return absl::OkStatus();
  size_t bytes = 0;
  for (const Run& run : runs_) bytes += run.entries.size();
  RETURN_IF_ERROR(AddRun(bytes, [&](Visitor write) { return ForEach(write); }));
  runs_.erase(runs_.begin(), runs_.end() - 1);
  return absl::OkStatus();
}

absl::Status Tally::Absorb(Tally flushed) {
  has_nulls = has_nulls || flushed.has_nulls;
  std::ranges::move(flushed.runs_, std::back_inserter(runs_));
  return JoinRunsIfMany();
}

absl::Status Tally::ForEach(Visitor visit) const {
  struct Cursor {
    ByteReader rest;
    uint64_t rows = 0;
    std::string_view value;
    bool Next() {
      rows = rest.Little<uint64_t>();
      value = rest.Bytes(rest.Little<uint64_t>());
      return rest.ok();
    }
  };
  std::vector<Cursor> heap;
  for (const Run& run : runs_) heap.emplace_back(ByteReader(run.entries)).Next();
  const auto is_later = [&](const Cursor& a, const Cursor& b) {
    return IsBefore(b.value, a.value);
  };
  std::ranges::make_heap(heap, is_later);
  for (size_t distinct = 1; !heap.empty(); ++distinct) {
    if (distinct > kMaxDistinctValues) {
      return absl::OutOfRangeError(
          absl::StrCat("the column has more than ", kMaxDistinctValues, " distinct values"));
    }
    const std::string_view value = heap.front().value;
    uint64_t rows = 0;
    do {
      std::ranges::pop_heap(heap, is_later);
      rows += heap.back().rows;
      if (heap.back().Next()) {
        std::ranges::push_heap(heap, is_later);
      } else {
        heap.pop_back();
      }
    } while (!heap.empty() && cql::CompareSql(type_, heap.front().value, value) == 0);
    RETURN_IF_ERROR(visit(value, rows));
  }
  return absl::OkStatus();
}

}  // namespace saiplan::scanner
