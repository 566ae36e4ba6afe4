package saiplan.spark;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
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
    if (plan instanceof Subquery) { // Spark turns IN and EXISTS into joins later.
      LogicalPlan rows = ((Subquery) plan).child();
      while (rows instanceof Project) {
        rows = ((Project) rows).child();
      }
      if (isFiltered(rows)) {
        return mark(plan, List.of(rows));
      }
    }
    if (!(plan instanceof Join)) {
      return plan.mapChildren(JoinPruning::apply);
    }
    List<LogicalPlan> scans = new ArrayList<>();
    findScans(plan, scans);
    List<LogicalPlan> chosen =
        scans.stream().filter(JoinPruning::isFiltered).collect(Collectors.toList());
    if (chosen.size() > 1) {
      LogicalPlan largest = largest(scans);
      chosen.removeIf(scan -> scan == largest);
    }
    return mark(plan, chosen);
  }

  /** Here a scan is a table of saiplan's, together with any filter right above it. */
  private static SaiplanTable tableOf(LogicalPlan scan) {
    return SaiplanTable.of(scan instanceof Filter ? ((Filter) scan).child() : scan);
  }

  private static LogicalPlan findScans(LogicalPlan plan, List<LogicalPlan> found) {
    if (tableOf(plan) == null) {
      return plan.mapChildren(child -> findScans(child, found));
    }
    found.add(plan);
    return plan;
  }

  private static boolean isFiltered(LogicalPlan scan) {
    SaiplanTable table = tableOf(scan);
    return table != null
        && table.options().pushdown()
        && (!table.request().getFilter().isEmpty()
            || (scan instanceof Filter && isSelective(((Filter) scan).condition())));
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

  private static LogicalPlan mark(LogicalPlan plan, List<LogicalPlan> scans) {
    return plan.mapChildren(
        child ->
            scans.stream().anyMatch(scan -> scan == child)
                ? marked(child, plan instanceof Project ? plan.references() : child.outputSet())
                : mark(child, scans));
  }

  /**
   * Spark would fold a constant away, so the test names one of the columns that are read anyway.
   */
  private static LogicalPlan marked(LogicalPlan scan, AttributeSet read) {
    if (read.isEmpty()) {
      return scan;
    }
    Expression isNull = new IsNull(read.iterator().next());
    Expression test = new EqualTo(isNull, isNull);
    return scan instanceof Filter
        ? new Filter(new And(((Filter) scan).condition(), test), ((Filter) scan).child())
        : new Filter(test, scan);
  }
}
