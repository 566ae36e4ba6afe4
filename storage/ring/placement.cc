#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "storage/ring/ring.h"

namespace saiplan::storage {
namespace {

constexpr size_t kMaxReplicationFactor = 100;
constexpr size_t kMaxDatacenters = 100;
constexpr size_t kRangesPerCheck = 16;

struct Owner {
  cql::Token token;
  int node;
  auto operator<=>(const Owner&) const = default;
};

// The nodes among which one replication factor is met: a datacenter, or the whole cluster.
class Group {
 public:
  Group(const std::vector<RingNode>& nodes, std::vector<Owner> owners, size_t factor,
        bool rack_aware)
      : nodes_(nodes), owners_(std::move(owners)) {
    std::set<int> members;
    std::set<std::string_view> racks;
    for (const Owner& owner : owners_) {
      members.insert(owner.node);
      racks.insert(nodes[owner.node].rack);
    }
    wanted_ = std::min(factor, members.size());
    rack_repeats_ = rack_aware ? factor - std::min(factor, racks.size()) : factor;
  }

  // The tokens must be those of the ring, in order.
  void AddReplicas(cql::Token token, std::vector<int>& replicas) {
    if (wanted_ == 0) return;
    const size_t first =
        std::ranges::lower_bound(owners_, token, {}, &Owner::token) - owners_.begin();
    // Within a run of one node's tokens, each walk meets the nodes in the same order.
    if (last_.empty() || last_.front() != owners_[first % owners_.size()].node) last_ = Walk(first);
    replicas.insert(replicas.end(), last_.begin(), last_.end());
  }

 private:
  // A rack is used twice only as often as there are too few racks.
  std::vector<int> Walk(size_t first) const {
    std::vector<int> found;
    size_t repeats = rack_repeats_;
    for (size_t step = 0; step < owners_.size() && found.size() < wanted_; ++step) {
      const int node = owners_[(first + step) % owners_.size()].node;
      if (std::ranges::find(found, node) != found.end()) continue;
      if (std::ranges::any_of(found,
                              [&](int other) { return nodes_[other].rack == nodes_[node].rack; })) {
        if (repeats == 0) continue;
        --repeats;
      }
      found.push_back(node);
    }
    return found;
  }

  const std::vector<RingNode>& nodes_;
  std::vector<Owner> owners_;
  size_t wanted_;
  size_t rack_repeats_;
  std::vector<int> last_;
};

absl::StatusOr<size_t> ParseFactor(const std::string& name, const std::string& text) {
  if (text.find('/') != text.npos && absl::ascii_isdigit(text.front())) {
    return absl::UnimplementedError("transient replication is not supported");
  }
  size_t factor = 0;
  if (absl::SimpleAtoi(text, &factor) && factor <= kMaxReplicationFactor) return factor;
  return Invalid("the replication factor '", name, "' is '", text, "', not a number from 0 to ",
                 kMaxReplicationFactor);
}

absl::StatusOr<std::vector<Owner>> SortedOwners(const std::vector<RingNode>& nodes) {
  std::vector<Owner> owners;
  for (size_t node = 0; node < nodes.size(); ++node) {
    for (const cql::Token token : nodes[node].tokens)
      owners.push_back({token, static_cast<int>(node)});
  }
  if (owners.empty()) return Invalid("the token map has no tokens");
  std::ranges::sort(owners);
  const auto twin = std::ranges::adjacent_find(owners, {}, &Owner::token);
  if (twin == owners.end()) return owners;
  return Invalid("the token map gives token ", twin->token, " to both ", nodes[twin->node].name,
                 " and ", nodes[twin[1].node].name);
}

// Each datacenter's factor. A bare replication_factor stands for those that are not named.
Replication FactorsOf(const std::vector<RingNode>& nodes, Replication replication) {
  replication.erase("class");
  if (const auto shared = replication.extract("replication_factor")) {
    for (const RingNode& node : nodes) replication.emplace(node.datacenter, shared.mapped());
  }
  return replication;
}

}  // namespace

absl::StatusOr<Ring> PlaceReplicas(const Context& context, std::vector<RingNode> nodes,
                                   const Replication& replication) {
  const auto option = [&](const char* name) {
    return replication.contains(name) ? replication.at(name) : std::string();
  };
  ASSIGN_OR_RETURN(const std::vector<Owner> owners, SortedOwners(nodes));
  Ring ring{.nodes = std::move(nodes)};
  std::vector<Group> groups;
  std::vector<int> unknown;
  if (option("class").ends_with("SimpleStrategy")) {
    ASSIGN_OR_RETURN(const size_t factor,
                     ParseFactor("replication_factor", option("replication_factor")));
    ring.by_datacenter = false;
    groups.emplace_back(ring.nodes, owners, factor, false);
  } else if (option("class").ends_with("NetworkTopologyStrategy")) {
    const Replication factors = FactorsOf(ring.nodes, replication);
    if (factors.size() > kMaxDatacenters) {
      return Invalid(factors.size(), " datacenters are past the limit of ", kMaxDatacenters);
    }
    for (const auto& [datacenter, text] : factors) {
      ASSIGN_OR_RETURN(const size_t factor, ParseFactor(datacenter, text));
      std::vector<Owner> members;
      for (const Owner& owner : owners) {
        if (ring.nodes[owner.node].datacenter == datacenter) members.push_back(owner);
      }
      for (size_t count = 1; members.empty() && count <= factor; ++count) {
        unknown.push_back(static_cast<int>(ring.nodes.size()));
        ring.nodes.push_back({absl::StrCat("replica ", count, " in ", datacenter), datacenter});
      }
      groups.emplace_back(ring.nodes, std::move(members), factor, true);
    }
  } else {
    return Invalid("the replication class is '", option("class"),
                   "', not SimpleStrategy or NetworkTopologyStrategy");
  }
  cql::Token start = cql::kMinToken;
  for (size_t next = 0; next <= owners.size(); ++next) {
    ReplicaRange range{{start, next < owners.size() ? owners[next].token : cql::kMaxToken},
                       unknown};
    start = range.range.end;
    if (range.range.empty()) continue;
    if (next % kRangesPerCheck == 0) RETURN_IF_ERROR(context.Check());
    for (Group& group : groups) group.AddReplicas(range.range.end, range.nodes);
    std::ranges::sort(range.nodes);
    ring.ranges.push_back(std::move(range));
  }
  return ring;
}

}  // namespace saiplan::storage
