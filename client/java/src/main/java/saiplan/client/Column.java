package saiplan.client;

import java.io.Serializable;
import saiplan.v1.Selector;

/**
 * What a scan can read and filter by: a table's column, a part or function of one, or the token.
 */
public final class Column implements Serializable {
  private static final long serialVersionUID = 1;
  static final String METADATA = "metadata";

  private final Field field;
  private final Selector selector;
  private final String spelling;
  private final String role;
  private final boolean prunes;

  Column(Field field, Selector selector, String spelling, String role, boolean prunes) {
    this.field = field;
    this.selector = selector;
    this.spelling = spelling;
    this.role = role;
    this.prunes = prunes;
  }

  public String name() {
    return field.name();
  }

  public Field field() {
    return field;
  }

  /** "partition_key", "clustering", "static", "regular" or "metadata". */
  public String role() {
    return role;
  }

  public boolean isMetadata() {
    return role.equals(METADATA);
  }

  /** Whether a list of its values narrows a plan: it is indexed, or in the partition key. */
  public boolean prunes() {
    return prunes;
  }

  /**
   * lower() of this column, to filter by; null unless it is a column of text. Releases of Unicode
   * differ on other letters, so it has the type ascii, and only such literals are pushed down.
   */
  public Column lower() {
    if (selector == null || isMetadata() || !field.isText()) {
      return null;
    }
    return new Column(
        new Field("lower(" + name() + ")", "ascii", Field.Kind.TEXT, 0),
        selector.toBuilder().setFunction(Selector.Function.FUNCTION_LOWER).build(),
        "lower(" + spelling + ")",
        METADATA,
        false);
  }

  /** Null if only the engine that reads it can compare it. */
  Selector selector() {
    return selector;
  }

  /** As ReadOptions.columns takes it. */
  String spelling() {
    return spelling;
  }
}
