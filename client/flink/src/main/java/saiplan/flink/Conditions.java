package saiplan.flink;

import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.flink.table.expressions.CallExpression;
import org.apache.flink.table.expressions.FieldReferenceExpression;
import org.apache.flink.table.expressions.NestedFieldReferenceExpression;
import org.apache.flink.table.expressions.ResolvedExpression;
import org.apache.flink.table.expressions.ValueLiteralExpression;
import org.apache.flink.table.functions.BuiltInFunctionDefinitions;
import org.apache.flink.table.functions.FunctionDefinition;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeFamily;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import saiplan.client.Column;
import saiplan.client.Field;
import saiplan.client.Filter;
import saiplan.client.Table;
import saiplan.v1.Expression.Op;

/** Turns Flink's conditions into filters. It takes only a column or its field against literals. */
final class Conditions {
  private static final Map<FunctionDefinition, Op> COMPARISONS =
      Map.of(
          BuiltInFunctionDefinitions.EQUALS, Op.OP_EQUAL,
          BuiltInFunctionDefinitions.NOT_EQUALS, Op.OP_NOT_EQUAL,
          BuiltInFunctionDefinitions.LESS_THAN, Op.OP_LESS,
          BuiltInFunctionDefinitions.LESS_THAN_OR_EQUAL, Op.OP_LESS_OR_EQUAL,
          BuiltInFunctionDefinitions.GREATER_THAN, Op.OP_GREATER,
          BuiltInFunctionDefinitions.GREATER_THAN_OR_EQUAL, Op.OP_GREATER_OR_EQUAL);
  private static final Map<Op, Op> MIRRORED =
      Map.of(
          Op.OP_LESS, Op.OP_GREATER,
          Op.OP_LESS_OR_EQUAL, Op.OP_GREATER_OR_EQUAL,
          Op.OP_GREATER, Op.OP_LESS,
          Op.OP_GREATER_OR_EQUAL, Op.OP_LESS_OR_EQUAL);

  private final Table table;

  Conditions(Table table) {
    this.table = table;
  }

  Filter translate(ResolvedExpression condition) {
    if (column(condition) != null) {
      return Filter.compare(column(condition), Op.OP_EQUAL, true);
    }
    if (!(condition instanceof CallExpression)) {
      return Filter.UNKNOWN;
    }
    FunctionDefinition function = ((CallExpression) condition).getFunctionDefinition();
    List<ResolvedExpression> children = condition.getResolvedChildren();
    if (function == BuiltInFunctionDefinitions.AND) {
      return Filter.and(translateAll(children));
    } else if (function == BuiltInFunctionDefinitions.OR) {
      return Filter.or(translateAll(children));
    } else if (function == BuiltInFunctionDefinitions.NOT) {
      return translate(children.get(0)).negated();
    } else if (COMPARISONS.containsKey(function)) {
      Op op = COMPARISONS.get(function);
      return column(children.get(0)) != null
          ? compare(children.get(0), op, children.get(1))
          : compare(children.get(1), MIRRORED.getOrDefault(op, op), children.get(0));
    }
    Column column = children.isEmpty() ? null : column(children.get(0));
    if (column == null) {
      return Filter.UNKNOWN;
    } else if (function == BuiltInFunctionDefinitions.IS_NULL) {
      return Filter.isNull(column);
    } else if (function == BuiltInFunctionDefinitions.IS_NOT_NULL) {
      return Filter.isNull(column).negated();
    } else if (function == BuiltInFunctionDefinitions.LIKE && children.size() == 2) {
      // Flink's releases disagree on \ and on what _ matches.
      Object pattern = value(children.get(0), children.get(1));
      return pattern instanceof String && ((String) pattern).matches("[^\\\\_]*")
          ? Filter.like(column, (String) pattern)
          : Filter.UNKNOWN;
    }
    return Filter.UNKNOWN;
  }

  private List<Filter> translateAll(List<ResolvedExpression> conditions) {
    return conditions.stream().map(this::translate).collect(Collectors.toList());
  }

  private Filter compare(ResolvedExpression reference, Op op, ResolvedExpression literal) {
    Column column = column(reference);
    Object value = column == null ? null : value(reference, literal);
    if (value == null) {
      return Filter.UNKNOWN;
    }
    Field.Kind kind = column.field().kind();
    return kind == Field.Kind.FLOAT || kind == Field.Kind.DOUBLE
        ? near(column, op, ((Number) value).doubleValue())
        : Filter.compare(column, op, value);
  }

  /**
   * How Flink orders NaN and the zeros, and to which type it rounds, depends on the literal's type
   * and on how it rewrites the condition. So this prunes with a margin, and Flink decides.
   */
  private static Filter near(Column column, Op op, double value) {
    if (op == Op.OP_NOT_EQUAL || !Double.isFinite(value)) {
      return Filter.UNKNOWN;
    }
    boolean single = column.field().kind() == Field.Kind.FLOAT;
    List<Filter> bounds = new ArrayList<>();
    if (op != Op.OP_LESS && op != Op.OP_LESS_OR_EQUAL) {
      double least = single ? Math.nextDown((float) value) : Math.nextDown(value);
      bounds.add(Filter.compare(column, Op.OP_GREATER_OR_EQUAL, least));
    }
    if (op != Op.OP_GREATER && op != Op.OP_GREATER_OR_EQUAL) {
      double most = single ? Math.nextUp((float) value) : Math.nextUp(value);
      bounds.add(Filter.compare(column, Op.OP_LESS_OR_EQUAL, most));
    }
    return Filter.and(bounds).loosened();
  }

  private Column column(ResolvedExpression expression) {
    if (expression instanceof NestedFieldReferenceExpression) {
      return table.column(List.of(((NestedFieldReferenceExpression) expression).getFieldNames()));
    }
    return expression instanceof FieldReferenceExpression
        ? table.column(((FieldReferenceExpression) expression).getName())
        : null;
  }

  /** Null unless it is a literal that Flink compares with the column as it stands. */
  private static Object value(ResolvedExpression reference, ResolvedExpression expression) {
    if (!(expression instanceof ValueLiteralExpression)) {
      return null;
    }
    ValueLiteralExpression literal = (ValueLiteralExpression) expression;
    LogicalType column = reference.getOutputDataType().getLogicalType();
    LogicalType type = literal.getOutputDataType().getLogicalType();
    Object value = literal.getValueAs(Object.class).orElse(null);
    if (value instanceof Number && column.is(LogicalTypeFamily.APPROXIMATE_NUMERIC)) {
      return ((Number) value).doubleValue();
    } else if (column.is(LogicalTypeFamily.EXACT_NUMERIC)) {
      boolean whole = value instanceof Number && type.is(LogicalTypeFamily.INTEGER_NUMERIC);
      boolean decimals = value instanceof BigDecimal && column.is(LogicalTypeRoot.DECIMAL);
      return whole ? (Object) ((Number) value).longValue() : decimals ? value : null;
    } else if (column.is(LogicalTypeFamily.CHARACTER_STRING)) {
      return value instanceof String ? value : null;
    } else if (column.getTypeRoot() != type.getTypeRoot()) {
      return null;
    } else if (value instanceof LocalDateTime) {
      return ((LocalDateTime) value).toInstant(ZoneOffset.UTC);
    }
    return value instanceof Boolean || value instanceof LocalDate || value instanceof Instant
        ? value
        : null;
  }
}
