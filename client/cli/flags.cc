#include "client/cli/flags.h"

#include <CLI/CLI.hpp>
#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "server/config.h"

namespace saiplan::cli {
namespace {

CLI::Validator Positive() { return CLI::Range(1U, UINT32_MAX).description(""); }

CLI::App& AddCommand(CLI::App& app, const std::string& name, const std::string& help,
                     const std::string& examples) {
  return *app.add_subcommand(name, help)->footer("Examples:\n" + examples);
}

void AddSettings(CLI::App& command, Flags& flags) {
  const auto group = "Settings (also keys of the YAML file, and SAIPLAN_* variables)";
  command.add_option("--config", flags.config_file, "A YAML file of settings")
      ->envname("SAIPLAN_CONFIG")
      ->type_name("FILE")
      ->group(group);
  for (const server::Setting& setting : server::Settings()) {
    if (setting.server_only && command.get_name() != "serve") continue;
    const std::string help(setting.help);
    std::vector<std::string>& values = flags.settings[setting.key];
    if (setting.value_name.empty()) {
      const auto set = [&values](int64_t count) { values = {count > 0 ? "true" : "false"}; };
      command.add_flag_function(setting.flag(), set, help)->group(group);
    } else {
      command.add_option(setting.flag(), values, help)
          ->expected(1, setting.is_list() ? -1 : 1)
          ->allow_extra_args(false)
          ->type_name(std::string(setting.value_name))
          ->group(group);
    }
  }
}

template <typename T>
CLI::Option* Add(CLI::App& command, const std::string& name, const std::string& value_name,
                 T& value, const std::string& help) {
  return command.add_option(name, value, help)->type_name(value_name);
}

void AddSources(CLI::App& command, Flags& flags) {
  Add(command, "SOURCE", "", flags.sources, "A data directory, snapshot, backup or cluster")
      ->required();
}

void AddTables(CLI::App& command, Flags& flags) {
  AddSources(command, flags);
  Add(command, "--keyspace", "NAME", flags.keyspaces, "May repeat [all but Cassandra's own]")
      ->allow_extra_args(false);
  Add(command, "--table", "[KS.]TABLE", flags.tables, "May repeat [all]")->allow_extra_args(false);
}

// How the sources are read.
void AddReading(CLI::App& command, Flags& flags) {
  Add(command, "--schema", "FILE", flags.schema_file, "What DESCRIBE ... WITH INTERNALS prints");
  Add(command, "--now", "TIME", flags.now, "Reference time for TTLs, in ISO 8601 [the snapshot's]");
  Add(command, "--token-map", "FILE", flags.token_map_file, "Which node each folder belongs to");
  Add(command, "--datacenter", "NAME", flags.datacenter, "Where to read [the contact node's]");
  Add(command, "--consistency", "LEVEL", flags.consistency, "Replicas to read [LOCAL_QUORUM]");
  Add(command, "--snapshot-ttl", "TIME", flags.snapshot_ttl, "Life of a snapshot made here [6h]");
  Add(command, "--timeout", "TIME", flags.timeout, "Deadline of each request [none]");
  AddSettings(command, flags);
}

void AddTable(CLI::App& command, Flags& flags) {
  AddSources(command, flags);
  Add(command, "--table", "[KS.]TABLE", flags.table, "Which table, if there are several");
  AddReading(command, flags);
}

void AddServer(CLI::App& command, Flags& flags) {
  const auto group = "Through a server";
  CLI::Option* server =
      Add(command, "--server", "HOST:PORT", flags.server, "Ask this server [work in-process]")
          ->group(group);
  for (CLI::Option* option :
       {command.add_flag("--tls", flags.tls, "Use TLS, with the system's roots"),
        Add(command, "--tls-ca", "FILE", flags.tls_ca, "Use TLS, with this CA"),
        Add(command, "--client-cert", "FILE", flags.client_cert, "Certificate for mutual TLS"),
        Add(command, "--client-key", "FILE", flags.client_key, "Its private key"),
        Add(command, "--token-file", "FILE", flags.token_file, "Holds a bearer token")}) {
    option->needs(server)->group(group);
  }
}

void AddFormat(CLI::App& command, Flags& flags, const std::vector<std::string>& formats) {
  Add(command, "--format", absl::StrJoin(formats, "|"), flags.format, "[" + formats[0] + "]")
      ->transform(CLI::IsMember(formats, CLI::ignore_case).description(""));
}

void AddPlanning(CLI::App& command, Flags& flags) {
  Add(command, "--where", "FILTER", flags.where, "SQL text; - reads it from standard input");
  Add(command, "--max-ranges", "N", flags.max_ranges, "Token ranges per split [exact]");
  CLI::Option* splits =
      Add(command, "--splits", "N", flags.splits, "Number of splits [by size]")->check(Positive());
  Add(command, "--split-bytes", "SIZE", flags.split_bytes, "Bytes to read per split")
      ->excludes(splits);
  Add(command, "--slice", "START,END", flags.slice, "Only the tokens (START, END]");
  command.add_flag("--bypass-result-cache", flags.bypass_result_cache,
                   "Use no cached work that depends on the filter");
  AddTable(command, flags);
  AddServer(command, flags);
}

// How Parquet and Arrow hold values.
void AddTypes(CLI::App& command, Flags& flags) {
  Add(command, "--partition-by", "COLUMN", flags.partition_by,
      "A Parquet folder per value; or day(COLUMN), month(COLUMN)");
  command.add_flag("--big-numbers-as-text", flags.big_numbers_as_text,
                   "Read varint and decimal as strings");
  Add(command, "--decimal-scale", "N", flags.decimal_scale, "Scale of Arrow decimals [19]");
  command.add_flag("--uuids-as-text", flags.uuids_as_text, "Read UUIDs as strings");
  command.add_flag("--native-types", flags.native_types,
                   "Use Parquet's UUID and TIME types, which Spark cannot read");
}

void AddOutput(CLI::App& command, Flags& flags) {
  AddFormat(command, flags, {"table", "json", "csv", "arrow", "parquet"});
  CLI::Option* output =
      Add(command, "--output", "PATH", flags.output, "A file; for Parquet, a folder or bucket URL");
  command.add_flag("--overwrite", flags.overwrite, "Replace existing output")->needs(output);
  AddTypes(command, flags);
  command.add_flag("--csv-exact", flags.csv_exact,
                   "Put no ' before text that looks like a formula");
  Add(command, "--csv-null", "TEXT", flags.csv_null, "What CSV has for null [nothing]");
}

void AddScan(CLI::App& scan, Flags& flags) {
  Add(scan, "--columns", "A,B", flags.columns, "Names, *, or functions such as writetime(c) [*]");
  Add(scan, "--limit", "N", flags.limit, "The most rows")
      ->check(CLI::Range(int64_t{0}, INT64_MAX).description(""));
  AddOutput(scan, flags);
  AddPlanning(scan, flags);
}

void AddExport(CLI::App& command, Flags& flags) {
  Add(command, "--output", "PATH", flags.output,
      "A folder or bucket URL, which gets KEYSPACE/TABLE/")
      ->required();
  Add(command, "--where-in", "TABLE FILTER", flags.where_in,
      "Just this table's matching rows; may repeat")
      ->allow_extra_args(false);
  command.add_flag("--overwrite", flags.overwrite,
                   "Replace tables that were written from other data");
  AddTypes(command, flags);
  AddTables(command, flags);
  AddReading(command, flags);
  AddServer(command, flags);
}

// Empty if the name's ending is not a format's.
std::string FormatOfName(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> kEndings[] = {
      {".parquet", "parquet"}, {".csv", "csv"},     {".json", "json"},   {".jsonl", "json"},
      {".ndjson", "json"},     {".arrow", "arrow"}, {".arrows", "arrow"}};
  for (const auto& [ending, format] : kEndings) {
    if (absl::EndsWithIgnoreCase(absl::StripSuffix(name, "/"), ending)) return std::string(format);
  }
  return "";
}

// zsh runs the bash script through its own emulation.
std::string Completion(const CLI::App& app, std::string_view shell) {
  std::vector<std::string> names;
  std::string cases;
  std::string fish;
  for (const CLI::App* command : app.get_subcommands({})) {
    const std::string& name = names.emplace_back(command->get_name());
    const std::string seen = "complete -c saiplan -n '__fish_seen_subcommand_from " + name + "'";
    absl::StrAppend(&fish, "complete -c saiplan -f -n __fish_use_subcommand -a ", name, "\n");
    std::string options;
    for (const CLI::Option* option : command->get_options()) {
      const std::string flag = option->get_positional() ? name : option->get_name();
      const std::string type = option->get_type_name();
      const std::string choices =
          type.find('|') == std::string::npos ? "" : absl::StrReplaceAll(type, {{"|", " "}});
      if (!choices.empty()) {
        absl::StrAppend(&cases, "    '", name, " ", flag, "') words='", choices, "' ;;\n");
      }
      if (option->get_positional()) {
        if (!choices.empty()) absl::StrAppend(&fish, seen, " -f -a '", choices, "'\n");
        continue;
      }
      absl::StrAppend(&options, " ", flag);
      absl::StrAppend(&fish, seen, " -l ", flag.substr(2),
                      choices.empty() ? "" : " -x -a '" + choices + "'", "\n");
    }
    absl::StrAppend(&cases, "    '", name, " '*) [[ $word == -* ]] && words='", options, "' ;;\n");
  }
  if (shell == "fish") return fish;
  return absl::StrCat(shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "",
                      "_saiplan() {\n", "  local word=${COMP_WORDS[COMP_CWORD]} words=\n",
                      "  case \"${COMP_WORDS[1]} ${COMP_WORDS[COMP_CWORD-1]}\" in\n", cases,
                      "  esac\n", "  ((COMP_CWORD == 1)) && words='", absl::StrJoin(names, " "),
                      " --help --version'\n",
                      "  COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\n",
                      "complete -o default -F _saiplan saiplan\n");
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags;
  CLI::App app("Plans and reads filtered scans of Cassandra snapshots, using their SAI indexes.",
               "saiplan");
  app.set_version_flag("--version", "saiplan " SAIPLAN_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);
  app.get_formatter()->enable_footer_formatting(false);
  app.footer(
      "Examples:\n  saiplan ls /var/lib/cassandra/data\n"
      "  saiplan sql SNAPSHOT 'SELECT city, count(*) FROM people WHERE age > 30 GROUP BY 1'\n"
      "  saiplan plan SNAPSHOT --where \"age > 30 AND gender = 'female'\"\n"
      "  saiplan scan SNAPSHOT --where 'age > 30' --format parquet --output adults\n"
      "  saiplan serve --allow /var/lib/cassandra/data\n  saiplan plan --help");

  CLI::App& ls = AddCommand(app, "ls", "List tables, and their snapshots or backups",
                            "  saiplan ls /var/lib/cassandra/data\n"
                            "  saiplan ls medusa+s3://backups/prod --keyspace shop --format json");
  AddFormat(ls, flags, {"table", "json"});
  AddTables(ls, flags);
  Add(ls, "--timeout", "TIME", flags.timeout, "Deadline of the request [none]");
  AddSettings(ls, flags);
  AddServer(ls, flags);

  CLI::App& plan =
      AddCommand(app, "plan", "Turn a filter into token and byte ranges",
                 "  saiplan plan SNAPSHOT --where 'age > 30' --splits 8 --format json\n"
                 "  saiplan plan sidecar://db1:9043/shop/orders --where - < filter.sql");
  AddFormat(plan, flags, {"summary", "json", "cql", "keys"});
  Add(plan, "--batch-size", "N", flags.batch_size, "Keys per line of --format keys [1024]")
      ->check(Positive());
  AddPlanning(plan, flags);

  CLI::App& scan =
      AddCommand(app, "scan", "Read the rows that match a filter",
                 "  saiplan scan SNAPSHOT --where \"city = 'Oslo'\" --columns id,age --limit 10\n"
                 "  saiplan scan SNAPSHOT --format parquet --output s3://lake/people");
  AddScan(scan, flags);

  AddExport(AddCommand(app, "export", "Write many tables as Parquet",
                       "  saiplan export 'medusa+s3://backups/prod?backup=latest' --keyspace shop "
                       "--output s3://lake/today\n"
                       "  saiplan export 'DATA?snapshot=latest' --where-in shop.orders 'customer = "
                       "7' --output found"),
            flags);

  CLI::App& sql = AddCommand(
      app, "sql", "Run DuckDB's SQL on the tables; the last argument is the SQL, or - to read it",
      "  saiplan sql 'DATA?snapshot=latest' 'SELECT status, count(*) FROM shop.orders GROUP BY 1'\n"
      "  saiplan sql 'medusa+s3://backups/prod?backup=latest' - --output report.csv < report.sql");
  AddOutput(sql, flags);
  AddTables(sql, flags);
  sql.get_option("SOURCE")->expected(2, -1)->type_name("SQL");
  AddReading(sql, flags);

  CLI::App& describe = AddCommand(app, "describe", "Show columns, indexes and SSTables",
                                  "  saiplan describe SNAPSHOT");
  AddFormat(describe, flags, {"table", "json"});
  AddTable(describe, flags);
  AddServer(describe, flags);

  CLI::App& values = AddCommand(app, "values", "List an indexed column's distinct values",
                                "  saiplan values SNAPSHOT --column city --exact");
  Add(values, "--column", "NAME", flags.column, "The column")->required();
  values.add_flag("--exact", flags.exact, "Reconcile rows, for exact values and counts");
  AddFormat(values, flags, {"table", "json"});
  AddTable(values, flags);
  AddServer(values, flags);

  CLI::App& verify =
      AddCommand(app, "verify", "Check each index against Data.db", "  saiplan verify SNAPSHOT");
  AddFormat(verify, flags, {"table", "json"});
  AddTable(verify, flags);

  AddTable(AddCommand(app, "warm", "Fill the cache for a table",
                      "  saiplan warm s3://backups/shop/orders"),
           flags);

  CLI::App& cache = AddCommand(app, "cache", "Show or clear the cache",
                               "  saiplan cache stats\n  saiplan cache clear");
  Add(cache, "ACTION", "stats|clear", flags.action, "What to do")
      ->required()
      ->check(CLI::IsMember({"stats", "clear"}).description(""));
  AddFormat(cache, flags, {"table", "json"});
  AddSettings(cache, flags);

  CLI::App& serve = AddCommand(app, "serve", "Serve gRPC and Arrow Flight on one port",
                               "  saiplan serve --allow /var/lib/cassandra/data\n"
                               "  saiplan serve --config /etc/saiplan/saiplan.yaml");
  serve.add_flag("--print-config", flags.print_config, "Print the settings in force, and exit");
  AddSettings(serve, flags);

  AddSettings(AddCommand(app, "engine",
                         "Serve just the process that starts this, as the clients' own engines do",
                         "  saiplan engine --threads 4 --memory 2GiB"),
              flags);

  std::string shell;
  Add(AddCommand(app, "completion", "Print a shell's completion script",
                 "  source <(saiplan completion bash)"),
      "SHELL", "bash|zsh|fish", shell, "The shell")
      ->required()
      ->check(CLI::IsMember({"bash", "zsh", "fish"}).description(""));

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kUsageError;
  }
  flags.command = app.get_subcommands().front()->get_name();
  if (flags.command == "sql") {
    flags.statement = flags.sources.back();
    flags.sources.pop_back();
  }
  if (flags.command == "export") flags.format = "parquet";
  if (flags.format.empty()) flags.format = FormatOfName(flags.output);
  if (flags.command != "completion") return flags;
  std::cout << Completion(app, shell);
  return 0;
}

}  // namespace saiplan::cli
