package saiplan.flink;

import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.connector.base.source.reader.SingleThreadMultiplexSourceReaderBase;
import org.apache.flink.connector.base.source.reader.splitreader.SplitReader;
import org.apache.flink.table.data.RowData;
import saiplan.v1.PrimaryKey;

/** Emits rows one at a time, and keeps each split's position for checkpoints. */
@SuppressWarnings("try") // About the close() that it inherits.
final class Reader
    extends SingleThreadMultiplexSourceReaderBase<
        Fetcher.Rows, RowData, SaiplanSplit, Reader.Position> {

  private final Slices slices;

  static final class Position {
    final SaiplanSplit split;
    PrimaryKey after;
    long emitted;

    Position(SaiplanSplit split) {
      this.split = split;
      this.after = split.after;
      this.emitted = split.emitted;
    }
  }

  Reader(
      Supplier<SplitReader<Fetcher.Rows, SaiplanSplit>> fetchers,
      Slices slices,
      RowConverter converter,
      SourceReaderContext context) {
    super(
        fetchers,
        (rows, output, position) -> {
          output.collect(converter.convert(rows.batch, rows.row));
          position.after = rows.after;
          position.emitted = rows.row + 1;
        },
        context.getConfiguration(),
        context);
    this.slices = slices;
  }

  @Override
  public void start() {
    askIfIdle();
  }

  @Override
  protected void onSplitFinished(Map<String, Position> finished) {
    for (String id : finished.keySet()) {
      List<SaiplanSplit> tasks = slices.takeTasks(id);
      if (!tasks.isEmpty()) {
        addSplits(tasks);
      }
    }
    askIfIdle();
  }

  @Override
  protected Position initializedState(SaiplanSplit split) {
    return new Position(split);
  }

  @Override
  protected SaiplanSplit toSplitType(String id, Position position) {
    return position.split.slice != null
        ? position.split
        : new SaiplanSplit(position.split.task, position.after, position.emitted);
  }

  /** The enumerator takes a request to mean that this reader holds nothing. */
  private void askIfIdle() {
    if (getNumberOfCurrentlyAssignedSplits() == 0) {
      context.sendSplitRequest();
    }
  }
}
