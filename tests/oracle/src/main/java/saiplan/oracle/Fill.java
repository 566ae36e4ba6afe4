package saiplan.oracle;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Random;
import org.apache.cassandra.cql3.QueryProcessor;

/** Writes many rows through one prepared statement, on any release. */
final class Fill {
  private static final String[] WORDS = {"paid", "packed", "shipped", "held", "returned", "lost"};

  /** Runs `statement` for the rows from `first` to `end` by `step`, binding the named `values`. */
  static Object rows(JsonNode command) {
    String statement = command.get("statement").asText();
    JsonNode names = command.get("values");
    int width = command.get("rows_per_partition").asInt();
    int first = command.get("first").asInt();
    int end = command.get("end").asInt();
    int step = command.get("step").asInt();
    Random random = new Random(31L * first + step);
    for (int row = first; row < end; row += step) {
      Object[] values = new Object[names.size()];
      for (int i = 0; i < values.length; i++) {
        values[i] = value(names.get(i).asText(), row, width, random);
      }
      QueryProcessor.executeInternal(statement, values);
    }
    return null;
  }

  private static Object value(String name, int row, int width, Random random) {
    switch (name) {
      case "partition":
        return row / width;
      case "row":
        return row % width;
      case "int":
        return random.nextInt(100_000);
      case "bigint":
        return (long) random.nextInt(1000);
      case "double":
        return random.nextDouble();
      case "word":
        return WORDS[random.nextInt(WORDS.length)];
      case "text":
        return "order " + random.nextInt() + " was " + value("word", row, width, random);
      default:
        throw new IllegalArgumentException("unknown value " + name);
    }
  }
}
