#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "storage/ring/ring.h"

namespace saiplan::storage {
namespace {

constexpr std::array kConsistencyNames = {"LOCAL_QUORUM", "ONE",       "TWO",         "THREE",
                                          "QUORUM",       "LOCAL_ONE", "EACH_QUORUM", "ALL"};

// So many of these replicas must be read.
struct Quota {
  std::vector<int> replicas;
  size_t count = 0;
};

size_t CountFor(Consistency consistency, size_t replicas) {
  using enum Consistency;
  if (consistency == kOne || consistency == kLocalOne) return 1;
  if (consistency == kTwo) return 2;
  if (consistency == kThree) return 3;
  return consistency == kAll ? replicas : replicas / 2 + 1;
}

std::vector<Quota> QuotasOf(const Ring& ring, const ReplicaRange& range, Consistency consistency,
                            const std::string& datacenter) {
  const bool local = StaysLocal(ring, consistency);
  const bool each = ring.by_datacenter && consistency == Consistency::kEachQuorum;
  std::map<std::string_view, std::vector<int>> groups;
  for (const int node : range.nodes) {
    const std::string& home = ring.nodes[node].datacenter;
    if (!local || home == datacenter) groups[each ? std::string_view(home) : ""].push_back(node);
  }
  if (groups.empty()) return {{.count = 1}};
  std::vector<Quota> quotas;
  for (const auto& [home, nodes] : groups)
    quotas.push_back({nodes, CountFor(consistency, nodes.size())});
  return quotas;
}

absl::Status TooFew(const Ring& ring, cql::TokenRange range, const Quota& quota,
                    Consistency consistency, const std::vector<std::string>& absences) {
  std::vector<std::string> states;
  for (const int node : quota.replicas) {
    states.push_back(absl::StrCat(ring.nodes[node].name, " (",
                                  absences[node].empty() ? "available" : absences[node], ")"));
  }
  return absl::UnavailableError(
      absl::StrCat(kConsistencyNames.at(static_cast<size_t>(consistency)), " needs ", quota.count,
                   " of the replicas of the range (", range.start, ", ", range.end,
                   "], which are: ", states.empty() ? "none" : absl::StrJoin(states, ", ")));
}

absl::Status CheckDatacenter(const Ring& ring, Consistency consistency,
                             const std::string& datacenter) {
  std::set<std::string> known;
  std::set<std::string> replicated;
  for (const RingNode& node : ring.nodes) known.insert(node.datacenter);
  for (const int node : ring.ranges.front().nodes) replicated.insert(ring.nodes[node].datacenter);
  if ((StaysLocal(ring, consistency) ? replicated : known).contains(datacenter))
    return absl::OkStatus();
  return Invalid("the table has no replicas in datacenter '", datacenter,
                 "'; set --datacenter to one of: ", absl::StrJoin(replicated, ", "));
}

}  // namespace

bool StaysLocal(const Ring& ring, Consistency consistency) {
  return ring.by_datacenter &&
         (consistency == Consistency::kLocalOne || consistency == Consistency::kLocalQuorum);
}

absl::StatusOr<std::vector<ReplicaRange>> ChooseReplicas(const Ring& ring, Consistency consistency,
                                                         const std::string& datacenter,
                                                         const std::vector<std::string>& absences,
                                                         cql::TokenRange slice) {
  RETURN_IF_ERROR(CheckDatacenter(ring, consistency, datacenter));
  // Each change of replicas ends a split, so a node stays chosen until it is this far ahead.
  const double lead = 0x1p64 / 4 / static_cast<double>(ring.nodes.size());
  std::vector<double> load(ring.nodes.size());
  std::vector<ReplicaRange> chosen;
  const auto cost = [&](int node) {
    const bool is_current =
        !chosen.empty() && std::ranges::binary_search(chosen.back().nodes, node);
    return std::tuple(!absences[node].empty(), ring.nodes[node].datacenter != datacenter,
                      load[node] - (is_current ? lead : 0), node);
  };
  const auto is_outside = [&](const ReplicaRange& range) {
    return range.range.Intersect(slice).empty();
  };
  for (const ReplicaRange& range : ring.ranges) {
    std::vector<int> nodes;
    for (Quota& quota : QuotasOf(ring, range, consistency, datacenter)) {
      std::ranges::sort(quota.replicas, {}, cost);
      if (quota.count <= quota.replicas.size() &&
          absences[quota.replicas[quota.count - 1]].empty()) {
        std::copy_n(quota.replicas.begin(), quota.count, std::back_inserter(nodes));
      } else if (is_outside(range)) {
        nodes.clear();
        break;
      } else {
        return TooFew(ring, range.range, quota, consistency, absences);
      }
    }
    std::ranges::sort(nodes);
    for (const int node : nodes) load[node] += static_cast<double>(range.range.width());
    if (!chosen.empty() && chosen.back().nodes == nodes) {
      chosen.back().range.end = range.range.end;
    } else {
      chosen.push_back({range.range, std::move(nodes)});
    }
  }
  std::erase_if(chosen, is_outside);
  return chosen;
}

}  // namespace saiplan::storage
