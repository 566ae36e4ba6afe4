#include "server/summary.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "server/requests.h"
#include "server/text.h"

namespace saiplan::server {
namespace {

constexpr size_t kMaxLines = 40;

std::string Line(std::string_view text) { return Printable(Clip(text, 500)); }

std::string Share(uint64_t part, uint64_t whole) {
  const double share =
      whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
  return absl::StrCat(HumanBytes(part), " of ", HumanBytes(whole), " (",
                      share < 1 ? absl::StrFormat("%.2g", share) : absl::StrFormat("%.1f", share),
                      "%)");
}

std::string DrawRing(const google::protobuf::RepeatedField<double>& shares) {
  constexpr std::string_view kBars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::string ring = "|";
  for (const double share : shares) {
    ring += share == 0 ? "·" : kBars[std::min(7, static_cast<int>(share * 8))];
  }
  return ring + "|";
}

void AppendSection(std::string_view title, const std::vector<std::string>& lines,
                   std::string& out) {
  if (lines.empty()) return;
  absl::StrAppend(&out, "\n", title, "\n");
  for (size_t i = 0; i < std::min(lines.size(), kMaxLines); ++i) {
    absl::StrAppend(&out, "  ", lines[i], "\n");
  }
  if (lines.size() > kMaxLines)
    absl::StrAppend(&out, "  and ", lines.size() - kMaxLines, " more\n");
}

std::vector<std::string> LeafLines(const v1::PlanTotals& totals) {
  std::vector<std::string> lines;
  for (const v1::Leaf& leaf : totals.leaves()) {
    const std::string how =
        leaf.method() == "everything"
            ? "everything"
            : absl::StrCat(leaf.method(), leaf.index().empty() ? "" : " ", Line(leaf.index()), ", ",
                           Counted(leaf.hits(), "hit"));
    lines.push_back(absl::StrFormat("%-30s  %s", Line(leaf.text()), how));
  }
  return lines;
}

// One line for all the SSTables that share a reason.
std::vector<std::string> FallbackLines(const v1::PlanTotals& totals) {
  std::map<std::pair<std::string_view, std::string_view>, std::vector<std::string_view>> groups;
  for (const v1::Fallback& fallback : totals.fallbacks()) {
    auto& files = groups[{fallback.leaf(), fallback.reason()}];
    const std::string_view location = fallback.sstable();
    if (!location.empty()) files.push_back(location.substr(location.rfind('/') + 1));
  }
  std::vector<std::string> lines;
  for (const auto& [cause, files] : groups) {
    std::string& line = lines.emplace_back(Line(cause.first));
    if (!files.empty()) absl::StrAppend(&line, ", in ", Line(absl::StrJoin(files, ", ")));
    absl::StrAppend(&line, ": ", Line(cause.second));
  }
  if (totals.omitted() > 0) lines.push_back(absl::StrCat(totals.omitted(), " more were left out"));
  return lines;
}

}  // namespace

void RingCoverage::Add(std::span<const cql::TokenRange> ranges) {
  constexpr int kShift = 64 - kArcBits;
  constexpr uint64_t kArc = uint64_t{1} << kShift;
  const auto position = [](cql::Token token) {
    return static_cast<uint64_t>(token) ^ (1ULL << 63);
  };
  for (const cql::TokenRange& range : ranges) {
    const uint64_t first = position(range.start) + 1;
    const uint64_t last = position(range.end);
    for (uint64_t arc = first >> kShift; arc <= last >> kShift; ++arc) {
      const uint64_t covered =
          std::min(last, arc * kArc + (kArc - 1)) - std::max(first, arc * kArc) + 1;
      shares_[arc] = std::min(1.0, shares_[arc] + static_cast<double>(covered) / kArc);
    }
  }
}

std::string Summarize(const v1::ExplainResponse& plan) {
  const v1::PlanHeader& header = plan.header();
  const v1::PlanTotals& totals = plan.totals();
  const v1::Sizes& planned = totals.planned();
  std::string out;
  const auto row = [&out](std::string_view label, const auto&... parts) {
    absl::StrAppendFormat(&out, "%-12s%s\n", label, absl::StrCat(parts...));
  };
  row("Table", Line(header.keyspace()), ".", Line(header.table()), ", ",
      Counted(totals.table_sstables(), "SSTable"));
  row("Filter", header.residual_filter_omitted()   ? "too long to show"
                : header.residual_filter().empty() ? "none"
                                                   : Line(header.residual_filter()));
  row("As of", IsoTime(ToTime(header.reference_time())));
  row("Candidates", Counted(planned.partitions(), "partition"), " in ",
      Counted(planned.token_ranges(), "token range"), " and ", Counted(totals.splits(), "split"));
  row("Decodes", Share(planned.sliced_bytes(), totals.table_data_bytes()));
  row("Fetches", Share(planned.file_bytes(), totals.table_file_bytes()), ", in whole chunks and ",
      Counted(planned.requests(), "request"));
  row("Planned in",
      absl::StrFormat("%.1f ms", 1e3 * static_cast<double>(totals.elapsed().seconds()) +
                                     1e-6 * totals.elapsed().nanos()),
      ", with ", Counted(totals.cache_hits(), "cache hit"), " and ",
      HumanBytes(totals.bytes_downloaded()), " downloaded");
  row("Ring", DrawRing(plan.ring_coverage()));
  row("", "-2^63", std::string(28, ' '), "0", std::string(28, ' '), "2^63");
  AppendSection("Leaves", LeafLines(totals), out);
  AppendSection("Fallbacks", FallbackLines(totals), out);
  std::vector<std::string> notes;
  // The warnings come first among the notes, and reach the user by themselves.
  for (int i = header.warnings_size(); i < header.notes_size(); ++i)
    notes.push_back(Line(header.notes(i)));
  AppendSection("Notes", notes, out);
  return out;
}

}  // namespace saiplan::server
