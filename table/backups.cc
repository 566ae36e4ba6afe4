#include "table/backups.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>

#include "base/status.h"

namespace saiplan {
namespace {

constexpr size_t kUuidIdSize = 28;

// A node gives out ids in this order. It may go from numbers to UUIDs, but never back.
auto OrderOf(const SSTable& sstable) {
  const std::string_view id = sstable.files().id();
  return std::pair(id.size(), id);
}

absl::Time NewestWrite(const SSTable& sstable) {
  return absl::FromUnixMicros(sstable.statistics().max_timestamp);
}

// An id that is a UUID starts with the day and the second that the SSTable was begun, in base 36.
// A number has no time, so the newest write stands in.
absl::Time TimeOf(const SSTable& sstable) {
  const std::string_view id = sstable.files().id();
  if (id.size() != kUuidIdSize) return NewestWrite(sstable);
  const auto field = [&](size_t start, size_t size) {
    int64_t number = 0;
    std::from_chars(id.data() + start, id.data() + start + size, number, 36);
    return number;
  };
  return absl::FromCivil(absl::CivilDay(1582, 10, 15) + field(0, 4), absl::UTCTimeZone()) +
         absl::Seconds(field(5, 4)) + absl::Nanoseconds(100 * field(10, 5));
}

// Keeps the copy with more files: an index that was built later is not in backups/.
absl::Status RemoveCopies(std::vector<SSTable>& sstables) {
  std::vector<SSTable> kept;
  std::map<std::pair<int, std::string_view>, size_t> places;
  for (SSTable& sstable : sstables) {
    const auto [place, is_new] =
        places.try_emplace({sstable.node(), sstable.data().name()}, kept.size());
    if (is_new) {
      kept.push_back(std::move(sstable));
      continue;
    }
    SSTable& first = kept[place->second];
    if (first.statistics().fingerprint != sstable.statistics().fingerprint ||
        first.data().size() != sstable.data().size()) {
      return storage::NotOneNode(first.data().location(), sstable.data().location(),
                                 "they are different SSTables of one name");
    }
    if (sstable.files().count() > first.files().count()) first = std::move(sstable);
  }
  sstables = std::move(kept);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<absl::Time>> SortOutBackups(storage::Snapshot& snapshot,
                                                         std::vector<SSTable>& sstables) {
  RETURN_IF_ERROR(RemoveCopies(sstables));
  if (snapshot.keeps_old_backups) return std::nullopt;
  const auto is_backup = [&](const SSTable& sstable) {
    const auto& manifest = snapshot.nodes[sstable.node()].manifest;
    return manifest && !manifest->Lists(sstable.data().name());
  };
  struct Last {
    std::pair<size_t, std::string_view> id;
    absl::Time write = absl::InfinitePast();
  };
  std::map<int, Last> last_in_snapshot;  // By node.
  for (const SSTable& sstable : sstables) {
    if (is_backup(sstable)) continue;
    Last& last = last_in_snapshot[sstable.node()];
    last = {std::max(last.id, OrderOf(sstable)), std::max(last.write, NewestWrite(sstable))};
  }
  // Ids decide where they can, since repairs and hints bring old timestamps into new SSTables. But
  // a flush or stream that was under way at the snapshot has a low id, and later writes.
  const auto is_earlier = [&](const SSTable& sstable) {
    const std::optional<absl::Time> taken = snapshot.nodes[sstable.node()].created_at();
    const auto last = last_in_snapshot.find(sstable.node());
    if (last == last_in_snapshot.end()) return TimeOf(sstable) <= taken;
    return OrderOf(sstable) < last->second.id &&
           (!taken || NewestWrite(sstable) <= std::max(*taken, last->second.write));
  };
  std::optional<absl::Time> newest_write;
  std::vector<std::string> skipped;
  std::erase_if(sstables, [&](const SSTable& sstable) {
    if (!is_backup(sstable)) return false;
    if (is_earlier(sstable)) {
      skipped.push_back(sstable.data().name());
      return true;
    }
    newest_write = std::max(newest_write, std::optional(NewestWrite(sstable)));
    return false;
  });
  if (!skipped.empty()) {
    snapshot.warnings.push_back(
        {"old_backups", absl::StrCat("these incremental backups are from before the snapshot, and "
                                     "are skipped because they could bring truncated rows back: ",
                                     FirstFew(skipped))});
  }
  return newest_write;
}

}  // namespace saiplan
