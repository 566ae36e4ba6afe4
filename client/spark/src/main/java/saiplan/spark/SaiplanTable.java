package saiplan.spark;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.connector.catalog.MetadataColumn;
import org.apache.spark.sql.connector.catalog.SupportsMetadataColumns;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import saiplan.client.Column;
import saiplan.client.Options;
import saiplan.client.SaiplanClient;
import saiplan.client.Table;
import saiplan.v1.PlanRequest;

/** A table as it was pinned. It reports no properties, which Spark would display. */
final class SaiplanTable implements SupportsRead, SupportsMetadataColumns {
  private static final Logger LOG = LoggerFactory.getLogger(SaiplanTable.class);
  private static final String PORTABLE = "portable_types";

  private final Set<String> logged = ConcurrentHashMap.newKeySet();
  private final Options options;
  private final Lease lease;
  private final Table table;
  private final CaseInsensitiveStringMap loadedWith;
  private final List<Column> columns;

  /** `loadedWith` has the options as the reader gave them, and none for a catalog's table. */
  SaiplanTable(Options options, Map<String, String> loadedWith) {
    Rules.install();
    this.options = options;
    this.loadedWith = new CaseInsensitiveStringMap(loadedWith);
    SaiplanClient client = client();
    this.lease = new Lease(options.pin());
    this.table = Table.describe(client, lease.pin(), request().build());
    this.columns = table.columns();
  }

  /** Shows just the declared columns. Throws IllegalArgumentException if one does not fit. */
  SaiplanTable(SaiplanTable whole, StructType declared) {
    this.options = whole.options;
    this.loadedWith = whole.loadedWith;
    this.lease = whole.lease;
    this.table = whole.table;
    this.columns = Stream.of(declared.fieldNames()).map(table::column).collect(Collectors.toList());
    for (Column column : columns) {
      DataType type = Types.of(column.field());
      if (!type.sameType(declared.apply(column.name()).dataType())) {
        throw new IllegalArgumentException(
            String.format(
                "The column %s is %s: declare it as %s, or declare no columns",
                column.name(), column.field().cqlType(), type.sql()));
      }
    }
  }

  /** Null unless the plan is just a table of this kind. */
  static SaiplanTable of(LogicalPlan plan) {
    Object table =
        plan instanceof DataSourceV2Relation ? ((DataSourceV2Relation) plan).table() : null;
    return table instanceof SaiplanTable ? (SaiplanTable) table : null;
  }

  /** PySpark has no type for Spark's intervals, so its callers get portable types by default. */
  static Options parse(Map<String, String> given) {
    Map<String, String> options = new HashMap<>(given);
    boolean fromPython =
        StackWalker.getInstance().walk(s -> s.anyMatch(f -> f.getClassName().startsWith("py4j.")));
    if (fromPython && given.keySet().stream().noneMatch(name -> Options.isSame(name, PORTABLE))) {
      options.put(PORTABLE, "true");
    }
    return new Options(options);
  }

  @Override
  public String name() {
    return table.name();
  }

  @Override
  @SuppressWarnings("deprecation") // Spark 3.5 requires it.
  public StructType schema() {
    return Types.schema(columns);
  }

  @Override
  public MetadataColumn[] metadataColumns() {
    return table.metadataColumns().stream().map(Hidden::new).toArray(MetadataColumn[]::new);
  }

  @Override
  public Set<TableCapability> capabilities() {
    return Set.of(TableCapability.BATCH_READ);
  }

  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap given) {
    // The table is pinned by now, so another option would be without effect. Spark 4 itself acts on
    // those of time travel.
    List<String> refused = new ArrayList<>(Options.NAMES);
    refused.addAll(List.of("snapshot", "backup"));
    if (SparkSession.active().version().startsWith("3.")) {
      refused.addAll(List.of("versionAsOf", "timestampAsOf"));
    }
    given.forEach(
        (name, value) -> {
          if (!value.equals(loadedWith.get(name))
              && refused.stream().anyMatch(known -> Options.isSame(known, name))) {
            throw new IllegalArgumentException(
                "A table that is read by its name takes no option '"
                    + name
                    + "': read it with format(\"saiplan\"), or with VERSION AS OF in SQL");
          }
        });
    return new SaiplanScanBuilder(this);
  }

  Options options() {
    return options;
  }

  List<Column> shownColumns() {
    return columns;
  }

  Table table() {
    return table;
  }

  SaiplanClient client() {
    return Workers.client(options.connection());
  }

  PlanRequest.Builder request() {
    return options.request(lease.pin());
  }

  /** Each query plans again, and some several times, but a table logs each warning once. */
  void log(List<String> warnings) {
    warnings.stream().filter(logged::add).forEach(line -> LOG.warn("{}: {}", name(), line));
  }

  private static final class Hidden implements MetadataColumn {
    private final Column column;

    Hidden(Column column) {
      this.column = column;
    }

    @Override
    public String name() {
      return column.name();
    }

    @Override
    public DataType dataType() {
      return Types.of(column.field());
    }
  }
}
