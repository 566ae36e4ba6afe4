package saiplan.spark;

import java.time.Instant;
import java.time.LocalDate;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.GeneralScalarExpression;
import org.apache.spark.sql.connector.expressions.Literal;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.unsafe.types.UTF8String;
import saiplan.client.Column;
import saiplan.client.Filter;
import saiplan.client.Table;
import saiplan.v1.Expression.Op;

/**
 * Turns Spark's predicates into filters. It takes a column, its field or its lower() against
 * literals of that same type, so a cast or a collation leaves the comparison to Spark.
 */
final class Predicates {
  private static final Map<String, Op> COMPARISONS =
      Map.of(
          "=", Op.OP_EQUAL,
          "<>", Op.OP_NOT_EQUAL,
          "<", Op.OP_LESS,
          "<=", Op.OP_LESS_OR_EQUAL,
          ">", Op.OP_GREATER,
          ">=", Op.OP_GREATER_OR_EQUAL);

  private static final Map<String, String> MIRRORED =
      Map.of("=", "=", "<>", "<>", "<=>", "<=>", "<", ">", "<=", ">=", ">", "<", ">=", "<=");

  /** Spark's lower() follows the JVM's language, and these have their own rules for I. */
  private static final Set<String> OWN_LOWER_CASE = Set.of("az", "lt", "tr");

  private final Table table;

  Predicates(Table table) {
    this.table = table;
  }

  Filter translate(Expression expression) {
    Column flag = column(expression);
    if (flag != null) {
      return Filter.compare(flag, Op.OP_EQUAL, true);
    }
    if (!(expression instanceof Predicate)) {
      return Filter.UNKNOWN;
    }
    String name = ((Predicate) expression).name();
    Expression[] children = expression.children();
    switch (name) {
      case "ALWAYS_TRUE":
        return Filter.TRUE;
      case "ALWAYS_FALSE":
        return Filter.FALSE;
      case "AND":
        return Filter.and(translateAll(children));
      case "OR":
        return Filter.or(translateAll(children));
      case "NOT":
        return translate(children[0]).negated();
      case "BOOLEAN_EXPRESSION":
        return translate(children[0]);
      default:
        return leaf(name, children);
    }
  }

  List<Filter> translateAll(Expression[] expressions) {
    return Arrays.stream(expressions).map(this::translate).collect(Collectors.toList());
  }

  private Filter leaf(String name, Expression[] children) {
    if (children.length == 2
        && children[0] instanceof Literal
        && !(children[1] instanceof Literal)
        && MIRRORED.containsKey(name)) {
      return leaf(MIRRORED.get(name), new Expression[] {children[1], children[0]});
    }
    Column column = children.length > 0 ? column(children[0]) : null;
    List<Object> values = column == null ? null : values(column, children);
    if (values == null) {
      return Filter.UNKNOWN;
    }
    Object value = values.size() == 1 ? values.get(0) : null;
    switch (name) {
      case "IS_NULL":
        return Filter.isNull(column);
      case "IS_NOT_NULL":
        return Filter.isNull(column).negated();
      case "IN":
        // Spark tells the zeros apart in a long list, though not in a short one.
        Filter in = Filter.in(column, values);
        return values.contains(0.0) || values.contains(-0.0) ? in.loosened() : in;
      case "<=>":
        return value == null
            ? Filter.UNKNOWN
            : Filter.and(
                List.of(
                    Filter.isNull(column).negated(), Filter.compare(column, Op.OP_EQUAL, value)));
      case "STARTS_WITH":
        return like(column, "", value, "%");
      case "ENDS_WITH":
        return like(column, "%", value, "");
      case "CONTAINS":
        return like(column, "%", value, "%");
      default:
        Op op = COMPARISONS.get(name);
        return op == null ? Filter.UNKNOWN : Filter.compare(column, op, value);
    }
  }

  private static Filter like(Column column, String before, Object text, String after) {
    return text instanceof String
        ? Filter.like(column, before + ((String) text).replaceAll("[\\\\%_]", "\\\\$0") + after)
        : Filter.UNKNOWN;
  }

  private Column column(Expression expression) {
    if (expression instanceof NamedReference) {
      return table.column(List.of(((NamedReference) expression).fieldNames()));
    }
    boolean isLower =
        expression instanceof GeneralScalarExpression
            && ((GeneralScalarExpression) expression).name().equals("LOWER")
            && !OWN_LOWER_CASE.contains(Locale.getDefault().getLanguage());
    Column text = isLower ? column(expression.children()[0]) : null;
    return text == null ? null : text.lower();
  }

  /** The literals after the column, or null if any is not one of its type. */
  private static List<Object> values(Column column, Expression[] children) {
    DataType type = Types.of(column.field());
    List<Object> values = new ArrayList<>();
    for (int i = 1; i < children.length; i++) {
      if (!(children[i] instanceof Literal)) {
        return null;
      }
      Literal<?> literal = (Literal<?>) children[i];
      boolean decimals = type instanceof DecimalType && literal.dataType() instanceof DecimalType;
      if (!decimals && !type.equals(literal.dataType())) {
        return null;
      }
      values.add(value(type, literal.value()));
    }
    return values;
  }

  /** From Catalyst's own form, which no calendar or time zone has touched. */
  private static Object value(DataType type, Object value) {
    if (value instanceof UTF8String) {
      // Bytes that are not UTF-8 stay in a form that Filter does not take.
      return UTF8String.fromString(value.toString()).equals(value) ? value.toString() : value;
    } else if (value instanceof Decimal) {
      return ((Decimal) value).toJavaBigDecimal();
    } else if (value instanceof Float || value instanceof Double) {
      return ((Number) value).doubleValue();
    } else if (!(value instanceof Byte
        || value instanceof Short
        || value instanceof Integer
        || value instanceof Long)) {
      return value;
    }
    long number = ((Number) value).longValue();
    if (type.equals(DataTypes.DateType)) {
      return LocalDate.ofEpochDay(number);
    } else if (type.equals(DataTypes.TimestampType)) {
      return Instant.EPOCH.plus(number, ChronoUnit.MICROS);
    }
    return number;
  }
}
