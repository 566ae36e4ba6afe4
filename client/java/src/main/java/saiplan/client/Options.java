package saiplan.client;

import com.google.protobuf.ByteString;
import com.google.protobuf.util.Durations;
import com.google.protobuf.util.Timestamps;
import java.io.File;
import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;
import java.text.ParseException;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import saiplan.v1.Consistency;
import saiplan.v1.PinRequest;
import saiplan.v1.PlanRequest;
import saiplan.v1.ReadOptions;

/**
 * Options as text, the same for every engine. In a name, letter case, "_" and "-" are ignored.
 * Files are read here, once, so that tasks need no copy of them. Prints no credential.
 */
public final class Options implements Serializable {
  private static final long serialVersionUID = 1;

  public static final List<String> NAMES =
      List.of(
          "server",
          "tls",
          "tls_ca",
          "tls_cert",
          "tls_key",
          "token",
          "token_file",
          "retry_seconds",
          "source",
          "sources",
          "schema_file",
          "table",
          "token_map_file",
          "datacenter",
          "consistency",
          "reference_time",
          "snapshot_ttl_seconds",
          "pin",
          "columns",
          "where",
          "pushdown",
          "plan_on_workers",
          "splits",
          "split_bytes",
          "bypass_result_cache",
          "batch_rows",
          "big_numbers_as_text",
          "decimal_scale",
          "inets_as_binary",
          "portable_types");

  /** Up to this size, planning a table takes less time than starting the workers' tasks. */
  private static final long SMALL_TABLE_FILE_BYTES = 32 << 20;

  /** A quoted text or name, or else one character. */
  private static final Pattern LEXEME = Pattern.compile("(?s)'[^']*'|\"[^\"]*\"|`[^`]*`|.");

  private final Connection connection;
  private final PinRequest data;
  private final PlanRequest plan;
  private final boolean pushdown;

  /** Null if the table's size decides. */
  private final Boolean planOnWorkers;

  /** Throws IllegalArgumentException, naming the option, if one is unknown or malformed. */
  public Options(Map<String, String> options) {
    Values values = new Values(options);
    connection = connection(values);
    data = data(values, connection.isLocal());
    plan = plan(values);
    pushdown = values.get("pushdown", Options::flag).orElse(true);
    planOnWorkers = values.get("plan_on_workers", Options::flag).orElse(null);
    if (planOnWorkers != null && !connection.isLocal()) {
      throw new IllegalArgumentException("With the option 'server', only servers plan");
    }
    if ((data.getSourcesCount() == 0) == plan.getPin().isEmpty()) {
      throw new IllegalArgumentException("Give either the option 'source' or the option 'pin'");
    }
  }

  private Options(Options other, PinRequest.Builder data) {
    this.connection = other.connection;
    this.data = data.build();
    this.plan = other.plan;
    this.pushdown = other.pushdown;
    this.planOnWorkers = other.planOnWorkers;
  }

  /** Whether two names are those of one option. */
  public static boolean isSame(String name, String other) {
    return Values.key(name).equals(Values.key(other));
  }

  public Connection connection() {
    return connection;
  }

  /** Pins the sources, or borrows the option "pin", which stays the caller's to release. */
  public Pin pin() {
    return plan.getPin().isEmpty()
        ? new SaiplanClient(connection).pin(data)
        : new Pin(connection, plan.getPin(), false).table(data.getTable());
  }

  /** A request on that pin, with these options' filter text, splitting and types. */
  public PlanRequest.Builder request(Pin pin) {
    PlanRequest.Builder request = plan.toBuilder().mergeFrom(pin.request().build());
    if (data.hasReferenceTime() && !plan.getPin().isEmpty()) {
      request.setReferenceTime(data.getReferenceTime());
    }
    return request;
  }

  public boolean pushdown() {
    return pushdown;
  }

  /** Whether an engine's workers should plan this table, each a slice of the ring. */
  public boolean plansOnWorkers(Table table) {
    return planOnWorkers != null
        ? planOnWorkers
        : connection.isLocal() && table.fileBytes() > SMALL_TABLE_FILE_BYTES;
  }

  /** With no server, each path is absolute. */
  public List<String> sources() {
    return data.getSourcesList();
  }

  /** As CQL spells it, or empty. */
  public String table() {
    return data.getTable();
  }

  Options withSources(List<String> sources) {
    return new Options(this, data.toBuilder().clearSources().addAllSources(sources));
  }

  Options withTable(String table) {
    return new Options(this, data.toBuilder().setTable(table));
  }

  void requireManyTables() {
    if (!plan.getPin().isEmpty()
        || !data.getTable().isEmpty()
        || !plan.getFilter().isEmpty()
        || plan.getRead().getColumnsCount() > 0) {
      throw new IllegalArgumentException(
          "The options 'pin', 'table', 'columns' and 'where' are for one table, not for a catalog");
    }
  }

  static boolean isUrl(String source) {
    return source.matches("(?s)[\\w+]+://.*");
  }

  private static Connection connection(Values values) {
    Connection.Builder builder =
        values.get("server", Options::list).map(Connection::to).orElseGet(Connection::local);
    values.get("tls", Options::flag).ifPresent(builder::tls);
    values.get("tls_ca", Options::file).ifPresent(builder::authorities);
    builder.identity(
        values.get("tls_cert", Options::file).orElse(null),
        values.get("tls_key", Options::file).orElse(null));
    values.get("token", String::strip).ifPresent(builder::token);
    values.get("token_file", path -> file(path).strip()).ifPresent(builder::token);
    values.get("retry_seconds", Options::count).ifPresent(builder::retrySeconds);
    return builder.build();
  }

  private static PinRequest data(Values values, boolean local) {
    PinRequest.Builder data = PinRequest.newBuilder();
    values.get("source", String::valueOf).ifPresent(data::addSources);
    values.get("sources", Options::list).ifPresent(data::addAllSources);
    for (int i = 0; local && i < data.getSourcesCount(); i++) {
      String source = data.getSources(i);
      if (!source.isEmpty() && !isUrl(source)) {
        data.setSources(i, new File(source).getAbsolutePath());
      }
    }
    values.get("schema_file", Options::file).ifPresent(data::setSchema);
    values.get("table", String::strip).ifPresent(data::setTable);
    values.get("token_map_file", Options::file).ifPresent(data::setTokenMap);
    values.get("datacenter", String::strip).ifPresent(data::setDatacenter);
    values.get("consistency", Options::consistency).ifPresent(data::setConsistency);
    values.get("reference_time", Options::time).ifPresent(data::setReferenceTime);
    values
        .get("snapshot_ttl_seconds", text -> Durations.fromSeconds(count(text)))
        .ifPresent(data::setSnapshotTtl);
    return data.build();
  }

  private static PlanRequest plan(Values values) {
    PlanRequest.Builder plan = PlanRequest.newBuilder();
    values
        .get("pin", text -> ByteString.copyFrom(Base64.getDecoder().decode(text.strip())))
        .ifPresent(plan::setPin);
    values.get("where", String::valueOf).ifPresent(plan::setFilter);
    values.get("splits", Options::count).ifPresent(plan::setSplitCount);
    Optional<Long> splitBytes =
        values.get("split_bytes", text -> Long.parseUnsignedLong(text.strip()));
    if (splitBytes.isPresent() && plan.hasSplitCount()) {
      throw new IllegalArgumentException("Give only one of the options 'splits' and 'split_bytes'");
    }
    splitBytes.ifPresent(plan::setSplitBytes);
    values.get("bypass_result_cache", Options::flag).ifPresent(plan::setBypassResultCache);
    ReadOptions.Builder read = plan.getReadBuilder().setUuidsAsText(true);
    values.get("columns", Options::columns).ifPresent(read::addAllColumns);
    values.get("batch_rows", Options::count).ifPresent(read::setBatchRows);
    values.get("big_numbers_as_text", Options::flag).ifPresent(read::setBigNumbersAsText);
    values.get("decimal_scale", Options::count).ifPresent(read::setDecimalScale);
    values.get("inets_as_binary", Options::flag).ifPresent(read::setInetsAsBinary);
    values.get("portable_types", Options::flag).ifPresent(read::setPortableTypes);
    return plan.build();
  }

  private static boolean flag(String text) {
    String word = text.strip().toLowerCase(Locale.ROOT);
    if (!word.equals("true") && !word.equals("false")) {
      throw new IllegalArgumentException("'" + text + "' is neither true nor false");
    }
    return word.equals("true");
  }

  private static int count(String text) {
    if (!text.strip().matches("\\d{1,9}")) {
      throw new IllegalArgumentException("'" + text + "' is not a count from 0 to 999999999");
    }
    return Integer.parseInt(text.strip());
  }

  private static List<String> list(String text) {
    List<String> items = new ArrayList<>();
    for (String item : text.split(",")) {
      if (!item.isBlank()) {
        items.add(item.strip());
      }
    }
    return items;
  }

  /** Cuts at the commas that are outside quotes and brackets. */
  private static List<String> columns(String text) {
    List<String> columns = new ArrayList<>();
    int start = 0;
    int depth = 0;
    for (Matcher lexeme = LEXEME.matcher(text); lexeme.find(); ) {
      char first = text.charAt(lexeme.start());
      if ("([{".indexOf(first) >= 0) {
        depth++;
      } else if (")]}".indexOf(first) >= 0) {
        depth--;
      } else if (first == ',' && depth == 0) {
        columns.add(text.substring(start, lexeme.start()).strip());
        start = lexeme.end();
      }
    }
    columns.add(text.substring(start).strip());
    return columns;
  }

  private static String file(String path) {
    // The value stays out of the message: it may be a key, given in place of its path.
    try {
      return Files.readString(Path.of(path)).replaceFirst("^\uFEFF", "");
    } catch (IOException e) {
      throw new IllegalArgumentException(
          "it must name a readable UTF-8 file (" + e.getClass().getSimpleName() + ")");
    }
  }

  private static Consistency consistency(String text) {
    for (Consistency level : Consistency.values()) {
      if (level.name().equalsIgnoreCase("CONSISTENCY_" + text.strip())) {
        return level;
      }
    }
    throw new IllegalArgumentException("'" + text + "' is not a level such as LOCAL_QUORUM");
  }

  private static com.google.protobuf.Timestamp time(String text) {
    try {
      return Timestamps.parse(text.strip().toUpperCase(Locale.ROOT).replaceFirst(" ", "T"));
    } catch (ParseException e) {
      throw new IllegalArgumentException(
          "'" + text + "' is not a time with a zone, such as 2025-01-31T12:00:00Z");
    }
  }

  private static final class Values {
    private final Map<String, String> byKey = new HashMap<>();

    Values(Map<String, String> options) {
      options.forEach(
          (name, value) -> {
            if (NAMES.stream().noneMatch(known -> isSame(known, name))) {
              throw new IllegalArgumentException(
                  "Unknown option '" + name + "'. The options are " + String.join(", ", NAMES));
            }
            byKey.put(key(name), value);
          });
    }

    <T> Optional<T> get(String name, Function<String, T> parse) {
      try {
        return Optional.ofNullable(byKey.get(key(name))).map(parse);
      } catch (IllegalArgumentException e) {
        throw new IllegalArgumentException("Bad option '" + name + "': " + e.getMessage());
      }
    }

    private static String key(String name) {
      return name.toLowerCase(Locale.ROOT).replaceAll("[_-]", "");
    }
  }
}
