package saiplan.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.net.InetAddresses;
import com.google.protobuf.ByteString;
import java.io.Serializable;
import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import saiplan.v1.Expression;
import saiplan.v1.Expression.Op;
import saiplan.v1.Literal;

/**
 * What a server can do for an engine's condition. It passes every row that the condition passes. If
 * it is exact it also agrees on false and null, so that it may be negated, and the engine need not
 * apply the condition again.
 *
 * <p>The engine is taken to compare the values that it reads: a uuid as its text, an inet as its
 * text or bytes, and a time as nanoseconds. Values are Boolean, Long, Double, BigDecimal, String,
 * byte[], LocalDate or Instant. One that does not suit the column gives {@link #UNKNOWN}.
 */
public final class Filter implements Serializable {
  private static final long serialVersionUID = 1;

  private static final int MOST_PATTERN_BYTES = 4096; // The server's limit.

  /** Protobuf refuses messages nested 100 deep. */
  private static final int MAX_DEPTH = 32;

  /** Each handle carries the filter, so a longer list costs more than it saves. */
  private static final int MAX_VALUES = 100_000;

  private static final Pattern UUID =
      Pattern.compile("[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}");

  public static final Filter TRUE = new Filter(node(Op.OP_TRUE), true, 0);
  public static final Filter FALSE = new Filter(node(Op.OP_FALSE), true, 0);

  /** Stands for a condition that only the engine can apply. */
  public static final Filter UNKNOWN = TRUE.loosened();

  private final Expression expression;
  private final boolean exact;
  private final int depth;

  private Filter(Expression.Builder expression, boolean exact, int depth) {
    this.expression = expression.build();
    this.exact = exact;
    this.depth = depth;
  }

  public Expression expression() {
    return expression;
  }

  public boolean isExact() {
    return exact;
  }

  /** Whether it can leave out any row. */
  public boolean narrows() {
    return expression.getOp() != Op.OP_TRUE;
  }

  /** The same test, which the engine must still follow with its own. */
  public Filter loosened() {
    return new Filter(expression.toBuilder(), false, depth);
  }

  public static Filter and(Collection<Filter> parts) {
    return combine(Op.OP_AND, TRUE, FALSE, parts);
  }

  public static Filter or(Collection<Filter> parts) {
    return combine(Op.OP_OR, FALSE, TRUE, parts);
  }

  public Filter negated() {
    return exact && depth < MAX_DEPTH
        ? new Filter(node(Op.OP_NOT).addChildren(expression), true, depth + 1)
        : UNKNOWN;
  }

  public static Filter isNull(Column column) {
    return leaf(column, Op.OP_IS_NULL, List.of());
  }

  /** `op` is one of the six comparisons. */
  public static Filter compare(Column column, Op op, Object value) {
    if (op == Op.OP_NOT_EQUAL) {
      return compare(column, Op.OP_EQUAL, value).negated();
    }
    String type = column.field().cqlType();
    // Cassandra does not order uuids and inets as their text or bytes sort.
    if (op != Op.OP_EQUAL && (type.endsWith("uuid") || type.equals("inet"))) {
      return UNKNOWN;
    }
    Literal literal = literal(column.field(), value);
    return literal == null ? UNKNOWN : leaf(column, op, List.of(literal));
  }

  /** The values may include null. */
  public static Filter in(Column column, Collection<?> values) {
    if (values.size() > MAX_VALUES || column.selector() == null) {
      return UNKNOWN;
    }
    List<Literal> literals = new ArrayList<>();
    for (Object value : values) {
      Literal literal = literal(column.field(), value);
      if (literal != null) {
        literals.add(literal);
      } else if (value != null && !isNoUuid(column.field(), value)) {
        return UNKNOWN;
      }
    }
    if (literals.isEmpty()) {
      return FALSE.loosened();
    }
    Filter filter = leaf(column, Op.OP_IN, literals);
    return literals.size() == values.size() ? filter : filter.loosened();
  }

  /** In the pattern, % is any text, _ is one character, and \ escapes. */
  public static Filter like(Column column, String pattern) {
    Literal literal = column.field().isText() ? literal(column.field(), pattern) : null;
    return literal == null || pattern.getBytes(UTF_8).length > MOST_PATTERN_BYTES
        ? UNKNOWN
        : leaf(column, Op.OP_LIKE, List.of(literal));
  }

  private static Filter combine(Op op, Filter neutral, Filter decisive, Collection<Filter> parts) {
    Expression.Builder all = node(op);
    boolean exact = parts.stream().allMatch(Filter::isExact);
    int depth = 0;
    for (Filter part : parts) {
      Op partOp = part.expression.getOp();
      if (partOp == decisive.expression.getOp()) {
        return exact ? decisive : decisive.loosened();
      } else if (partOp == op) {
        all.addAllChildren(part.expression.getChildrenList());
        depth = Math.max(depth, part.depth);
      } else if (partOp != neutral.expression.getOp()) {
        all.addChildren(part.expression);
        depth = Math.max(depth, part.depth + 1);
      }
    }
    if (all.getChildrenCount() == 0) {
      return exact ? neutral : neutral.loosened();
    }
    if (all.getChildrenCount() == 1) {
      return new Filter(all.getChildren(0).toBuilder(), exact, depth - 1);
    }
    // The engine drops each exact part, so the AND that joins them all must never give up.
    return op == Op.OP_OR && depth > MAX_DEPTH ? UNKNOWN : new Filter(all, exact, depth);
  }

  private static Filter leaf(Column column, Op op, List<Literal> literals) {
    if (column.selector() == null) {
      return UNKNOWN;
    }
    // An address has several spellings, of which the engine matches only one.
    boolean exact = literals.isEmpty() || !column.field().cqlType().equals("inet");
    return new Filter(node(op).setSelector(column.selector()).addAllLiterals(literals), exact, 0);
  }

  private static Expression.Builder node(Op op) {
    return Expression.newBuilder().setOp(op);
  }

  /** Whether it is text that no value of a uuid column reads as. */
  private static boolean isNoUuid(Field field, Object value) {
    return field.cqlType().endsWith("uuid")
        && value instanceof String
        && (!UUID.matcher((String) value).matches()
            || (field.cqlType().equals("timeuuid") && ((String) value).charAt(14) != '1'));
  }

  /** Null unless the server takes the value as the engine does. */
  private static Literal literal(Field field, Object value) {
    Literal.Builder literal = Literal.newBuilder();
    Field.Kind kind = field.kind();
    if (value instanceof Boolean && kind == Field.Kind.BOOLEAN) {
      literal.setBoolean((Boolean) value);
    } else if (value instanceof Long && kind == Field.Kind.TIME) {
      if ((Long) value >= 0 && (Long) value < TimeUnit.DAYS.toNanos(1)) {
        literal.setTimeNanos((Long) value);
      }
    } else if (kind == Field.Kind.INTEGER || kind == Field.Kind.DECIMAL) {
      if (value instanceof Long) {
        literal.setInteger((Long) value);
      } else if (value instanceof BigDecimal) {
        literal.setDecimal(decimal((BigDecimal) value));
      }
    } else if (value instanceof Double && (kind == Field.Kind.FLOAT || kind == Field.Kind.DOUBLE)) {
      Double real = (Double) value;
      if (kind == Field.Kind.DOUBLE || real.isNaN() || real.floatValue() == real) {
        literal.setReal(real);
      }
    } else if (value instanceof String && kind == Field.Kind.TEXT) {
      if (isSpelling(field, (String) value)) {
        literal.setText((String) value);
      }
    } else if (value instanceof byte[] && kind == Field.Kind.BINARY) {
      int length = ((byte[]) value).length;
      if (field.cqlType().equals("blob")
          || (field.cqlType().equals("inet") && (length == 4 || length == 16))) {
        literal.setBinary(ByteString.copyFrom((byte[]) value));
      }
    } else if (value instanceof LocalDate && kind == Field.Kind.DATE) {
      literal.setDateDays(((LocalDate) value).toEpochDay());
    } else if (value instanceof Instant && kind == Field.Kind.TIMESTAMP) {
      Instant time = (Instant) value;
      if (time.getNano() % 1000 == 0 && Math.abs(time.getEpochSecond()) < 9_000_000_000_000L) {
        literal.setTimestampMicros(time.getEpochSecond() * 1_000_000 + time.getNano() / 1000);
      }
    }
    return literal.getValueCase() == Literal.ValueCase.VALUE_NOT_SET ? null : literal.build();
  }

  private static String decimal(BigDecimal value) {
    return value.stripTrailingZeros().toPlainString();
  }

  private static boolean isSpelling(Field field, String text) {
    switch (field.cqlType()) {
      case "text":
      case "varchar":
        // A lone surrogate has no UTF-8.
        return ByteString.copyFromUtf8(text).toStringUtf8().equals(text);
      case "ascii":
        return text.chars().allMatch(c -> c < 0x80);
      case "uuid":
      case "timeuuid":
        return !isNoUuid(field, text);
      case "inet":
        // A stored IPv6 address reads as ::ffff:a.b.c.d, which in a filter spells the IPv4 one.
        return InetAddresses.isInetAddress(text)
            && !text.contains("%")
            && !text.startsWith("::ffff:");
      default:
        return false;
    }
  }
}
