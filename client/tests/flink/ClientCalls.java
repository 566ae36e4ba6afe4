import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import saiplan.client.Batch;
import saiplan.client.Options;
import saiplan.client.Pin;
import saiplan.client.SaiplanClient;
import saiplan.client.SaiplanException;
import saiplan.client.SplitReader;
import saiplan.client.Task;
import saiplan.client.Vector;
import saiplan.v1.ListTablesRequest;
import saiplan.v1.PinRequest;
import saiplan.v1.PlanKeysRequest;
import saiplan.v1.PlanRequest;
import saiplan.v1.Split;

/** The plain Java client's calls. They share the cluster's JVM to spare another. */
final class ClientCalls {
  static Object plan(Map<String, String> options) {
    List<Object> splits = new ArrayList<>();
    call(
        options,
        (client, request) -> client.plan(request, (header, split) -> splits.add(plain(split))));
    return splits;
  }

  /** The same by way of handles, as an engine's driver and tasks would get it. */
  static Object ranges(Map<String, String> options) {
    List<Object> splits = new ArrayList<>();
    call(
        options,
        (client, request) -> {
          for (Task task : client.schedule(request).tasks()) {
            splits.add(plain(client.ranges(task)));
          }
        });
    return splits;
  }

  static Object keys(Map<String, String> options) {
    List<String> keys = new ArrayList<>();
    call(
        options,
        (client, request) ->
            client.planKeys(
                PlanKeysRequest.newBuilder().setPlan(request).setBatchSize(50).build(),
                batch ->
                    batch
                        .getKeysList()
                        .forEach(key -> keys.add(HexFormat.of().formatHex(key.toByteArray())))));
    return keys;
  }

  /** Reads the column "city", by way of a pin that has travelled as text. */
  static Object texts(Map<String, String> given) {
    List<String> texts = new ArrayList<>();
    try (Pin pin = new Options(given).pin()) {
      call(
          Map.of("server", given.get("server"), "pin", pin.toBase64()),
          (client, request) -> {
            PlanRequest.Builder cities = request.toBuilder();
            cities.getReadBuilder().addColumns("city");
            for (Task task : client.schedule(cities.build()).tasks()) {
              try (SplitReader reader = client.read(task)) {
                for (Batch batch; (batch = reader.next()) != null; ) {
                  Vector column = batch.column(0);
                  for (int row = 0; row < batch.rows(); row++) {
                    texts.add(column.isNull(row) ? null : column.getString(row));
                  }
                }
              }
            }
          });
    }
    return texts;
  }

  /** Each table's name, with the names of its snapshots. */
  static Object list(Map<String, String> given) {
    Options options = new Options(given);
    var request = ListTablesRequest.newBuilder().addAllSources(options.sources()).build();
    Map<String, Object> tables = new HashMap<>();
    for (var table : new SaiplanClient(options.connection()).listTables(request).getTablesList()) {
      tables.put(
          table.getKeyspace() + "." + table.getTable(),
          table.getSnapshotsList().stream().map(snapshot -> snapshot.getName()).toList());
    }
    return tables;
  }

  /** One pin of all tables, and how many SSTables it holds of each. */
  static Object pinAll(Map<String, String> given) {
    Options options = new Options(given);
    SaiplanClient client = new SaiplanClient(options.connection());
    Pin pin =
        client.pin(PinRequest.newBuilder().addAllSources(options.sources()).addTables("*").build());
    Map<String, Integer> sstables = new HashMap<>();
    for (var table : pin.tables()) {
      sstables.put(
          table.getTable(), client.describe(pin.table(table.getTable())).getSstablesCount());
    }
    return Map.of("pin", pin.toBase64(), "sstables", sstables);
  }

  /** The code with which an interrupted thread stops planning, and whether it stays interrupted. */
  static Object interrupt(Map<String, String> options) {
    String code = "OK";
    try {
      call(
          options,
          (client, request) -> {
            Thread.currentThread().interrupt();
            client.schedule(request);
          });
    } catch (SaiplanException e) {
      code = e.code();
    }
    return List.of(code, Thread.interrupted());
  }

  private static void call(Map<String, String> given, BiConsumer<SaiplanClient, PlanRequest> call) {
    Options options = new Options(given);
    try (Pin pin = options.pin()) {
      call.accept(new SaiplanClient(options.connection()), options.request(pin).build());
    }
  }

  private static Object plain(Split split) {
    return Map.of(
        "index", split.getIndex(),
        "token_ranges", split.getTokenRangesList(),
        "sstables",
            split.getSstablesList().stream()
                .map(file -> List.of(file.getDataFile(), file.getByteRangesList()))
                .toList());
  }
}
