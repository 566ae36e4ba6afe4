package saiplan.client;

import java.io.Serializable;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.arrow.flatbuf.Decimal;
import org.apache.arrow.flatbuf.FixedSizeBinary;
import org.apache.arrow.flatbuf.FixedSizeList;
import org.apache.arrow.flatbuf.FloatingPoint;
import org.apache.arrow.flatbuf.Int;
import org.apache.arrow.flatbuf.Message;
import org.apache.arrow.flatbuf.Precision;
import org.apache.arrow.flatbuf.Schema;
import org.apache.arrow.flatbuf.Type;

/** The name and Arrow type of a column, or of a part of one. */
public final class Field implements Serializable {
  private static final long serialVersionUID = 1;

  /** The Arrow types that a server sends. */
  public enum Kind {
    BOOLEAN,
    /** Of {@link #size} bytes. */
    INTEGER,
    FLOAT,
    DOUBLE,
    /** Of 38 digits, {@link #size} of them after the point. */
    DECIMAL,
    TEXT,
    BINARY,
    /** Of {@link #size} bytes: a uuid. */
    FIXED_BINARY,
    /** Days since 1970. */
    DATE,
    /** Nanoseconds since midnight. */
    TIME,
    /** Milliseconds since 1970. */
    TIMESTAMP,
    DURATION,
    LIST,
    /** A list of {@link #size} elements. */
    VECTOR,
    /** A list of structs of a key and a value. */
    MAP,
    STRUCT
  }

  private final String name;
  private final String cqlType;
  private final Kind kind;
  private final int size;
  private final Field[] children;

  Field(String name, String cqlType, Kind kind, int size, Field... children) {
    this.name = name;
    this.cqlType = cqlType;
    this.kind = kind;
    this.size = size;
    this.children = children;
  }

  public String name() {
    return name;
  }

  /** As CQL spells it. It may be empty for a part of a column. */
  public String cqlType() {
    return cqlType;
  }

  public Kind kind() {
    return kind;
  }

  /** See {@link Kind}. */
  public int size() {
    return size;
  }

  public List<Field> children() {
    return List.of(children);
  }

  Field named(String other) {
    return new Field(other, cqlType, kind, size, children);
  }

  boolean isText() {
    return List.of("text", "varchar", "ascii").contains(cqlType);
  }

  /** A part of a column has no CQL type, so its fields' names tell it from the other structs. */
  boolean isUserType() {
    List<String> names = Stream.of(children).map(Field::name).collect(Collectors.toList());
    return kind == Kind.STRUCT
        && !names.contains("0")
        && !names.equals(List.of("months", "days", "nanoseconds"));
  }

  static List<Field> parseSchema(ByteBuffer message) {
    Schema schema = (Schema) Message.getRootAsMessage(message).header(new Schema());
    List<Field> fields = new ArrayList<>();
    for (int i = 0; i < schema.fieldsLength(); i++) {
      fields.add(parse(schema.fields(i)));
    }
    return fields;
  }

  private static Field parse(org.apache.arrow.flatbuf.Field field) {
    String cqlType = "";
    for (int i = 0; i < field.customMetadataLength(); i++) {
      if ("cql.type".equals(field.customMetadata(i).key())) {
        cqlType = field.customMetadata(i).value();
      }
    }
    Field[] children = new Field[field.childrenLength()];
    for (int i = 0; i < children.length; i++) {
      children[i] = parse(field.children(i));
    }
    return new Field(field.name(), cqlType, kind(field), size(field), children);
  }

  private static Kind kind(org.apache.arrow.flatbuf.Field field) {
    switch (field.dictionary() == null ? field.typeType() : Type.NONE) {
      case Type.Bool:
        return Kind.BOOLEAN;
      case Type.Int:
        return Kind.INTEGER;
      case Type.FloatingPoint:
        short precision = ((FloatingPoint) field.type(new FloatingPoint())).precision();
        return precision == Precision.SINGLE ? Kind.FLOAT : Kind.DOUBLE;
      case Type.Decimal:
        return Kind.DECIMAL;
      case Type.Utf8:
        return Kind.TEXT;
      case Type.Binary:
        return Kind.BINARY;
      case Type.FixedSizeBinary:
        return Kind.FIXED_BINARY;
      case Type.Date:
        return Kind.DATE;
      case Type.Time:
        return Kind.TIME;
      case Type.Timestamp:
        return Kind.TIMESTAMP;
      case Type.Interval:
        return Kind.DURATION;
      case Type.List:
        return Kind.LIST;
      case Type.FixedSizeList:
        return Kind.VECTOR;
      case Type.Map:
        return Kind.MAP;
      case Type.Struct_:
        return Kind.STRUCT;
      default:
        throw new UnsupportedOperationException(
            "This client does not know the Arrow type of " + field.name() + ": upgrade it");
    }
  }

  private static int size(org.apache.arrow.flatbuf.Field field) {
    switch (field.typeType()) {
      case Type.Int:
        return ((Int) field.type(new Int())).bitWidth() / Byte.SIZE;
      case Type.Decimal:
        return ((Decimal) field.type(new Decimal())).scale();
      case Type.FixedSizeBinary:
        return ((FixedSizeBinary) field.type(new FixedSizeBinary())).byteWidth();
      case Type.FixedSizeList:
        return ((FixedSizeList) field.type(new FixedSizeList())).listSize();
      default:
        return 0;
    }
  }
}
