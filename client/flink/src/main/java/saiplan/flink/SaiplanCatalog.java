package saiplan.flink;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.catalog.CatalogBaseTable;
import org.apache.flink.table.catalog.CatalogDatabase;
import org.apache.flink.table.catalog.CatalogDatabaseImpl;
import org.apache.flink.table.catalog.CatalogTable;
import org.apache.flink.table.catalog.ObjectPath;
import org.apache.flink.table.catalog.exceptions.DatabaseNotExistException;
import org.apache.flink.table.catalog.exceptions.TableNotExistException;
import org.apache.flink.table.factories.Factory;
import org.apache.flink.table.types.utils.TypeConversions;
import saiplan.client.Catalog;
import saiplan.client.Options;
import saiplan.client.Table;

/** Every table of a source, as CATALOG.KEYSPACE.TABLE. It lists the source once. */
public final class SaiplanCatalog extends ReadOnlyCatalog {
  /** All but the sources. A table does not show them, since they may hold a token. */
  private final Map<String, String> common = new HashMap<>();

  private final Map<Map<String, String>, Table> described = new ConcurrentHashMap<>();
  private final Catalog catalog;
  private final String defaultDatabase;

  /** Takes the options of a table, but for those that pick one. The database may be null. */
  public SaiplanCatalog(Map<String, String> options, String defaultDatabase) {
    this.catalog = new Catalog(SaiplanTableFactory.parse(options));
    this.defaultDatabase =
        defaultDatabase != null
            ? defaultDatabase
            : catalog.keyspaces().stream().findFirst().orElse(null);
    common.putAll(options);
    common
        .keySet()
        .removeIf(key -> Options.isSame(key, "source") || Options.isSame(key, "sources"));
  }

  @Override
  public Optional<Factory> getFactory() {
    return Optional.of(new SaiplanTableFactory(common, this::describe));
  }

  @Override
  public String getDefaultDatabase() {
    return defaultDatabase;
  }

  @Override
  public List<String> listDatabases() {
    return catalog.keyspaces();
  }

  @Override
  public boolean databaseExists(String name) {
    return catalog.keyspaces().contains(name);
  }

  @Override
  public CatalogDatabase getDatabase(String name) throws DatabaseNotExistException {
    listTables(name);
    return new CatalogDatabaseImpl(Map.of(), null);
  }

  @Override
  public List<String> listTables(String database) throws DatabaseNotExistException {
    if (!databaseExists(database)) {
      throw new DatabaseNotExistException("saiplan", database);
    }
    return catalog.tables(database);
  }

  @Override
  public boolean tableExists(ObjectPath path) {
    return catalog.tables(path.getDatabaseName()).contains(path.getObjectName());
  }

  @Override
  public CatalogBaseTable getTable(ObjectPath path) throws TableNotExistException {
    if (!tableExists(path)) {
      throw new TableNotExistException("saiplan", path);
    }
    Options those = catalog.options(path.getDatabaseName(), path.getObjectName());
    Map<String, String> own = new HashMap<>(Map.of("connector", "saiplan", "table", those.table()));
    own.put(those.sources().size() == 1 ? "source" : "sources", String.join(",", those.sources()));
    Map<String, String> all = new HashMap<>(common);
    all.putAll(own);
    var row = TypeConversions.fromLogicalToDataType(Types.row(describe(all).columns()));
    return CatalogTable.newBuilder()
        .schema(Schema.newBuilder().fromRowDataType(row).build())
        .options(own)
        .build();
  }

  /** Flink takes two versions of a table in one query for the same, and reads just the first. */
  @Override
  public CatalogBaseTable getTable(ObjectPath path, long millis) {
    throw new UnsupportedOperationException(
        "saiplan has no FOR SYSTEM_TIME AS OF: create a catalog that names that snapshot or"
            + " backup");
  }

  /** Flink asks several times for each query. */
  private Table describe(Map<String, String> options) {
    if (options.keySet().stream().anyMatch(name -> Options.isSame(name, "columns"))) {
      throw new IllegalArgumentException(
          "A catalog's table takes no option 'columns': declare it with CREATE TABLE");
    }
    return described.computeIfAbsent(options, SaiplanTableFactory::describe);
  }
}
