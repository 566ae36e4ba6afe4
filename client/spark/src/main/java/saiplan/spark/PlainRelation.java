package saiplan.spark;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.Batch;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.sources.Filter;
import org.apache.spark.sql.sources.PrunedFilteredScan;
import org.apache.spark.sql.types.StructType;

/**
 * A table from CREATE TABLE, as Spark 3.5 asks for it where {@link Resolution} has not stepped in:
 * in the first query of a session on a stored table.
 */
final class PlainRelation extends BaseRelation implements PrunedFilteredScan {
  private final SQLContext context;
  private final SaiplanTable source;

  PlainRelation(SQLContext context, SaiplanTable source) {
    this.context = context;
    this.source = source;
  }

  static Map<String, String> toJava(scala.collection.immutable.Map<String, String> map) {
    Map<String, String> copy = new HashMap<>();
    map.foreach(entry -> copy.put(entry._1(), entry._2()));
    return copy;
  }

  @Override
  public SQLContext sqlContext() {
    return context;
  }

  @Override
  public StructType schema() {
    return source.schema();
  }

  /** Spark then takes the rows to be of its internal kind. */
  @Override
  public boolean needConversion() {
    return false;
  }

  /** Spark applies all the filters again. */
  @Override
  @SuppressWarnings("unchecked")
  public RDD<Row> buildScan(String[] columns, Filter[] filters) {
    SaiplanScanBuilder scan = new SaiplanScanBuilder(source);
    scan.pushPredicates(Arrays.stream(filters).map(Filter::toV2).toArray(Predicate[]::new));
    scan.choose(columns);
    Batch batch = scan.build().toBatch();
    ReaderFactory readers = (ReaderFactory) batch.createReaderFactory();
    List<InputPartition> partitions = List.of(batch.planInputPartitions());
    JavaRDD<InternalRow> rows =
        JavaSparkContext.fromSparkContext(context.sparkContext())
            .parallelize(partitions, Math.max(1, partitions.size()))
            .flatMap(readers::rows);
    return (RDD<Row>) (RDD<?>) rows.rdd();
  }
}
