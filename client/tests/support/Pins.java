import java.io.IOException;
import java.util.Map;
import saiplan.client.Options;
import saiplan.client.Pin;
import saiplan.client.SaiplanClient;

/** Prints the name of a source's table with no server, and waits for its standard input to end. */
public final class Pins {
  public static void main(String[] arguments) throws IOException {
    Options options = new Options(Map.of("source", arguments[0]));
    try (Pin pin = options.pin()) {
      System.out.println(new SaiplanClient(options.connection()).describe(pin).getTable());
      System.in.read();
    }
  }
}
