package saiplan.spark;

import java.util.List;
import java.util.OptionalLong;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.metric.CustomMetric;
import org.apache.spark.sql.connector.metric.CustomTaskMetric;
import org.apache.spark.sql.connector.read.Batch;
import org.apache.spark.sql.connector.read.Statistics;
import org.apache.spark.sql.connector.read.SupportsReportStatistics;
import org.apache.spark.sql.connector.read.SupportsRuntimeV2Filtering;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import saiplan.client.Column;
import saiplan.client.Field;
import saiplan.client.Filter;
import saiplan.client.Schedule;
import saiplan.v1.PlanRequest;
import saiplan.v1.Sizes;

final class SaiplanScan implements SupportsReportStatistics, SupportsRuntimeV2Filtering {
  private final SaiplanTable source;
  private final PlanRequest request;
  private final List<Column> columns;
  private final Filter filter;
  private final List<Predicate> pushed;
  private final boolean counts;
  private final SaiplanBatch unnarrowed;

  // Several operators may share this scan. Each gives its runtime filters and then, on the same
  // thread, takes its batch: they must reach no other operator.
  private final ThreadLocal<Filter> runtimeFilter = ThreadLocal.withInitial(() -> Filter.TRUE);
  private volatile SaiplanBatch narrowed;

  SaiplanScan(
      SaiplanTable source,
      PlanRequest request,
      List<Column> columns,
      Filter filter,
      List<Predicate> pushed,
      boolean counts) {
    this.counts = counts;
    this.source = source;
    this.request = request;
    this.columns = columns;
    this.filter = filter;
    this.pushed = List.copyOf(pushed);
    this.unnarrowed = batch(filter);
  }

  @Override
  public StructType readSchema() {
    return counts ? new StructType().add("count", DataTypes.LongType) : Types.schema(columns);
  }

  @Override
  public String description() {
    return "saiplan PushedFilters: "
        + pushed
        + (request.getFilter().isEmpty() ? "" : ", Where: " + request.getFilter())
        + (counts ? ", PushedAggregates: [COUNT(*)]" : "")
        + (request.getRead().hasLimit() ? ", PushedLimit: " + request.getRead().getLimit() : "");
  }

  /** Spares a plan whose only use would be to ask. */
  @Override
  public ColumnarSupportMode columnarSupportMode() {
    return counts ? ColumnarSupportMode.UNSUPPORTED : ColumnarSupportMode.SUPPORTED;
  }

  @Override
  public NamedReference[] filterAttributes() {
    return columns.stream()
        .filter(column -> column.prunes() && source.options().pushdown())
        .map(column -> Expressions.column("`" + column.name().replace("`", "``") + "`"))
        .toArray(NamedReference[]::new);
  }

  @Override
  public void filter(Predicate[] predicates) {
    // The limit was meant for the rows before these filters.
    if (!request.getRead().hasLimit()) {
      Filter more = Filter.and(new Predicates(source.table()).translateAll(predicates));
      runtimeFilter.set(Filter.and(List.of(runtimeFilter.get(), more)));
    }
  }

  @Override
  public Batch toBatch() {
    Filter more = runtimeFilter.get();
    runtimeFilter.remove();
    if (!more.narrows()) {
      return unnarrowed;
    }
    SaiplanBatch batch = batch(Filter.and(List.of(filter, more)));
    narrowed = batch;
    return batch;
  }

  /** Errs high, since Spark broadcasts what it believes to be small. */
  @Override
  public Statistics estimateStatistics() {
    Schedule schedule = unnarrowed.schedule();
    long rows =
        counts ? Math.max(1, schedule.tasks().size()) : schedule.total(Sizes::getEstimatedRows);
    long bytes = rows * (Long.BYTES + readSchema().defaultSize());
    boolean unbounded = columns.stream().map(Column::field).anyMatch(SaiplanScan::hasAnySize);
    long size = unbounded ? Math.max(bytes, schedule.total(Sizes::getDataBytes)) : bytes;
    return new Statistics() {
      @Override
      public OptionalLong sizeInBytes() {
        return OptionalLong.of(size);
      }

      @Override
      public OptionalLong numRows() {
        return OptionalLong.of(rows);
      }
    };
  }

  @Override
  public CustomMetric[] supportedCustomMetrics() {
    return Metrics.all();
  }

  @Override
  public CustomTaskMetric[] reportDriverMetrics() {
    return (narrowed != null ? narrowed : unnarrowed).driverMetrics();
  }

  private SaiplanBatch batch(Filter whole) {
    return new SaiplanBatch(
        source,
        whole.narrows() ? request.toBuilder().setExpression(whole.expression()).build() : request,
        counts);
  }

  private static boolean hasAnySize(Field field) {
    return field.kind() == Field.Kind.TEXT
        || field.kind() == Field.Kind.BINARY
        || !field.children().isEmpty();
  }
}
