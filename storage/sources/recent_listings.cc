#include "storage/sources/recent_listings.h"

#include <algorithm>

#include "absl/time/clock.h"

namespace saiplan::storage {
namespace {

constexpr absl::Duration kKeptFor = absl::Seconds(10);
constexpr size_t kMostKept = 16;

}  // namespace

bool RecentListings::Listed::Serves(const SourceRequest& request) const {
  if (resolved.pin != request.pin) return false;
  const std::vector<Node>& nodes = resolved.snapshot.nodes;
  if (!request.replicas) {
    return slice == request.slice || (nodes.size() == 1 && nodes.front().name.empty());
  }
  const auto holds_split = [&](const ReplicaRange& range) {
    return range.nodes.size() == nodes.size() &&
           range.range.Intersect(request.slice) == request.slice;
  };
  return std::ranges::equal(nodes, *request.replicas, {}, &Node::name) &&
         std::ranges::any_of(resolved.snapshot.ranges, holds_split);
}

std::optional<Resolved> RecentListings::Find(const SourceRequest& request) {
  const Lock lock(mutex_);
  while (!listed_.empty() && listed_.back().until < absl::Now()) listed_.pop_back();
  const auto found =
      std::ranges::find_if(listed_, [&](const auto& each) { return each.Serves(request); });
  return found == listed_.end() ? std::nullopt : std::optional(found->resolved);
}

void RecentListings::Keep(const SourceRequest& request, Resolved resolved) {
  resolved.made_snapshot = false;
  const Lock lock(mutex_);
  listed_.push_front({std::move(resolved),
                      request.replicas ? std::nullopt : std::optional(request.slice),
                      absl::Now() + kKeptFor});
  listed_.resize(std::min(listed_.size(), kMostKept));
}

void RecentListings::Forget() {
  const Lock lock(mutex_);
  listed_.clear();
}

}  // namespace saiplan::storage
