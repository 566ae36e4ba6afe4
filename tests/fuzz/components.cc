// SSTable and SAI files. An input takes the place of one file of a fixture, which is then
// planned and scanned, or verified: so what a parser lets through is tried on all that relies on
// it.
#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "planner/layout/offset_table_source.h"
#include "planner/verify.h"
#include "scanner/values.h"
#include "tests/fuzz/checksums.h"
#include "tests/fuzz/target.h"

namespace saiplan::fuzz {
namespace {

using TablePtr = std::shared_ptr<const Table>;

struct Component {
  std::string target;
  std::string suffix;  // Of the file's name.
  std::vector<std::string_view> fixtures;
  void (*mend)(const std::string&, storage::Contents&) = nullptr;

  bool holds_rows() const { return mend == FrameRows; }
};

struct Case {
  std::string file;
  storage::Contents others;
  bool is_local = true;  // Only a small local table is checked against its Data.db.
  std::string column;
  cql::Filter wide;    // Any of the indexes' ranges.
  cql::Filter narrow;  // All of their values.
  std::optional<uint64_t> limit;
};

// To run quickly, it has only the file's own index, or else the table's last two; and only the
// file's SSTable, unless there are rows to merge.
Case MakeCase(const Component& component, std::string_view fixture,
              const storage::Contents& contents, const std::string& file) {
  const cql::Schema schema = cql::FixtureSchema(fixture);
  const auto is_of = [](const std::string& name, const cql::Index& index) {
    return absl::StrContains(name, "+" + index.name + "+");
  };
  std::vector<cql::Index> indexes = schema.indexes;
  const auto own = std::ranges::find_if(indexes, std::bind_front(is_of, file));
  if (own != indexes.end()) indexes = {*own};
  if (indexes.size() > 2) indexes.erase(indexes.begin(), indexes.end() - 2);

  Case made = {.file = file, .others = {{"schema.cql", contents.at("schema.cql")}}};
  for (const auto& [name, bytes] : contents) {
    const bool is_shared = std::ranges::count(name, '+') < 3;
    if ((component.holds_rows() || name.starts_with(PrefixOf(file))) &&
        (is_shared || std::ranges::any_of(indexes, std::bind_front(is_of, name)))) {
      made.others[name] = bytes;
    }
  }
  std::string wide = component.holds_rows() || indexes.empty() ? "TRUE" : "FALSE";
  std::string narrow = "TRUE";
  for (const cql::Index& index : indexes) {
    const std::vector<std::string> filters = FiltersOn(fixture, index.column);
    absl::StrAppend(&wide, " OR ", filters[filters.size() / 2]);
    absl::StrAppend(&narrow, " AND ", filters.back());
  }
  made.column = schema.columns[indexes.empty() ? 0 : indexes.back().column].name;
  made.wide = cql::Must(cql::BindText(wide, schema));
  made.narrow = cql::Must(cql::BindText(component.holds_rows() ? wide : narrow, schema));
  if (!component.holds_rows()) made.limit = 20;
  return made;
}

std::string UncompressedRows(const storage::Contents& contents, const std::string& file) {
  const Context context;
  const TablePtr table = cql::Must(Open(storage::SnapshotOf(contents)));
  size_t index = 0;
  while (table->sstable(index).data().name() != file) ++index;
  const auto reader = table->sstable(index).ReadAll(context);
  Require(reader->stream().Require(table->sstable(index).chunks().data_size()).ok(), "it reads");
  return std::string(reader->stream().window());
}

// Plans of tables as small as the fixtures never seek, nor look up keys one by one.
absl::Status Seek(const View& view, const SSTable& sstable) {
  std::vector<cql::Token> cuts;
  for (int64_t step = -7; step < 8; ++step) cuts.push_back(step * (cql::kMaxToken / 8));
  cuts.push_back(cql::kMaxToken);
  const auto offsets = planner::SampleOffsetTable(view, sstable, cuts, /*with_rows=*/true);
  if (!sstable.sai_status().ok()) return offsets.status();
  ASSIGN_OR_RETURN(const auto keys, sstable.OpenKeys(view, sai::SharedPart::kPartitionKeys));
  sai::KeyStore::Cursor cursor(*keys);
  cursor.Find(std::string(cursor.At(keys->size() / 2)), 0, keys->size());
  return offsets.status();
}

absl::Status Scan(const Case& given, const TablePtr& table, const cql::Filter& filter,
                  scanner::TypeOptions::Rendering rendering) {
  scanner::ScanOptions options = {.filter = filter,
                                  .reference_time = kNow,
                                  .types = {.rendering = rendering, .big_numbers_as_text = true},
                                  .limit = given.limit};
  for (int index = 0; const cql::Column& column : table->schema().columns) {
    options.columns.push_back({.column = index++, .type = column.type, .name = column.name});
  }
  return CountRows(table, filter, options).status();
}

using enum scanner::TypeOptions::Rendering;
constexpr std::array<absl::Status (*)(const Case&, const TablePtr&), 5> kUses = {
    [](const Case& given, const TablePtr& table) { return Scan(given, table, given.wide, kTyped); },
    [](const Case& given, const TablePtr& table) {
      return Scan(given, table, given.narrow, kJson);
    },
    [](const Case& given, const TablePtr& table) {
      const bool exact = !given.limit || table->schema().indexes.empty();
      return scanner::ListValues(Request(Tables()), table, given.column, kNow, exact).status();
    },
    [](const Case&, const TablePtr& table) {
      return planner::Verify(Request(Tables()), *table, kNow).status();
    },
    [](const Case&, const TablePtr& table) { return Seek(Request(Tables()), table->sstable(0)); },
};

absl::Status Run(const Component& component, std::span<const Case> cases, std::string_view input) {
  const Case& given = Pick(cases, input);
  const auto use = Pick(kUses, input);
  storage::Contents contents = given.others;
  contents[given.file] = input;
  if (component.mend != nullptr) component.mend(given.file, contents);
  ASSIGN_OR_RETURN(const TablePtr table,
                   Open(storage::SnapshotOf(contents, {.is_local = given.is_local})));
  return use(given, table);
}

Target ComponentTarget(const Component& component) {
  constexpr size_t kLargestSeed = 32 << 10;
  std::vector<Case> cases;
  std::vector<std::string> seeds;
  for (const std::string_view fixture : component.fixtures) {
    const storage::Contents contents = storage::FixtureContents(fixture);
    for (const auto& [name, stored] : contents) {
      if (!name.ends_with(component.suffix) || stored.empty()) continue;
      const std::string bytes = component.holds_rows() ? UncompressedRows(contents, name) : stored;
      if (bytes.size() > kLargestSeed) continue;
      for (const bool is_local : {true, false}) {
        for (size_t use = 0; use < kUses.size(); ++use) {
          seeds.push_back(Seed(cases.size(), Seed(use, bytes)));
        }
        cases.push_back(MakeCase(component, fixture, contents, name));
        cases.back().is_local = is_local;
        if (absl::StrContains(name, "SAI")) break;
      }
    }
  }
  Require(!cases.empty(), "the fixtures have the component");
  for (const std::string& seed : std::span(seeds).first(kUses.size())) {
    const absl::Status status = Run(component, cases, seed);
    Require(status.ok(), "a seed passes: " + status.ToString());
  }
  return {seeds, [component, cases](std::string_view input) {
            Run(component, cases, input).IgnoreError();
          }};
}

}  // namespace

Targets ComponentTargets() {
  std::vector<Component> components = {
      {"Data", "-Data.db", {"types_da", "ttls_nb", "wide_oa", "dropped"}, FrameRows},
      {"Chunks", "-Data.db", {"codecs"}, MendChunks},
      {"Statistics", "-Statistics.db", {"ttls_nb", "types_oa", "wide_da"}, MendStatistics},
      {"CompressionInfo", "-CompressionInfo.db", {"codecs"}},
      {"OldData", "-Data.db", {"format_mc", "legacy_types_nb", "custom_type"}, FrameRows},
      {"OldStatistics", "-Statistics.db", {"format_ma", "format_me", "legacy_types", "view_me"}},
      {"Counters",
       "-Data.db",
       {"counters_nb", "counters_me", "compact_static_counter_me"},
       FrameRows},
      {"ViewsAndCompact",
       "-Data.db",
       {"view_mc", "view_da", "compact_static_nb", "compact_composite_me", "compact_keys_only_nb"},
       FrameRows},
      {"Dictionary", "-CompressionInfo.db", {"zstd_dictionary", "format_me"}},
      {"CRC", "-CRC.db", {"codecs"}},
      {"Index", "-Index.db", {"ttls_nb", "wide_nb", "wide_oa"}},
      {"Summary", "-Summary.db", {"people_oa", "ttls_nb"}},
      {"Partitions", "-Partitions.db", {"ttls_da", "wide_da"}},
      {"Rows", "-Rows.db", {"wide_da", "descending"}},
  };
  for (const std::string name :
       {"GroupMeta", "RowToToken", "RowToPartition", "PartitionKeyBlocks",
        "PartitionKeyBlockOffsets", "ClusteringKeyBlocks", "ClusteringKeyBlockOffsets"}) {
    components.push_back({name, "+" + name + ".db", {"ttls_da", "wide_da"}, MendSaiFile});
  }
  for (const std::string name :
       {"ColumnComplete", "Meta", "PostingLists", "TermsData", "BalancedTree"}) {
    components.push_back({name,
                          "+" + name + ".db",
                          {"ttls_nb", "descending", "segments", "hazard_numbers", "empty_indexes"},
                          MendSaiFile});
  }
  Targets targets;
  for (const Component& component : components) {
    targets[component.target] = [component] { return ComponentTarget(component); };
  }
  return targets;
}

}  // namespace saiplan::fuzz
