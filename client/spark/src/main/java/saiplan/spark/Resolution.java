package saiplan.spark;

import java.util.HashSet;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.apache.spark.sql.DataFrameReader;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.analysis.UnresolvedAttribute;
import org.apache.spark.sql.catalyst.catalog.CatalogTable;
import org.apache.spark.sql.catalyst.catalog.CatalogUtils;
import org.apache.spark.sql.catalyst.catalog.UnresolvedCatalogRelation;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.SubqueryAlias;
import org.apache.spark.sql.catalyst.plans.logical.View;
import org.apache.spark.sql.types.StructType;

/**
 * Makes two kinds of name stand for the table itself.
 *
 * <p>A view passes on no hidden column. So a temporary view of a whole table gives way to that
 * table, in a query that names one of those columns.
 *
 * <p>Spark 3.5 reads a table from CREATE TABLE through its first API, as a {@link PlainRelation},
 * which has no hidden columns and takes no limit, count or join keys.
 */
final class Resolution {
  private Resolution() {}

  static LogicalPlan apply(LogicalPlan plan) {
    if (plan.resolved() || !plan.exists(node -> viewed(node) != null || isCreated(node))) {
      return plan;
    }
    Set<String> missing = new HashSet<>();
    findMissing(plan, missing);
    return replace(plan, missing);
  }

  /** Walks by the map methods, whose signatures are the same in each release of Scala. */
  private static LogicalPlan findMissing(LogicalPlan plan, Set<String> missing) {
    plan.mapExpressions(expression -> findMissing(expression, missing));
    return plan.mapChildren(child -> findMissing(child, missing));
  }

  private static Expression findMissing(Expression expression, Set<String> missing) {
    if (expression instanceof UnresolvedAttribute) {
      missing.add(((UnresolvedAttribute) expression).name().toLowerCase(Locale.ROOT));
    }
    return expression.mapChildren(child -> findMissing(child, missing));
  }

  private static LogicalPlan replace(LogicalPlan plan, Set<String> missing) {
    LogicalPlan relation = viewed(plan);
    if (relation != null && hidesAny(SaiplanTable.of(relation), missing)) {
      return relation;
    } else if (!isCreated(plan)) {
      return plan.mapChildren(child -> replace(child, missing));
    }
    UnresolvedCatalogRelation created = (UnresolvedCatalogRelation) plan;
    Map<String, String> options = PlainRelation.toJava(created.tableMeta().storage().properties());
    created
        .tableMeta()
        .storage()
        .locationUri()
        .foreach(location -> options.put("path", CatalogUtils.URIToString(location)));
    options.putAll(created.options());
    DataFrameReader reader = SparkSession.active().read().format("saiplan").options(options);
    StructType declared = created.tableMeta().schema();
    return (declared.fields().length == 0 ? reader : reader.schema(declared))
        .load()
        .queryExecution()
        .analyzed();
  }

  /** A missing name may have a qualifier, and has backticks if it needs them. */
  private static boolean hidesAny(SaiplanTable source, Set<String> missing) {
    return source.table().metadataColumns().stream()
        .map(column -> column.name().toLowerCase(Locale.ROOT))
        .anyMatch(name -> missing.stream().anyMatch(m -> m.replace("`", "").endsWith(name)));
  }

  /** Null unless the plan is a temporary view of a whole table of saiplan's. */
  private static LogicalPlan viewed(LogicalPlan plan) {
    if (!(plan instanceof View && ((View) plan).isTempView())) {
      return null;
    }
    LogicalPlan child = ((View) plan).child();
    while (child instanceof SubqueryAlias) {
      child = ((SubqueryAlias) child).child();
    }
    return SaiplanTable.of(child) != null ? child : null;
  }

  private static boolean isCreated(LogicalPlan plan) {
    if (!(plan instanceof UnresolvedCatalogRelation)) {
      return false;
    }
    CatalogTable table = ((UnresolvedCatalogRelation) plan).tableMeta();
    return !plan.isStreaming() && table.provider().exists("saiplan"::equalsIgnoreCase);
  }
}
