package saiplan.oracle;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import org.apache.cassandra.service.EmbeddedCassandraService;

/**
 * Runs a node and answers one JSON command a line, until standard input ends. It is compiled
 * against Cassandra 5.0. The classes that jvm.py lists as portable also run on Java 8 and on every
 * other release; the rest are loaded only by {@link NewCommands}.
 */
public final class Driver {
  public static void main(String[] arguments) {
    PrintStream replies = System.out;
    System.setOut(System.err);
    try {
      new EmbeddedCassandraService().start();
      serve(replies);
    } catch (Throwable failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
    Runtime.getRuntime().halt(0);
  }

  private static void serve(PrintStream replies) throws Exception {
    ObjectMapper json = new ObjectMapper();
    BufferedReader commands =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = commands.readLine()) != null; ) {
      Object reply;
      try {
        reply = Collections.singletonMap("result", run(json.readTree(line)));
      } catch (Exception | AssertionError | LinkageError | java.io.IOError failure) {
        failure.printStackTrace();
        reply = Collections.singletonMap("error", failure.toString());
      }
      replies.write(json.writeValueAsBytes(reply));
      replies.println();
      replies.flush();
    }
  }

  private static Object run(JsonNode command) throws Exception {
    switch (command.get("command").asText()) {
      case "clock":
        return TestTime.advance(command.get("seconds").asLong());
      case "cql":
        return Node.cql(command);
      case "columns":
        return Node.columns(command);
      case "flush":
        return Node.flush(command);
      case "compact":
        return Node.compact(command);
      case "snapshot":
        return Node.snapshot(command);
      case "rebuild":
        return Node.rebuild(command);
      case "await_indexes":
        return Node.awaitIndexes(command);
      case "locale":
        return Node.setLocale(command.get("language").asText());
      case "counter_id":
        return Node.setCounterId(command.get("number").asInt());
      case "train":
        return Node.trainDictionary(command);
      case "drain":
        return Node.drain();
      case "live_keys":
        return LiveSSTables.keys(command);
      case "bench_fill":
        return Fill.rows(command);
      case "bench_scan":
        return LiveSSTables.scan(command);
      default:
        return NewCommands.run(command);
    }
  }
}
