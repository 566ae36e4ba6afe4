import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.io.SimpleVersionedSerialization;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import saiplan.flink.EnumeratorState;
import saiplan.flink.SaiplanSource;
import saiplan.flink.SaiplanSplit;

/**
 * A source that starts from serialized state, by the calls that Flink makes on a restore. A whole
 * savepoint would tie the test to the release of Flink that wrote it.
 */
record StoredState(SaiplanSource source, byte[] enumerator, byte[] split)
    implements Source<RowData, SaiplanSplit, EnumeratorState> {
  private static final int MAX_ROWS = 100_000;

  /** The rows of one reader, in order. `state` names the two files, and the columns. */
  static Object resume(
      Configuration settings, Map<String, String> options, Map<String, String> state)
      throws Exception {
    SaiplanSource source = SaiplanSource.of(options, state.get("columns").split(","));
    var stored =
        new StoredState(
            source,
            Files.readAllBytes(Path.of(state.get("enumerator"))),
            Files.readAllBytes(Path.of(state.get("split"))));
    settings.setString("execution.runtime-mode", "streaming");
    var job = new StreamExecutionEnvironment(settings);
    job.setParallelism(1);
    var type = (InternalTypeInfo<RowData>) source.getProducedType();
    var columns = type.toRowType().getChildren();
    List<List<Object>> rows = new ArrayList<>();
    for (RowData row :
        job.fromSource(stored, WatermarkStrategy.noWatermarks(), "stored", type)
            .executeAndCollect(MAX_ROWS)) {
      List<Object> values = new ArrayList<>();
      for (int i = 0; i < columns.size(); i++) {
        Object value = RowData.createFieldGetter(columns.get(i), i).getFieldOrNull(row);
        values.add(value instanceof StringData ? value.toString() : value);
      }
      rows.add(values);
    }
    return rows;
  }

  @Override
  public SplitEnumerator<SaiplanSplit, EnumeratorState> createEnumerator(
      SplitEnumeratorContext<SaiplanSplit> context) throws Exception {
    return restoreEnumerator(
        context,
        SimpleVersionedSerialization.readVersionAndDeSerialize(
            getEnumeratorCheckpointSerializer(), enumerator));
  }

  @Override
  public SourceReader<RowData, SaiplanSplit> createReader(SourceReaderContext context)
      throws Exception {
    var reader = source.createReader(context);
    reader.addSplits(
        List.of(
            SimpleVersionedSerialization.readVersionAndDeSerialize(getSplitSerializer(), split)));
    return reader;
  }

  @Override
  public SplitEnumerator<SaiplanSplit, EnumeratorState> restoreEnumerator(
      SplitEnumeratorContext<SaiplanSplit> context, EnumeratorState state) {
    return source.restoreEnumerator(context, state);
  }

  @Override
  public Boundedness getBoundedness() {
    return source.getBoundedness();
  }

  @Override
  public SimpleVersionedSerializer<SaiplanSplit> getSplitSerializer() {
    return source.getSplitSerializer();
  }

  @Override
  public SimpleVersionedSerializer<EnumeratorState> getEnumeratorCheckpointSerializer() {
    return source.getEnumeratorCheckpointSerializer();
  }
}
