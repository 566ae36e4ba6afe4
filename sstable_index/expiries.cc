#include "sstable_index/expiries.h"

#include <algorithm>
#include <numeric>

namespace saiplan::sstable {
namespace {

// With fewer points, Cassandra has merged none.
constexpr int64_t kMostPoints = 100;
// A merge joins the two nearest points at their weighted mean. So a time moves by about one gap for
// each factor of e by which its point's count grows, and counts have 31 bits.
constexpr int64_t kMostGapsMoved = 22;

constexpr int64_t kUsualRounding = 60;
constexpr int64_t kMostSkew = 3600;  // Of a client's clock.

// A cell expires its TTL after it was written, which is about at its timestamp. Clients may choose
// timestamps, and the least TTL may overlook cells that were streamed, so this is weak evidence.
bool AllSeemToOutlive(const Statistics& statistics, int64_t until) {
  return statistics.max_timestamp / 1'000'000 <= until + kMostSkew &&
         statistics.min_timestamp / 1'000'000 - kMostSkew + statistics.least_ttl > until;
}

bool HistogramIsClear(const std::vector<int64_t>& points, int64_t after, int64_t until) {
  if (points.empty() || !std::ranges::is_sorted(points)) return false;
  const auto next = std::ranges::upper_bound(points, after);
  // Times are rounded up to a multiple of a setting that the file does not give.
  const int64_t rounding = std::accumulate(points.begin(), points.end(), int64_t{0},
                                           [](int64_t a, int64_t b) { return std::gcd(a, b); });
  int64_t margin = 0;
  if (std::ssize(points) >= kMostPoints) {
    const bool is_inside = next != points.begin() && next != points.end();
    const int64_t other_gaps = points.back() - points.front() - (is_inside ? *next - next[-1] : 0);
    margin = kMostGapsMoved * other_gaps / (kMostPoints - 2);
  }
  return (next == points.begin() || next[-1] + margin <= after) &&
         (next == points.end() || *next - rounding - margin >= until);
}

}  // namespace

bool MayExpireBetween(const Statistics& statistics, int64_t after, int64_t until) {
  if (!statistics.has_ttl || after >= until || statistics.first_expiry > until) return false;
  // The histogram counts deletes too, and rounds those of the last minute up past `after`.
  if (AllSeemToOutlive(statistics, until)) after += kUsualRounding;
  return !HistogramIsClear(statistics.expiries, after, until);
}

}  // namespace saiplan::sstable
