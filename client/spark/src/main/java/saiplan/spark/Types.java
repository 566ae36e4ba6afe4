package saiplan.spark;

import java.util.List;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.MetadataBuilder;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import saiplan.client.Column;
import saiplan.client.Field;

/** Spark's types and column metadata, as Cassandra Analytics has them, but for inet. */
final class Types {
  private Types() {}

  static StructType schema(List<Column> columns) {
    StructField[] fields = new StructField[columns.size()];
    for (int i = 0; i < fields.length; i++) {
      Column column = columns.get(i);
      fields[i] =
          DataTypes.createStructField(column.name(), of(column.field()), true, metadata(column, i));
    }
    return DataTypes.createStructType(fields);
  }

  static DataType of(Field field) {
    switch (field.kind()) {
      case BOOLEAN:
        return DataTypes.BooleanType;
      case INTEGER:
        return field.size() == Byte.BYTES
            ? DataTypes.ByteType
            : field.size() == Short.BYTES
                ? DataTypes.ShortType
                : field.size() == Integer.BYTES ? DataTypes.IntegerType : DataTypes.LongType;
      case FLOAT:
        return DataTypes.FloatType;
      case DOUBLE:
        return DataTypes.DoubleType;
      case DECIMAL:
        return DataTypes.createDecimalType(38, field.size());
      case TEXT:
        return DataTypes.StringType;
      case BINARY:
      case FIXED_BINARY:
        return DataTypes.BinaryType;
      case DATE:
        return DataTypes.DateType;
      case TIME:
        return DataTypes.LongType;
      case TIMESTAMP:
        return DataTypes.TimestampType;
      case DURATION:
        return DataTypes.CalendarIntervalType;
      case LIST:
      case VECTOR:
        return DataTypes.createArrayType(of(field.children().get(0)));
      case MAP:
        List<Field> entry = field.children().get(0).children();
        return DataTypes.createMapType(of(entry.get(0)), of(entry.get(1)));
      case STRUCT:
        return DataTypes.createStructType(
            field.children().stream()
                .map(child -> DataTypes.createStructField(child.name(), of(child), true))
                .toArray(StructField[]::new));
    }
    throw new AssertionError(field.kind());
  }

  private static Metadata metadata(Column column, int position) {
    boolean partitionKey = column.role().equals("partition_key");
    boolean clustering = column.role().equals("clustering");
    return new MetadataBuilder()
        .putLong("position", position)
        .putString("cqlType", column.field().cqlType())
        .putBoolean("isPartitionKey", partitionKey)
        .putBoolean("isPrimaryKey", partitionKey || clustering)
        .putBoolean("isClusteringKey", clustering)
        .putBoolean("isStaticColumn", column.role().equals("static"))
        .putBoolean("isValueColumn", column.role().equals("regular"))
        .build();
  }
}
