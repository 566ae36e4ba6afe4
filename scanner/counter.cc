#include "scanner/counter.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "base/bytes.h"

namespace saiplan::scanner {
namespace {

constexpr size_t kNodeIdSize = 16;
constexpr size_t kShardSize = kNodeIdSize + 2 * sizeof(int64_t);

// Counters wrap around, as Java's numbers do.
int64_t Sum(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

}  // namespace

void Counter::Shard::Merge(const Shard& other) {
  if (kind == Kind::kLocal && other.kind == Kind::kLocal) {
    clock = Sum(clock, other.clock);
    count = Sum(count, other.count);
    return;
  }
  const auto rank = [](const Shard& shard) {
    // A remote shard with a negative clock was merged into another, and the lowest clock is the
    // last.
    const bool is_retired = shard.kind == Kind::kRemote && shard.clock < 0;
    return std::tuple(shard.kind, is_retired, is_retired ? ~shard.clock : shard.clock, shard.count);
  };
  if (rank(other) > rank(*this)) *this = other;
}

std::optional<int64_t> Counter::TotalOf(std::string_view stored) {
  ByteReader reader(stored);
  reader.Skip(sizeof(int16_t) * std::abs(reader.Big<int16_t>()));
  if (!reader.ok() || reader.remaining() % kShardSize != 0) return std::nullopt;
  int64_t total = 0;
  for (size_t end = stored.size() - reader.remaining() + kShardSize; end <= stored.size();
       end += kShardSize)
    total = Sum(total, LoadBig<int64_t>(&stored[end - sizeof total]));
  return total;
}

bool Counter::Add(std::string_view stored) {
  ByteReader reader(stored);
  // A negative count says that the cell was streamed, so its local shards are another node's.
  const auto flagged = reader.Big<int16_t>();
  std::string_view flags = reader.Bytes(sizeof(int16_t) * std::abs(flagged));
  if (!reader.ok() || reader.remaining() % kShardSize != 0) return false;

  for (int index = 0; !reader.empty(); ++index) {
    Shard shard{reader.Bytes(kNodeIdSize), Shard::Kind::kRemote, reader.Big<int64_t>(),
                reader.Big<int64_t>()};
    if (!flags.empty()) {
      const auto flag = LoadBig<int16_t>(flags.data());
      if (flag == index + INT16_MIN) shard.kind = Shard::Kind::kGlobal;
      if (flag == index && flagged > 0) shard.kind = Shard::Kind::kLocal;
      if (flag == index + INT16_MIN || flag == index) flags.remove_prefix(sizeof flag);
    }
    const auto place = std::ranges::lower_bound(shards_, shard.node, {}, &Shard::node);
    if (place != shards_.end() && place->node == shard.node) {
      place->Merge(shard);
    } else {
      shards_.insert(place, shard);
    }
  }
  return flags.empty();
}

int64_t Counter::Total() {
  int64_t total = 0;
  for (const Shard& shard : shards_) total = Sum(total, shard.count);
  shards_.clear();
  return total;
}

}  // namespace saiplan::scanner
