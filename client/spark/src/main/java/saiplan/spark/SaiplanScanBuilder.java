package saiplan.spark;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import org.apache.spark.sql.connector.expressions.aggregate.Aggregation;
import org.apache.spark.sql.connector.expressions.aggregate.CountStar;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.SupportsPushDownAggregates;
import org.apache.spark.sql.connector.read.SupportsPushDownLimit;
import org.apache.spark.sql.connector.read.SupportsPushDownRequiredColumns;
import org.apache.spark.sql.connector.read.SupportsPushDownV2Filters;
import org.apache.spark.sql.types.StructType;
import saiplan.client.Column;
import saiplan.client.Filter;
import saiplan.v1.PlanRequest;

final class SaiplanScanBuilder
    implements SupportsPushDownV2Filters,
        SupportsPushDownRequiredColumns,
        SupportsPushDownLimit,
        SupportsPushDownAggregates {
  private final SaiplanTable source;
  private final PlanRequest.Builder request;
  private final List<Predicate> pushed = new ArrayList<>();
  private final List<Filter> filters = new ArrayList<>();
  private List<Column> columns;
  private boolean counts;

  SaiplanScanBuilder(SaiplanTable source) {
    this.source = source;
    this.request = source.request();
    this.columns = source.shownColumns();
  }

  /** Returns those that Spark must still apply. */
  @Override
  public Predicate[] pushPredicates(Predicate[] predicates) {
    if (!source.options().pushdown()) {
      return predicates;
    }
    List<Predicate> remaining = new ArrayList<>();
    for (Predicate predicate : predicates) {
      Filter filter = new Predicates(source.table()).translate(predicate);
      if (filter.narrows()) {
        pushed.add(predicate);
        filters.add(filter);
      }
      if (!filter.isExact()) {
        remaining.add(predicate);
      }
    }
    return remaining.toArray(new Predicate[0]);
  }

  @Override
  public Predicate[] pushedPredicates() {
    return pushed.toArray(new Predicate[0]);
  }

  /** Reads whole columns, also where Spark wants only some of a struct's fields. */
  @Override
  public void pruneColumns(StructType required) {
    choose(required.fieldNames());
  }

  void choose(String... names) {
    columns = Arrays.stream(names).map(source.table()::column).collect(Collectors.toList());
  }

  /** Takes count(*) alone. Each split gives its own, and Spark adds them up. */
  @Override
  public boolean pushAggregation(Aggregation aggregation) {
    counts =
        source.options().pushdown()
            && aggregation.groupByExpressions().length == 0
            && aggregation.aggregateExpressions().length == 1
            && aggregation.aggregateExpressions()[0] instanceof CountStar;
    if (counts) {
      choose();
    }
    return counts;
  }

  /** The limit holds for each split, so Spark keeps its own. */
  @Override
  public boolean pushLimit(int limit) {
    if (source.options().pushdown()) {
      request.getReadBuilder().setLimit(limit);
    }
    return source.options().pushdown();
  }

  @Override
  public Scan build() {
    List<String> names = columns.stream().map(Column::name).collect(Collectors.toList());
    source.table().project(names, request.getReadBuilder());
    return new SaiplanScan(source, request.build(), columns, Filter.and(filters), pushed, counts);
  }
}
