#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cql/token.h"
#include "storage/request/request.h"
#include "storage/request/snapshot.h"

namespace saiplan::storage {

struct RingNode {
  std::string name;
  std::string datacenter;
  std::string rack;
  std::vector<cql::Token> tokens;
};

// Which nodes hold which tokens.
struct Ring {
  std::vector<RingNode> nodes;
  std::vector<ReplicaRange> ranges;  // All the replicas of each. They cover the ring, in order.
  bool by_datacenter = true;         // False for SimpleStrategy, which knows no datacenters.
};

// A keyspace's replication option.
using Replication = std::map<std::string, std::string>;

// Places replicas as Cassandra's SimpleStrategy and NetworkTopologyStrategy do. The replicas of a
// datacenter that has none of `nodes` are added as nodes without tokens, so that quorums count
// them.
absl::StatusOr<Ring> PlaceReplicas(const Context& context, std::vector<RingNode> nodes,
                                   const Replication& replication);

// Picks as many replicas of each range as `consistency` asks for, with an even share of the ring
// for each node and few changes between neighbours. `absences` says for each node why it cannot be
// read, and is empty for one that can. Too few replicas within `slice` is UNAVAILABLE. The choice
// does not depend on `slice`, which only leaves out the ranges that do not overlap it.
absl::StatusOr<std::vector<ReplicaRange>> ChooseReplicas(const Ring& ring, Consistency consistency,
                                                         const std::string& datacenter,
                                                         const std::vector<std::string>& absences,
                                                         cql::TokenRange slice = {});

// Whether `consistency` reads from one datacenter only.
bool StaysLocal(const Ring& ring, Consistency consistency);

}  // namespace saiplan::storage
