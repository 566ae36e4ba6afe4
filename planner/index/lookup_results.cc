#include "planner/index/lookup_results.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/time/clock.h"
#include "base/checkpoint.h"
#include "base/digest.h"
#include "base/status.h"
#include "planner/index/sstable_index.h"
#include "table/view.h"

namespace saiplan::planner {
namespace {

// Fewer decode faster than a thread wakes.
constexpr uint64_t kLeastParallelPostings = 50'000;
constexpr absl::Duration kLeastParallelTime = absl::Microseconds(250);
// However dense they are, if half of the budget holds them. Together they take 8 bytes a row.
constexpr uint64_t kLookupsThatFit = 64;
// With more, the matches that wait to be decoded may take no more room than their rows would.
constexpr size_t kLookupsThatWait = 8;

struct ProbeResult {
  uint64_t count = 0;
  IdSet rows;

  size_t memory() const { return rows.memory(); }
  std::string Serialize() const {
    std::string out;
    AppendLittle(count, out);
    return out.append(rows.Serialize());
  }
  static std::optional<ProbeResult> Parse(std::string_view bytes) {
    ByteReader reader(bytes);
    const auto count = reader.Little<uint64_t>();
    std::optional<IdSet> rows = IdSet::Parse(reader.rest());
    if (!rows) return std::nullopt;
    return ProbeResult{count, *std::move(rows)};
  }
};

std::string ResultKey(const SSTableIndex& own_index, const Leaf& leaf, const sai::Audit* audit) {
  Digest digest;
  digest.Add("result").Add(own_index.key()).Add(audit != nullptr ? audit->Serialize() : "");
  return digest.Add(leaf.probe_fingerprint).Hex();
}

bool IsOpen(const View& view, const Table& table, const Query& query, size_t sstable) {
  return table.is_local() && std::ranges::all_of(query.leaves, [&](const Leaf& leaf) {
           if (!leaf.codec) return true;
           const auto own_index =
               SSTableIndex::Find(view, table, sstable, *leaf.index, *leaf.codec);
           return own_index.ok() && view.Find<sai::ColumnIndex>(own_index->key()) != nullptr;
         });
}

}  // namespace

void LookupResults::Prefetch(const View& view) const {
  std::map<const cql::Index*, size_t> tree_widths;
  for (const Leaf& leaf : query_.leaves) {
    if (leaf.codec) tree_widths[leaf.index] = leaf.codec->tree_width();
  }
  if (tree_widths.empty()) return;
  sai::FileGroup files;
  for (const size_t index : sstables_) {
    const SSTable& sstable = table_.sstable(index);
    std::ranges::copy(sstable.PlanningFiles(/*with_rows=*/true), std::back_inserter(files));
    for (const auto& [used, tree_width] : tree_widths) {
      const auto own = sstable.IndexFiles(*used, tree_width);
      if (own.ok()) files.insert(files.end(), own->begin(), own->end());
    }
  }
  view.Prefetch(files);
}

// Marks the heaviest lookups, until the decoded rows of the others fit in memory. It keeps the
// results that are small, and the others must be looked up again.
absl::StatusOr<std::vector<bool>> LookupResults::LookupsPastBudget(const View& view,
                                                                   const PlanOptions& options) {
  const size_t lookups = query_.lookups.size();
  std::vector<bool> is_past(lookups);
  const auto rows = [&](size_t index) { return table_.sstable(index).statistics().rows; };
  uint64_t densest = 0;
  for (const size_t sstable : sstables_) densest += IdSet::BytesFor(rows(sstable), rows(sstable));
  const uint64_t kept = view.memory().capacity();
  const uint64_t budget =
      std::clamp(densest * kLookupsThatFit, kept / 4, std::max<uint64_t>(kept, 1 << 20));
  if (densest * lookups <= budget) return is_past;

  std::vector<std::pair<uint64_t, size_t>> sizes(lookups);
  RETURN_IF_ERROR(view.pool(table_.is_local()).ForEach(lookups, [&](size_t number) {
    const Leaf& leaf = query_.leaves[query_.lookups[number]];
    sizes[number].second = number;
    for (const size_t sstable : sstables_) {
      RETURN_IF_ERROR(view.Check());
      LookupResult result;
      if (leaf.codec && leaf.MayMatch(table_.schema(), table_.sstable(sstable).statistics()) &&
          Probe(view, leaf, sstable, options, result).ok()) {
        sizes[number].first += IdSet::BytesFor(result.count, rows(sstable));
        if (result.index != nullptr && result.matches.memory() <= sizeof(result))
          Edit(query_.lookups[number], sstable) = std::move(result);
      }
    }
    return absl::OkStatus();
  }));
  std::ranges::sort(sizes);
  for (uint64_t total = 0; const auto& [bytes, number] : sizes) {
    total += bytes;
    is_past[number] = total > budget;
  }
  return is_past;
}

absl::Status LookupResults::Find(const View& view, std::vector<size_t> sstables,
                                 const PlanOptions& options) {
  sstables_ = std::move(sstables);
  if (!table_.is_local()) Prefetch(view);
  ASSIGN_OR_RETURN(is_past_budget_, LookupsPastBudget(view, options));
  const size_t lookups = query_.lookups.size();
  const auto find = [&](size_t task) -> absl::Status {
    RETURN_IF_ERROR(view.Check());
    const size_t sstable = sstables_[task / lookups];
    const size_t number = query_.lookups[task % lookups];
    const Leaf& leaf = query_.leaves[number];
    LookupResult& result = Edit(number, sstable);
    if (leaf.method == Leaf::Method::kTokens ||
        !leaf.MayMatch(table_.schema(), table_.sstable(sstable).statistics())) {
      return absl::OkStatus();
    }
    if (leaf.method == Leaf::Method::kStatistics || is_past_budget_[leaf.lookup])
      result = {.is_all = true};
    if (result.is_all || result.index != nullptr) return absl::OkStatus();
    RETURN_IF_ERROR(Settle(number, sstable, Probe(view, leaf, sstable, options, result)));
    if (lookups <= kLookupsThatWait || result.index == nullptr ||
        result.matches.memory() <= result.index->row_count() / 8) {
      return absl::OkStatus();
    }
    return Settle(number, sstable, DecodeRows(view, result, nullptr));
  };
  // Most lookups in open indexes are quicker than waking a thread; the first SSTable tells.
  const size_t tasks = lookups * sstables_.size();
  const size_t tried = tasks > 0 && IsOpen(view, table_, query_, sstables_.front()) ? lookups : 0;
  const absl::Time start = absl::Now();
  for (size_t task = 0; task < tried; ++task) RETURN_IF_ERROR(find(task));
  const bool is_slow = tried == 0 || (absl::Now() - start) * sstables_.size() > kLeastParallelTime;
  return view.pool(table_.is_local()).ForEachIf(is_slow, tasks - tried, [&](size_t task) {
    return find(tried + task);
  });
}

absl::Status LookupResults::Probe(const View& view, const Leaf& leaf, size_t sstable,
                                  const PlanOptions& options, LookupResult& result) const {
  ASSIGN_OR_RETURN(const SSTableIndex own_index,
                   SSTableIndex::Find(view, table_, sstable, *leaf.index, *leaf.codec));
  ASSIGN_OR_RETURN(const auto audit, own_index.Vouch(view, leaf.probe, options.reference_time));
  if (!options.bypass_result_cache) {
    result.key = ResultKey(own_index, leaf, audit.get());
    const auto absent = [](const View&) -> absl::StatusOr<ProbeResult> {
      return absl::NotFoundError("");
    };
    if (const auto kept = view.Derive<ProbeResult>(result.key, absent).value_or(nullptr)) {
      result.count = kept->count;
      result.rows = {kept, &kept->rows};
      return absl::OkStatus();
    }
  }
  ASSIGN_OR_RETURN(result.index, own_index.Open(view));
  ASSIGN_OR_RETURN(result.matches, result.index->Find(leaf.probe.ranges));
  if (audit != nullptr) {
    // The term that '' would have in a descending column lies in ranges that exclude its value.
    const bool skips_empty = table_.schema().columns[leaf.index->column].descending &&
                             !leaf.probe.may_match_unindexed_empty;
    for (const sai::Audit::Omission& omission : audit->omissions) {
      if (skips_empty && omission.cause == sai::Audit::Cause::kEmpty) continue;
      if (omission.MayBeIn(leaf.probe.ranges)) result.matches.rows.push_back(omission.row);
    }
  }
  result.count = result.matches.Count();
  return absl::OkStatus();
}

absl::Status LookupResults::Settle(size_t leaf, size_t sstable, const absl::Status& outcome) {
  if (outcome.ok() || IsInterruption(outcome)) return outcome;
  Edit(leaf, sstable) = {.is_all = true, .fault = outcome};
  return absl::OkStatus();
}

absl::Status LookupResults::DecodeRows(const View& view, LookupResult& result,
                                       const IdSet* only) const {
  ASSIGN_OR_RETURN(Reservation reservation,
                   Reserve(view, IdSet::BytesFor(result.count, result.index->row_count()),
                           "the rows of a lookup"));
  const auto make = [&](const View&) -> absl::StatusOr<ProbeResult> {
    ASSIGN_OR_RETURN(IdSet rows, result.index->Decode(result.matches, only));
    return ProbeResult{result.count, std::move(rows)};
  };
  if (only != nullptr || result.key.empty()) {
    ASSIGN_OR_RETURN(ProbeResult made, make(view));
    result.reservation = std::move(reservation);
    result.rows = std::make_shared<const IdSet>(std::move(made.rows));
  } else {
    ASSIGN_OR_RETURN(const auto kept, view.Derive<ProbeResult>(result.key, make));
    result.rows = {kept, &kept->rows};
  }
  result.matches = {};
  result.index = nullptr;
  return absl::OkStatus();
}

absl::Status LookupResults::Decode(const View& view, std::span<const size_t> leaves,
                                   std::span<const IdSet> wanted) {
  std::vector<std::pair<size_t, size_t>> pending;
  uint64_t postings = 0;
  std::vector<bool> is_listed(query_.lookups.size());
  for (const size_t leaf : leaves) {
    if (is_listed[query_.leaves[leaf].lookup]) continue;
    is_listed[query_.leaves[leaf].lookup] = true;
    Checkpoint(sstables_.size());
    for (const size_t sstable : sstables_) {
      if (At(leaf, sstable).index == nullptr) continue;
      pending.emplace_back(leaf, sstable);
      postings += At(leaf, sstable).count;
    }
  }
  // The longest first, so that the threads end together.
  std::ranges::sort(pending, Checkpointed(std::greater()),
                    [&](auto at) { return At(at.first, at.second).count; });
  return view.pool().ForEachIf(
      postings >= kLeastParallelPostings, pending.size(), [&](size_t task) {
        RETURN_IF_ERROR(view.Check());
        const auto [leaf, sstable] = pending[task];
        LookupResult& result = Edit(leaf, sstable);
        const bool narrows =
            !wanted.empty() && wanted[sstable].universe() == result.index->row_count();
        return Settle(leaf, sstable,
                      DecodeRows(view, result, narrows ? &wanted[sstable] : nullptr));
      });
}

void LookupResults::Abandon(size_t sstable, const absl::Status& fault) {
  for (size_t leaf = 0; leaf < query_.leaves.size(); ++leaf) {
    if (At(leaf, sstable).count > 0) Edit(leaf, sstable) = {.is_all = true, .fault = fault};
  }
}

uint64_t LookupResults::Weight(size_t leaf) const {
  Checkpoint(sstables_.size() + query_.leaves[leaf].tokens.size());
  uint64_t weight = 0;
  for (const cql::TokenRange& range : query_.leaves[leaf].tokens) {
    weight += range.start + 1 == range.end ? 1 : sai::kMaxRows;
  }
  for (const size_t sstable : sstables_) {
    const LookupResult& result = At(leaf, sstable);
    weight += result.is_all ? table_.sstable(sstable).statistics().rows + 1 : result.count;
  }
  return weight;
}

bool LookupResults::HasWholeSSTables(size_t leaf) const {
  return std::ranges::any_of(sstables_, [&](size_t sstable) { return At(leaf, sstable).is_all; });
}

bool LookupResults::IsEverything(size_t leaf) const {
  return !sstables_.empty() &&
         std::ranges::all_of(sstables_, [&](size_t sstable) { return At(leaf, sstable).is_all; });
}

void LookupResults::Report(PlanReport& report) const {
  constexpr std::array<const char*, 3> kMethods = {"index", "token", "statistics"};
  for (size_t number = 0; number < query_.leaves.size(); ++number) {
    const Leaf& leaf = query_.leaves[number];
    LeafReport& line = report.leaves.emplace_back();
    line = {leaf.text, kMethods.at(static_cast<size_t>(leaf.method)),
            leaf.index != nullptr ? leaf.index->name : "", leaf.tokens.size()};
    if (is_past_budget_[leaf.lookup]) {
      report.fallbacks.push_back({leaf.text, std::nullopt, "memory",
                                  "the filter's lookups do not all fit in the memory budget"});
    }
    for (const size_t sstable : sstables_) {
      Checkpoint();
      const LookupResult& result = At(number, sstable);
      line.hits += result.is_all ? table_.sstable(sstable).statistics().rows : result.count;
      if (result.fault.ok()) continue;
      report.fallbacks.push_back(
          {leaf.text, sstable, FallbackKindOf(result.fault),
           absl::StrCat("index ", line.index, ": ", result.fault.message())});
    }
  }
}

}  // namespace saiplan::planner
