package saiplan.spark;

import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;
import org.apache.spark.sql.catalyst.analysis.NoSuchNamespaceException;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.NamespaceChange;
import org.apache.spark.sql.connector.catalog.SupportsNamespaces;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.connector.catalog.TableChange;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import saiplan.client.Catalog;
import saiplan.client.Options;

/**
 * Every table of a source, as CATALOG.KEYSPACE.TABLE. It lists the source once, and pins each table
 * when that is first used. REFRESH TABLE starts afresh for all, so that they stay of one snapshot.
 */
public final class SaiplanCatalog implements TableCatalog, SupportsNamespaces {
  private final Map<List<Object>, SaiplanTable> opened = new HashMap<>();
  private String name;
  private Options options;
  private Catalog catalog;

  @Override
  public void initialize(String catalogName, CaseInsensitiveStringMap given) {
    name = catalogName;
    options = SaiplanTable.parse(given);
  }

  @Override
  public String name() {
    return name;
  }

  @Override
  public String[][] listNamespaces() {
    return catalog().keyspaces().stream().map(k -> new String[] {k}).toArray(String[][]::new);
  }

  @Override
  public String[][] listNamespaces(String[] parent) throws NoSuchNamespaceException {
    if (parent.length == 0) {
      return listNamespaces();
    }
    requireKeyspace(parent);
    return new String[0][];
  }

  @Override
  public Map<String, String> loadNamespaceMetadata(String[] namespace)
      throws NoSuchNamespaceException {
    requireKeyspace(namespace);
    return Map.of();
  }

  @Override
  public Identifier[] listTables(String[] namespace) throws NoSuchNamespaceException {
    List<String> keyspaces =
        namespace.length == 0 ? catalog().keyspaces() : List.of(requireKeyspace(namespace));
    return keyspaces.stream()
        .flatMap(k -> catalog().tables(k).stream().map(t -> Identifier.of(new String[] {k}, t)))
        .toArray(Identifier[]::new);
  }

  @Override
  public Table loadTable(Identifier table) throws NoSuchTableException {
    return load(catalog(), table);
  }

  @Override
  public Table loadTable(Identifier table, String version) throws NoSuchTableException {
    return load(catalog().version(version), table);
  }

  @Override
  public Table loadTable(Identifier table, long micros) throws NoSuchTableException {
    return load(catalog().version(Instant.EPOCH.plus(micros, ChronoUnit.MICROS)), table);
  }

  @Override
  public synchronized void invalidateTable(Identifier table) {
    catalog = null;
    opened.clear();
  }

  @Override
  @SuppressWarnings("deprecation") // Spark 3.5 requires it.
  public Table createTable(
      Identifier table, StructType schema, Transform[] partitions, Map<String, String> properties) {
    throw readOnly();
  }

  @Override
  public Table alterTable(Identifier table, TableChange... changes) {
    throw readOnly();
  }

  @Override
  public boolean dropTable(Identifier table) {
    throw readOnly();
  }

  @Override
  public void renameTable(Identifier from, Identifier to) {
    throw readOnly();
  }

  @Override
  public void createNamespace(String[] namespace, Map<String, String> metadata) {
    throw readOnly();
  }

  @Override
  public void alterNamespace(String[] namespace, NamespaceChange... changes) {
    throw readOnly();
  }

  @Override
  public boolean dropNamespace(String[] namespace, boolean cascade) {
    throw readOnly();
  }

  private synchronized Catalog catalog() {
    if (catalog == null) {
      Workers.client(options.connection());
      catalog = new Catalog(options);
    }
    return catalog;
  }

  private synchronized Table load(Catalog version, Identifier id) throws NoSuchTableException {
    String keyspace =
        keyspace(version, id.namespace()).orElseThrow(() -> new NoSuchTableException(id));
    String table =
        find(version.tables(keyspace), id.name()).orElseThrow(() -> new NoSuchTableException(id));
    Options those = version.options(keyspace, table);
    return opened.computeIfAbsent(
        List.of(those.sources(), those.table()), key -> new SaiplanTable(those, Map.of()));
  }

  private String requireKeyspace(String[] namespace) throws NoSuchNamespaceException {
    return keyspace(catalog(), namespace)
        .orElseThrow(() -> new NoSuchNamespaceException(namespace));
  }

  private static Optional<String> keyspace(Catalog version, String[] namespace) {
    return namespace.length == 1 ? find(version.keyspaces(), namespace[0]) : Optional.empty();
  }

  /** The exact name, or else the only one that differs from it just in letter case. */
  private static Optional<String> find(List<String> names, String wanted) {
    List<String> like =
        names.stream().filter(wanted::equalsIgnoreCase).collect(Collectors.toList());
    return like.stream().filter(found -> like.size() == 1 || found.equals(wanted)).findAny();
  }

  private UnsupportedOperationException readOnly() {
    return new UnsupportedOperationException("The catalog " + name + " can only be read");
  }
}
