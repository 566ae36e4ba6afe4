package saiplan.spark;

import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;
import org.apache.spark.sql.catalyst.expressions.And;
import org.apache.spark.sql.catalyst.expressions.AttributeSet;
import org.apache.spark.sql.catalyst.expressions.EqualTo;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.IsNotNull;
import org.apache.spark.sql.catalyst.expressions.IsNull;
import org.apache.spark.sql.catalyst.plans.logical.Filter;
import org.apache.spark.sql.catalyst.plans.logical.Join;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.plans.logical.Subquery;
import org.apache.spark.sql.execution.datasources.v2.V2ScanRelationPushDown$;

/**
 * Spark prunes one side of a join by the keys of the other only if it sees a filter on that other
 * side, and it no longer sees one that the scan has taken over. So before the pushdown, this adds a
 * test that always holds to the filters under a join, which the scan then leaves to Spark.
 *
 * <p>Spark prunes a join in just one direction. So of several filtered scans, the largest gets no
 * such test, and is the one that is pruned.
 */
final class JoinPruning {
  private JoinPruning() {}

  static LogicalPlan apply(LogicalPlan plan) {
    // Spark turns IN and EXISTS into joins later.
    if (plan instanceof Subquery && isFiltered(((Subquery) plan).child())) {
      return plan.mapChildren(JoinPruning::marked);
    } else if (!(plan instanceof Join)) {
      return plan.mapChildren(JoinPruning::apply);
    }
    List<LogicalPlan> scans = new ArrayList<>();
    mapScans(
        plan,
        scan -> {
          scans.add(scan);
          return scan;
        });
    boolean several = scans.stream().filter(JoinPruning::isFiltered).count() > 1;
    LogicalPlan spared = several ? largest(scans) : null;
    return mapScans(plan, scan -> scan != spared && isFiltered(scan) ? marked(scan) : scan);
  }

  /** Here a scan is a table of saiplan's, with any filter and projection right above it. */
  private static LogicalPlan mapScans(LogicalPlan plan, UnaryOperator<LogicalPlan> change) {
    return tableOf(plan) != null
        ? change.apply(plan)
        : plan.mapChildren(child -> mapScans(child, change));
  }

  private static SaiplanTable tableOf(LogicalPlan scan) {
    LogicalPlan rows = rowsOf(scan);
    return SaiplanTable.of(rows instanceof Filter ? ((Filter) rows).child() : rows);
  }

  private static LogicalPlan rowsOf(LogicalPlan scan) {
    return scan instanceof Project ? ((Project) scan).child() : scan;
  }

  private static boolean isFiltered(LogicalPlan scan) {
    SaiplanTable table = tableOf(scan);
    LogicalPlan rows = rowsOf(scan);
    return table != null
        && table.options().pushdown()
        && (!table.request().getFilter().isEmpty()
            || (rows instanceof Filter && isSelective(((Filter) rows).condition())));
  }

  /** Spark adds IS NOT NULL for the keys of any join. */
  private static boolean isSelective(Expression condition) {
    return condition instanceof And
        ? isSelective(((And) condition).left()) || isSelective(((And) condition).right())
        : !(condition instanceof IsNotNull);
  }

  /** Plans each scan that has a filter. */
  private static LogicalPlan largest(List<LogicalPlan> scans) {
    LogicalPlan largest = null;
    double most = -1;
    for (LogicalPlan scan : scans) {
      double bytes =
          isFiltered(scan)
              ? V2ScanRelationPushDown$.MODULE$.apply(scan).stats().sizeInBytes().doubleValue()
              : tableOf(scan).table().fileBytes();
      if (bytes > most) {
        largest = scan;
        most = bytes;
      }
    }
    return largest;
  }

  private static LogicalPlan marked(LogicalPlan scan) {
    return scan instanceof Project
        ? scan.mapChildren(rows -> marked(rows, scan.references()))
        : marked(scan, scan.outputSet());
  }

  /** Spark would fold a constant away, so the test names a column that is read anyway. */
  private static LogicalPlan marked(LogicalPlan rows, AttributeSet read) {
    if (read.isEmpty()) {
      return rows;
    }
    Expression isNull = new IsNull(read.iterator().next());
    Expression test = new EqualTo(isNull, isNull);
    return rows instanceof Filter
        ? new Filter(new And(((Filter) rows).condition(), test), ((Filter) rows).child())
        : new Filter(test, rows);
  }
}
