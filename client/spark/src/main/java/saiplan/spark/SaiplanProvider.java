package saiplan.spark;

import java.util.HashMap;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableProvider;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.sources.DataSourceRegister;
import org.apache.spark.sql.sources.RelationProvider;
import org.apache.spark.sql.sources.SchemaRelationProvider;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** {@code spark.read.format("saiplan")}, and {@code USING saiplan} in SQL. */
public final class SaiplanProvider
    implements TableProvider, RelationProvider, SchemaRelationProvider, DataSourceRegister {
  /** Spark 4 gives these properties of a created table along with its options. */
  private static final Pattern SPARKS_OWN =
      Pattern.compile("owner|provider|comment|external|location|transient_lastddltime|option\\..*");

  // Spark asks one provider for the schema and then for the table, which must share a pin.
  private CaseInsensitiveStringMap inferredFrom;
  private SaiplanTable inferred;

  /** Spark 3.5 calls nothing else of it for CREATE TABLE. */
  public SaiplanProvider() {
    Rules.install();
  }

  @Override
  public String shortName() {
    return "saiplan";
  }

  @Override
  public boolean supportsExternalMetadata() {
    return true;
  }

  @Override
  public synchronized StructType inferSchema(CaseInsensitiveStringMap options) {
    inferred = open(options);
    inferredFrom = options;
    return inferred.schema();
  }

  @Override
  public synchronized Table getTable(
      StructType schema, Transform[] partitioning, Map<String, String> properties) {
    CaseInsensitiveStringMap options = new CaseInsensitiveStringMap(properties);
    SaiplanTable table = options.equals(inferredFrom) ? inferred : open(options, schema);
    inferredFrom = null;
    inferred = null;
    return table;
  }

  @Override
  public BaseRelation createRelation(
      SQLContext context, scala.collection.immutable.Map<String, String> options) {
    return new PlainRelation(context, open(PlainRelation.toJava(options)));
  }

  @Override
  public BaseRelation createRelation(
      SQLContext context,
      scala.collection.immutable.Map<String, String> options,
      StructType schema) {
    return new PlainRelation(context, open(PlainRelation.toJava(options), schema));
  }

  private static SaiplanTable open(Map<String, String> options, StructType declared) {
    SaiplanTable whole = open(options);
    return declared.fields().length == 0 ? whole : new SaiplanTable(whole, declared);
  }

  private static SaiplanTable open(Map<String, String> given) {
    Map<String, String> options = new HashMap<>(new CaseInsensitiveStringMap(given));
    options.keySet().removeIf(SPARKS_OWN.asMatchPredicate());
    if (options.containsKey("paths")) {
      throw new IllegalArgumentException(
          "Give several folders as the option 'sources', with commas");
    }
    String path = options.remove("path"); // From load(SOURCE), or a table's LOCATION.
    if (path != null && Stream.of("source", "sources", "pin").noneMatch(options::containsKey)) {
      options.put("source", path.replaceFirst("^file:/(?!/)", "/"));
    } else if (path != null && !path.contains(":/")) {
      // A URL may be that of the empty folder which Spark gives a table with no LOCATION.
      throw new IllegalArgumentException("Give the source to load() or as an option, not both");
    }
    return new SaiplanTable(SaiplanTable.parse(options), given);
  }
}
