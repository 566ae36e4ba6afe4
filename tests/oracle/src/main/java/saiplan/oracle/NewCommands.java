package saiplan.oracle;

import com.fasterxml.jackson.databind.JsonNode;

/** The commands that need Cassandra 5.0 or later. */
final class NewCommands {
  static Object run(JsonNode command) throws Exception {
    return switch (command.get("command").asText()) {
      case "select_format" -> SaiSettings.selectFormat(command.get("format").asText());
      case "segment_rows" -> SaiSettings.limitSegments(command.get("rows").asLong());
      case "json" -> Json.print(command);
      case "initialize_cms" -> Node.initializeCms();
      case "keys" -> SSTableFiles.keys(command);
      case "scan" -> SSTableFiles.scan(command);
      case "bench_write" -> BenchTable.write(command);
      case "bench_adopt" -> Baseline.adopt(command);
      case "bench_plan" -> Baseline.plan(command);
      case "placement" -> Placement.replicas(command);
      default -> throw new IllegalArgumentException("unknown command " + command.get("command"));
    };
  }
}
