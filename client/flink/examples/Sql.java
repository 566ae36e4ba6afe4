import java.nio.charset.StandardCharsets;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.ResultKind;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * Runs the statements on its standard input in a cluster of its own. Each ends with a semicolon at
 * the end of a line.
 *
 * <pre>
 * java -cp "build/dist/saiplan-flink-2-0.1.0.jar:$FLINK_HOME/lib/*" \
 *     client/flink/examples/Sql.java &lt; statements.sql
 * </pre>
 */
public final class Sql {
  public static void main(String[] arguments) throws Exception {
    Configuration settings = new Configuration();
    settings.setString("execution.runtime-mode", "batch");
    for (String key :
        new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
      settings.setString(key, "127.0.0.1");
    }
    TableEnvironment tables = TableEnvironment.create(settings);
    String script = new String(System.in.readAllBytes(), StandardCharsets.UTF_8);
    for (String statement : script.strip().split(";\\s*(\n|$)")) {
      TableResult result = tables.executeSql(statement);
      if (result.getResultKind() == ResultKind.SUCCESS_WITH_CONTENT) {
        result.print();
      }
    }
  }
}
