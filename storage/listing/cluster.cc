#include "storage/listing/cluster.h"

#include <algorithm>
#include <set>

#include "base/digest.h"
#include "base/status.h"
#include "base/thread_pool.h"

namespace saiplan::storage {
namespace {

// Taking a snapshot on each node in turn takes less, and nightly ones lie further apart.
constexpr absl::Duration kLongestRound = absl::Hours(12);

uint64_t ChecksumOf(const Node& node) {
  uint64_t sum = 0;  // A sum, so that the order of the folders does not matter.
  for (const Folder& folder : node.folders) {
    for (const FilePtr& file : folder.files) {
      // Cassandra rewrites summaries in place, also through a snapshot's links.
      sum += Checksum(file->name(), file->name().ends_with("-Summary.db") ? 0 : file->size());
    }
  }
  return sum | 1;
}

class NodeListing {
 public:
  NodeListing(Cluster& cluster, const SourceRequest& request, Pin& pin)
      : cluster_(cluster),
        ring_(*cluster.ring),
        request_(request),
        pin_(pin),
        listed_(ring_.nodes.size()),
        failures_(ring_.nodes.size()),
        absences_(ring_.nodes.size()) {}

  // Lists every node that could be chosen, so that any of them can stand in later.
  absl::Status Survey() {
    if (pin_.datacenter.empty() || cluster_.is_single) pin_.datacenter = cluster_.datacenter;
    std::set<int> candidates;
    for (const ReplicaRange& range : ring_.ranges) {
      for (const int node : range.nodes) {
        if (IsCandidate(node)) candidates.insert(node);
      }
    }
    RETURN_IF_ERROR(List(candidates));
    const auto has_none = [&](int node) { return absl::IsNotFound(failures_[node]); };
    if (!candidates.empty() && std::ranges::all_of(candidates, has_none))
      return failures_[*candidates.begin()];
    for (const auto& node : listed_) pin_.nodes.push_back(node ? ChecksumOf(*node) : 0);
    return absl::OkStatus();
  }

  absl::Status Recall() {
    if (pin_.layout != LayoutOf(cluster_.snapshot.schema, ring_) ||
        pin_.nodes.size() != ring_.nodes.size()) {
      return absl::FailedPreconditionError(
          "the schema or the ring has changed since the sources were pinned");
    }
    for (size_t node = 0; node < ring_.nodes.size(); ++node) {
      if (pin_.nodes[node] != 0) continue;
      // Only the disk can be asked for the reason at no cost.
      const absl::Status now = cluster_.is_remote ? absl::OkStatus() : cluster_.list(node).status();
      absences_[node] =
          now.message().empty() ? "unavailable when the sources were pinned" : now.message();
    }
    return absl::OkStatus();
  }

  // Chooses again for as long as a chosen node turns out to be down.
  absl::StatusOr<Snapshot> Finish() {
    while (true) {
      ASSIGN_OR_RETURN(std::vector<ReplicaRange> ranges, Choose());
      std::set<int> chosen;
      for (const ReplicaRange& range : ranges)
        chosen.insert(range.nodes.begin(), range.nodes.end());
      std::set<int> unlisted = chosen;
      std::erase_if(unlisted, [&](int node) { return listed_[node].has_value(); });
      if (unlisted.empty()) return Assemble(std::move(ranges), chosen);
      RETURN_IF_ERROR(List(unlisted));
      for (const int node : unlisted) {
        if (!listed_[node] || ChecksumOf(*listed_[node]) == pin_.nodes[node]) continue;
        return absl::FailedPreconditionError(
            absl::StrCat("the files of ", NameOf(node), " are not those that were pinned"));
      }
    }
  }

 private:
  const std::string& NameOf(size_t node) const {
    return cluster_.is_single ? cluster_.sources.front() : ring_.nodes[node].name;
  }

  bool IsCandidate(size_t node) const {
    return !StaysLocal(ring_, pin_.consistency) || ring_.nodes[node].datacenter == pin_.datacenter;
  }

  absl::Status List(const std::set<int>& wanted) {
    const std::vector<int> nodes(wanted.begin(), wanted.end());
    return RemoteThreads::Get().tasks.ForEachIf(cluster_.is_remote, nodes.size(),
                                                [&](size_t index) { return List(nodes[index]); });
  }

  absl::Status List(int node) {
    absl::StatusOr<Node> listed = cluster_.list(node);
    const absl::Status status = listed.status();
    if (status.ok()) listed_[node] = *std::move(listed);
    // A snapshot that a node never had is as if it were down. One that was pinned must be there.
    if (!absl::IsUnavailable(status) && !(request_.pin.empty() && absl::IsNotFound(status)))
      return status;
    failures_[node] = status;
    absences_[node] = status.message().empty() ? "down" : status.message();
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<ReplicaRange>> Choose() const {
    if (cluster_.is_single) {
      if (!absences_[0].empty()) return Invalid("the pin is damaged");
      return ring_.ranges;
    }
    auto usual =
        ChooseReplicas(ring_, pin_.consistency, pin_.datacenter, absences_, request_.slice);
    if (!request_.replicas) return usual;
    ASSIGN_OR_RETURN(const std::vector<int> nodes, NamedReplicas());
    if (usual.ok() && usual->size() == 1 && usual->front().nodes == nodes) return usual;
    return std::vector<ReplicaRange>{{request_.slice, nodes}};
  }

  absl::StatusOr<std::vector<int>> NamedReplicas() const {
    std::set<int> nodes;
    for (const std::string& name : *request_.replicas) {
      const int node = static_cast<int>(std::ranges::find(ring_.nodes, name, &RingNode::name) -
                                        ring_.nodes.begin());
      const auto holds = [&](const ReplicaRange& range) {
        return range.range.Intersect(request_.slice).empty() ||
               std::ranges::binary_search(range.nodes, node);
      };
      if (node == std::ssize(ring_.nodes) || !IsCandidate(node) ||
          !std::ranges::all_of(ring_.ranges, holds)) {
        return absl::FailedPreconditionError(absl::StrCat(name, " is not a replica of the split"));
      }
      if (!absences_[node].empty()) {
        return absl::UnavailableError(absl::StrCat("the split (", request_.slice.start, ", ",
                                                   request_.slice.end, "] reads ", name, ": ",
                                                   absences_[node]));
      }
      nodes.insert(node);
    }
    if (nodes.empty()) return Invalid("the split names no replicas");
    return std::vector<int>(nodes.begin(), nodes.end());
  }

  Snapshot Assemble(std::vector<ReplicaRange> ranges, const std::set<int>& chosen) {
    Snapshot snapshot = std::move(cluster_.snapshot);
    std::vector<int> positions(ring_.nodes.size());
    std::vector<std::string> unproved;
    for (const int node : chosen) {
      positions[node] = static_cast<int>(snapshot.nodes.size());
      Node& added = snapshot.nodes.emplace_back(*std::move(listed_[node]));
      added.name = ring_.nodes[node].name;
      snapshot.created_at = std::max(snapshot.created_at, added.created_at());
      if (added.may_lack_sstables) unproved.push_back(NameOf(node));
    }
    for (const Node& node : snapshot.nodes) {
      if (!node.created_at() || *snapshot.created_at - *node.created_at() < kLongestRound) continue;
      snapshot.warnings.push_back(
          {"snapshots_apart",
           absl::StrCat("the snapshot of ", node.name, " is ",
                        absl::ToInt64Hours(*snapshot.created_at - *node.created_at()),
                        " hours older than the newest, so it may be left from an earlier round")});
      break;
    }
    if (!unproved.empty()) {
      snapshot.warnings.push_back(
          {"no_manifest", absl::StrCat("no manifest.json was read for ", FirstFew(unproved),
                                       ", so an SSTable that is missing or does not belong would "
                                       "go unnoticed")});
    }
    for (ReplicaRange& range : ranges) {
      for (int& node : range.nodes) node = positions[node];
    }
    snapshot.ranges = std::move(ranges);
    for (size_t node = 0; node < ring_.nodes.size(); ++node) {
      if (absences_[node].empty() || !IsCandidate(node)) continue;
      snapshot.warnings.push_back(
          {"replica_replaced",
           absl::StrCat("other replicas stand in for ", NameOf(node), ": ", absences_[node])});
    }
    return snapshot;
  }

  Cluster& cluster_;
  const Ring& ring_;
  const SourceRequest& request_;
  Pin& pin_;
  std::vector<std::optional<Node>> listed_;
  std::vector<absl::Status> failures_;
  std::vector<std::string> absences_;
};

}  // namespace

uint64_t LayoutOf(std::string_view schema, const Ring& ring) {
  Digest digest;
  digest.Add(Checksum(schema));
  for (const RingNode& node : ring.nodes) digest.Add(node.name).Add(node.datacenter);
  for (const ReplicaRange& range : ring.ranges) {
    digest.Add(range.range.end).Add(range.nodes.size());
    for (const int node : range.nodes) digest.Add(node);
  }
  return Checksum(digest.Hex());
}

absl::StatusOr<Snapshot> SelectNodes(Cluster& cluster, const SourceRequest& request, Pin& pin) {
  NodeListing listing(cluster, request, pin);
  RETURN_IF_ERROR(request.pin.empty() ? listing.Survey() : listing.Recall());
  ASSIGN_OR_RETURN(Snapshot snapshot, listing.Finish());
  if (request.pin.empty()) {
    if (cluster.find_schema) RETURN_IF_ERROR(cluster.find_schema(snapshot, pin, cluster.known));
    pin.layout = LayoutOf(snapshot.schema, *cluster.ring);
  }
  return snapshot;
}

}  // namespace saiplan::storage
