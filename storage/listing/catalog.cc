#include "storage/listing/catalog.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "cql/format.h"

namespace saiplan::storage {
namespace {

// One snapshot, by the tables that are in it.
using Parts = std::map<const ListedTable*, const ListedSnapshot*>;

// Cassandra takes the first three by itself, of data that is about to go. The last are short-lived.
bool IsAutomatic(std::string_view name) {
  return name.starts_with("dropped-") || name.starts_with("truncated-") ||
         name.starts_with("pre-scrub-") || name.starts_with("saiplan-");
}

// Of two snapshots of one table. Releases that record no time came first, and give out ids in
// order.
auto AgeOf(const ListedSnapshot& snapshot) {
  const std::string_view id = snapshot.is_time_recorded ? std::string_view() : snapshot.last_id;
  return std::tuple(snapshot.is_time_recorded, id.size(), id, snapshot.time);
}

bool IsOlder(const Parts& one, const Parts& other) {
  const auto latest = [](const Parts& parts) {
    std::pair<bool, std::optional<absl::Time>> time;
    for (const auto& [table, part] : parts)
      time = std::max(time, {part->is_time_recorded, part->time});
    return time;
  };
  for (const auto& [table, ours] : one) {
    const auto theirs = other.find(table);
    // An empty table has no id to go by.
    if (theirs != other.end() && !ours->is_time_recorded && !ours->last_id.empty() &&
        !theirs->second->last_id.empty() && ours->last_id != theirs->second->last_id) {
      return AgeOf(*ours) < AgeOf(*theirs->second);
    }
  }
  return latest(one) < latest(other);
}

std::map<std::string_view, Parts> ByName(const Catalog& catalog) {
  std::map<std::string_view, Parts> snapshots;
  for (const ListedTable& table : catalog.tables) {
    for (const ListedSnapshot& snapshot : table.snapshots)
      snapshots[snapshot.name][&table] = &snapshot;
  }
  return snapshots;
}

std::string WhatItHas(const Catalog& catalog, const TableName& wanted) {
  std::vector<std::string> names = catalog.unread_snapshots;
  for (const ListedTable& table : catalog.tables) {
    if (!wanted.Picks(table.name)) continue;
    for (const ListedSnapshot& snapshot : table.snapshots) {
      if (!snapshot.name.empty()) names.push_back(snapshot.name);
    }
  }
  if (names.empty() && catalog.is_of_backups) return "";
  return names.empty() ? "; it has none, and `nodetool snapshot` takes one"
                       : "; it has " + NameList(names);
}

std::string_view KindOf(const Catalog& catalog) {
  return catalog.is_of_backups ? "backup" : "snapshot";
}

bool Holds(const Parts& parts, const TableName& wanted) {
  return std::ranges::any_of(parts,
                             [&](const auto& part) { return wanted.Picks(part.first->name); });
}

// `nodetool snapshot` can be given just some tables. That shows in a table which is not in the
// snapshot, although it was there before it and after it.
bool LeavesOutATable(const Catalog& catalog, const Parts& parts,
                     const std::map<std::string_view, Parts>& all) {
  std::set<std::string_view> earlier;
  for (const auto& [name, other] : all) {
    if (IsOlder(other, parts)) earlier.insert(name);
  }
  return std::ranges::any_of(catalog.tables, [&](const ListedTable& table) {
    if (parts.contains(&table)) return false;
    const auto is_earlier = [&](const ListedSnapshot& own) { return earlier.contains(own.name); };
    const auto is_later = [&](const ListedSnapshot& own) {
      return !is_earlier(own) && !IsAutomatic(own.name);
    };
    return std::ranges::any_of(table.snapshots, is_earlier) &&
           (table.has_live_sstables || std::ranges::any_of(table.snapshots, is_later));
  });
}

// A copy of just the snapshots cannot show that. But few users drop most of their tables at once.
bool LacksMostOfTheOneBefore(const Parts& parts, const std::map<std::string_view, Parts>& all) {
  const Parts* before = nullptr;
  for (const auto& [name, other] : all) {
    if (!IsAutomatic(name) && IsOlder(other, parts) && (!before || IsOlder(*before, other)))
      before = &other;
  }
  if (before == nullptr) return false;
  const auto is_of_a_drop = [](const ListedSnapshot& own) {
    return own.name.starts_with("dropped-");
  };
  const auto kept = std::ranges::count_if(*before, [&](const auto& part) {
    return std::ranges::none_of(part.first->snapshots, is_of_a_drop);
  });
  return std::cmp_less(2 * parts.size(), kept);
}

// A table that was dropped keeps its folder and its snapshots, whose names may be used again.
absl::StatusOr<Parts::value_type> Newer(const Parts::value_type& one,
                                        const Parts::value_type& other) {
  if (one.first->name.id != other.first->name.id && one.second->is_time_recorded &&
      other.second->is_time_recorded) {
    return one.second->time < other.second->time ? other : one;
  }
  return absl::FailedPreconditionError(absl::StrCat(
      one.second->sources.front(), " and ", other.second->sources.front(), " both hold ",
      one.first->name.Spelling(), "; give the one that is meant as the source"));
}

}  // namespace

void Catalog::Absorb(Catalog more) {
  std::swap(*this, more);
  for (ListedTable& table : more.tables) {
    const auto same = std::ranges::find_if(
        tables, [&](const ListedTable& own) { return own.name.Agrees(table.name); });
    if (same == tables.end()) {
      tables.push_back(std::move(table));
      continue;
    }
    for (ListedSnapshot& snapshot : table.snapshots) {
      if (std::ranges::count(same->snapshots, snapshot.name, &ListedSnapshot::name) == 0)
        same->snapshots.push_back(std::move(snapshot));
    }
  }
}

void Catalog::Sort() {
  std::ranges::stable_sort(tables, {}, [](const ListedTable& table) {
    return std::tie(table.name.keyspace, table.name.table);
  });
  for (ListedTable& table : tables) std::ranges::stable_sort(table.snapshots, {}, AgeOf);
}

std::string NameList(std::vector<std::string> names) {
  constexpr size_t kMostShown = 30;
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  const size_t shown = std::min(names.size(), kMostShown);
  return absl::StrCat(absl::StrJoin(std::span(names).first(shown), ", "),
                      shown == names.size() ? ""
                                            : absl::StrCat(" and ", names.size() - shown,
                                                           " more, which `saiplan ls` shows"));
}

absl::Status NoSuchTable(const std::string& where, const TableName& name, const Catalog& all) {
  if (all.tables.empty()) {
    return absl::NotFoundError(
        absl::StrCat(where,
                     " has no tables. A data directory holds the folders KEYSPACE/TABLE-ID, and "
                     "Medusa's backups are read as medusa+SCHEME://"));
  }
  const bool is_keyspace = name.table.empty();
  std::vector<std::string> names;
  std::string hint;
  for (const ListedTable& table : all.tables) {
    names.push_back(is_keyspace ? cql::QuoteIdentifier(table.name.keyspace)
                                : table.name.Spelling());
    if (name.Agrees({absl::AsciiStrToLower(table.name.keyspace),
                     absl::AsciiStrToLower(table.name.table)})) {
      hint =
          absl::StrCat(". Capitals take double quotes, so in a shell write '", names.back(), "'");
    }
  }
  return absl::NotFoundError(absl::StrCat(
      where, " has no ",
      is_keyspace ? "keyspace " + cql::QuoteIdentifier(name.keyspace) : "table " + name.Spelling(),
      "; it has ", NameList(names), hint));
}

absl::StatusOr<std::string> NameOfSnapshot(const Catalog& catalog,
                                           std::span<const TableName> wanted) {
  if (catalog.snapshot != kLatest || !catalog.lists_snapshots) return catalog.snapshot;
  const std::map<std::string_view, Parts> all = ByName(catalog);
  if (all.contains(kLatest)) return catalog.snapshot;

  std::vector<const decltype(all)::value_type*> candidates;
  for (const auto& named : all) {
    const auto is_complete = [](const auto& part) { return part.second->problem.empty(); };
    if (!named.first.empty() && !IsAutomatic(named.first) &&
        std::ranges::all_of(named.second, is_complete) &&
        std::ranges::all_of(wanted,
                            [&](const TableName& name) { return Holds(named.second, name); })) {
      candidates.push_back(&named);
    }
  }
  while (!candidates.empty()) {
    const auto newest = std::ranges::max_element(
        candidates, IsOlder, [](auto* named) -> const Parts& { return named->second; });
    const auto& [name, parts] = **newest;
    if (!LeavesOutATable(catalog, parts, all) && !LacksMostOfTheOneBefore(parts, all))
      return std::string(name);
    candidates.erase(newest);
  }
  return absl::NotFoundError(absl::StrCat(
      catalog.where, " has no complete ", KindOf(catalog), " that holds all the tables asked for",
      WhatItHas(catalog, {}),
      catalog.is_of_backups ? "" : ". If the node has several data directories, give them all"));
}

absl::StatusOr<Choice> Choose(const Catalog& catalog, std::span<const TableName> wanted) {
  ASSIGN_OR_RETURN(const std::string name, NameOfSnapshot(catalog, wanted));
  Parts parts;
  std::map<std::pair<std::string_view, std::string_view>, Parts::value_type> by_name;
  for (const ListedTable& table : catalog.tables) {
    for (const ListedSnapshot& snapshot : table.snapshots) {
      if (name.empty() ? !snapshot.needs_no_name : snapshot.name != name) continue;
      const Parts::value_type part = *parts.emplace(&table, &snapshot).first;
      const auto [known, is_new] =
          by_name.try_emplace({table.name.keyspace, table.name.table}, part);
      if (is_new) continue;
      ASSIGN_OR_RETURN(const Parts::value_type newer, Newer(known->second, part));
      by_name.erase(known);
      by_name.try_emplace({table.name.keyspace, table.name.table}, newer);
    }
  }
  for (const TableName& pattern : wanted) {
    if (Holds(parts, pattern)) continue;
    const std::string of =
        pattern.table.empty() && pattern.keyspace.empty() ? "" : " of " + pattern.Spelling();
    if (name.empty()) {
      return Invalid("say which ", KindOf(catalog), of, " to read, as in '", catalog.where, "?",
                     KindOf(catalog), "=latest'", WhatItHas(catalog, pattern));
    }
    return absl::NotFoundError(absl::StrCat(catalog.where, " has no ", KindOf(catalog), " '", name,
                                            "'", of, WhatItHas(catalog, pattern)));
  }

  Choice choice{name};
  for (const auto& [key, part] : by_name) {
    const auto& [table, snapshot] = part;
    choice.tables.push_back({table->name, snapshot->sources});
    // Cassandra writes one for each table, into any one of the node's data directories.
    if (!snapshot->lacks_manifest || snapshot->needs_no_name || catalog.is_one_folder) continue;
    choice.tables.back().status = absl::FailedPreconditionError(absl::StrCat(
        "the snapshot '", name, "' of ", table->name.Spelling(),
        " has no manifest.json, so it may be half copied. If the node has "
        "several data directories, give them all. To read it as it is, give the source ",
        snapshot->sources.front()));
  }
  std::vector<std::string> absent;
  for (const ListedTable& table : catalog.tables) {
    if (!by_name.contains({table.name.keyspace, table.name.table}))
      absent.push_back(table.name.Spelling());
  }
  if (!absent.empty()) {
    choice.warnings.push_back(
        {"tables_left_out",
         absl::StrCat("these tables ",
                      name.empty()
                          ? "have no copy in their own folder"
                          : absl::StrCat("are not in the ", KindOf(catalog), " '", name, "'"),
                      ": ", NameList(absent))});
  }
  return choice;
}

}  // namespace saiplan::storage
