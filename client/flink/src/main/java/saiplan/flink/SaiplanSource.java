package saiplan.flink;

import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.api.java.typeutils.ResultTypeQueryable;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.TaskManagerOptions;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.metrics.Counter;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import saiplan.client.Column;
import saiplan.client.Engine;
import saiplan.client.Filter;
import saiplan.client.Options;
import saiplan.client.Pin;
import saiplan.client.SaiplanClient;
import saiplan.client.Table;
import saiplan.v1.PlanRequest;

/** A bounded source of a table's rows. Restored from a checkpoint, it gives each exactly once. */
public final class SaiplanSource
    implements Source<RowData, SaiplanSplit, EnumeratorState>, ResultTypeQueryable<RowData> {
  private static final long serialVersionUID = 1;
  static final long NO_LIMIT = Long.MAX_VALUE;

  private final Options options;
  private final Table table;
  private final RowType rowType;
  private final Filter filter;
  private final long limit;

  /**
   * Reads these columns, or all if none is named, in their natural types. It looks them up now. The
   * option "where" filters.
   */
  public static SaiplanSource of(Map<String, String> options, String... columns) {
    Options parsed = new Options(options);
    Table table = describe(parsed);
    List<Column> chosen =
        columns.length == 0
            ? table.columns()
            : List.of(columns).stream().map(table::column).collect(Collectors.toList());
    return new SaiplanSource(parsed, table, Types.row(chosen), Filter.TRUE, NO_LIMIT);
  }

  SaiplanSource(Options options, Table table, RowType rowType, Filter filter, long limit) {
    this.options = options;
    this.table = table;
    this.rowType = rowType;
    this.filter = filter;
    this.limit = limit;
    converter(); // Refuses an unfit type before the job starts.
  }

  @Override
  public TypeInformation<RowData> getProducedType() {
    return InternalTypeInfo.of(rowType);
  }

  @Override
  public Boundedness getBoundedness() {
    return Boundedness.BOUNDED;
  }

  @Override
  public SourceReader<RowData, SaiplanSplit> createReader(SourceReaderContext context) {
    context
        .getUserCodeClassLoader()
        .registerReleaseHookIfAbsent("saiplan", SaiplanClient::closeIdleConnections);
    Configuration manager = context.getConfiguration();
    Engine.limitCores(
        manager
            .getOptional(TaskManagerOptions.CPU_CORES)
            .map(cores -> (int) Math.ceil(cores))
            .orElse(manager.get(TaskManagerOptions.NUM_TASK_SLOTS)));
    SaiplanClient client = new SaiplanClient(options.connection());
    Slices slices = new Slices(client, table.name(), context.metricGroup());
    Counter bytesRead = context.metricGroup().counter("dataBytesRead");
    AtomicLong wanted = new AtomicLong(limit);
    return new Reader(
        () -> new Fetcher(client, slices, wanted, bytesRead), slices, converter(), context);
  }

  @Override
  public SplitEnumerator<SaiplanSplit, EnumeratorState> createEnumerator(
      SplitEnumeratorContext<SaiplanSplit> context) {
    return new Enumerator(context, options, table, this::request, null);
  }

  @Override
  public SplitEnumerator<SaiplanSplit, EnumeratorState> restoreEnumerator(
      SplitEnumeratorContext<SaiplanSplit> context, EnumeratorState state) {
    return new Enumerator(context, options, table, this::request, state);
  }

  @Override
  public SimpleVersionedSerializer<SaiplanSplit> getSplitSerializer() {
    return new Serializer<>(SaiplanSplit::write, SaiplanSplit::read);
  }

  @Override
  public SimpleVersionedSerializer<EnumeratorState> getEnumeratorCheckpointSerializer() {
    return new Serializer<>(EnumeratorState::write, EnumeratorState::read);
  }

  /** On a pin of its own: a plan may be only explained, or run much later. */
  static Table describe(Options options) {
    try (Pin pin = options.pin()) {
      return Table.describe(
          new SaiplanClient(options.connection()), pin, allColumns(options, pin).build());
    }
  }

  private static PlanRequest.Builder allColumns(Options options, Pin pin) {
    PlanRequest.Builder request = options.request(pin);
    request.getReadBuilder().setPortableTypes(true);
    return request;
  }

  private PlanRequest request(Pin pin) {
    PlanRequest.Builder request = allColumns(options, pin);
    table.project(rowType.getFieldNames(), request.getReadBuilder());
    if (filter.narrows()) {
      request.setExpression(filter.expression());
    }
    if (limit != NO_LIMIT) {
      request.getReadBuilder().setLimit(limit);
    }
    return request.build();
  }

  private RowConverter converter() {
    return new RowConverter(table, rowType);
  }
}
