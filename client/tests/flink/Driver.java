import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.LocalDate;
import java.time.temporal.Temporal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.types.Row;
import org.apache.flink.util.ExceptionUtils;

/** Runs a mini-cluster, and answers one JSON command a line until standard input ends. */
public final class Driver {
  private static final String LOOPBACK = "127.0.0.1";
  private static final int TASK_MANAGERS = 2;

  private final MiniCluster cluster;
  private TableEnvironment tables;

  private Driver() throws Exception {
    Configuration settings = new Configuration();
    for (String key :
        List.of(
            "rest.address",
            "rest.bind-address",
            "jobmanager.rpc.address",
            "jobmanager.bind-host",
            "taskmanager.host",
            "taskmanager.bind-host")) {
      settings.setString(key, LOOPBACK);
    }
    settings.setString("rest.bind-port", "0");
    cluster =
        new MiniCluster(
            new MiniClusterConfiguration.Builder()
                .setConfiguration(settings)
                .setCommonBindAddress(LOOPBACK)
                .setNumTaskManagers(TASK_MANAGERS)
                .setNumSlotsPerTaskManager(1)
                .build());
    cluster.start();
  }

  public static void main(String[] arguments) throws Exception {
    PrintStream replies = System.out;
    System.setOut(System.err);
    Driver driver = new Driver();
    ObjectMapper json = new ObjectMapper();
    var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = commands.readLine()) != null; ) {
      Object reply;
      try {
        reply = Collections.singletonMap("result", driver.run(json.readTree(line)));
      } catch (Exception | AssertionError | LinkageError failure) {
        reply = Map.of("error", ExceptionUtils.stringifyException(failure));
      }
      replies.write(json.writeValueAsBytes(reply));
      replies.println();
      replies.flush();
    }
    Runtime.getRuntime().halt(0);
  }

  private Object run(JsonNode command) throws Exception {
    Map<String, String> options = strings(command.path("options"));
    return switch (command.get("command").asText()) {
      case "address" -> cluster.getRestAddress().get().toString();
      case "sql" -> sql(command);
      case "fail_over" -> Restores.failOver(session(command), options);
      case "rescale" -> Restores.rescale(session(command), options);
      case "resume" -> StoredState.resume(session(command), options, strings(command.get("state")));
      case "plan" -> ClientCalls.plan(options);
      case "ranges" -> ClientCalls.ranges(options);
      case "keys" -> ClientCalls.keys(options);
      case "texts" -> ClientCalls.texts(options);
      case "list" -> ClientCalls.list(options);
      case "pin_all" -> ClientCalls.pinAll(options);
      case "interrupt" -> ClientCalls.interrupt(options);
      default -> throw new IllegalArgumentException("unknown command " + command.get("command"));
    };
  }

  private Configuration session(JsonNode command) throws Exception {
    Configuration settings = new Configuration();
    settings.setString("execution.target", "remote");
    settings.setString("rest.address", LOOPBACK);
    settings.setString("rest.port", String.valueOf(cluster.getRestAddress().get().getPort()));
    settings.setString("parallelism.default", String.valueOf(TASK_MANAGERS));
    settings.setString("execution.runtime-mode", "batch");
    settings.setString("table.local-time-zone", "UTC");
    strings(command.path("settings")).forEach(settings::setString);
    return settings;
  }

  private List<Object> sql(JsonNode command) throws Exception {
    if (!command.path("same_session").asBoolean()) {
      tables = TableEnvironment.create(session(command));
    }
    TableResult result = null;
    for (JsonNode statement : command.get("statements")) {
      result = tables.executeSql(statement.asText());
    }
    List<Object> rows = new ArrayList<>();
    result.collect().forEachRemaining(row -> rows.add(plain(row)));
    return rows;
  }

  private static Map<String, String> strings(JsonNode object) {
    Map<String, String> map = new HashMap<>();
    object.fieldNames().forEachRemaining(name -> map.put(name, object.get(name).asText()));
    return map;
  }

  /** A form that JSON carries without loss. */
  private static Object plain(Object value) {
    if (value instanceof Row row) {
      return plain(IntStream.range(0, row.getArity()).mapToObj(row::getField).toArray());
    } else if (value instanceof Object[] elements) {
      return Arrays.stream(elements).map(Driver::plain).toList();
    } else if (value instanceof Map<?, ?> map) {
      return plain(map.entrySet().stream().map(e -> Row.of(e.getKey(), e.getValue())).toArray());
    } else if (value instanceof byte[] bytes) {
      return HexFormat.of().formatHex(bytes);
    } else if (value instanceof Float || value instanceof Double) {
      return Double.toString(((Number) value).doubleValue());
    } else if (value instanceof LocalDate date) {
      return date.toEpochDay();
    } else if (value instanceof Instant time) {
      return time.toEpochMilli();
    }
    return value instanceof BigDecimal || value instanceof Temporal ? value.toString() : value;
  }
}
