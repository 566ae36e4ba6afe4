package saiplan.spark;

import java.util.ArrayDeque;
import java.util.Collections;
import java.util.Iterator;
import java.util.Optional;
import java.util.Queue;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.connector.metric.CustomTaskMetric;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.apache.spark.util.TaskCompletionListener;
import saiplan.client.Batch;
import saiplan.client.Connection;
import saiplan.client.SaiplanClient;
import saiplan.client.Schedule;
import saiplan.client.SplitReader;
import saiplan.client.Task;
import saiplan.v1.Sizes;

/** Reads a partition's rows as columns, or their count as one row. */
final class ReaderFactory implements PartitionReaderFactory {
  private static final long serialVersionUID = 1;

  private final Connection connection;
  private final boolean counts;

  /** On the driver, the RDD refers to this factory, and so keeps the table's lease. */
  @SuppressWarnings("unused")
  private final transient SaiplanTable source;

  ReaderFactory(SaiplanTable source, boolean counts) {
    this.connection = source.options().connection();
    this.counts = counts;
    this.source = source;
  }

  @Override
  public boolean supportColumnarReads(InputPartition partition) {
    return !counts;
  }

  @Override
  public PartitionReader<InternalRow> createReader(InputPartition partition) {
    return new Reader<>(partition) {
      private boolean counted;

      @Override
      InternalRow read() {
        if (counted) {
          return null;
        }
        counted = true;
        long rows = 0;
        for (Batch batch; (batch = nextBatch()) != null; ) {
          rows += batch.rows();
        }
        return new GenericInternalRow(new Object[] {rows});
      }
    };
  }

  @Override
  public Reader<ColumnarBatch> createColumnarReader(InputPartition partition) {
    return new Reader<>(partition) {
      @Override
      ColumnarBatch read() {
        Batch batch = nextBatch();
        if (batch == null) {
          return null;
        }
        ColumnVector[] columns = new ColumnVector[batch.columnCount()];
        for (int i = 0; i < columns.length; i++) {
          columns[i] = new SparkVector(batch.column(i), batch.column(i).field().name());
        }
        return new ColumnarBatch(columns, batch.rows());
      }
    };
  }

  /** The partition's rows one at a time. Its reader is closed when the task ends. */
  Iterator<InternalRow> rows(InputPartition partition) {
    Reader<ColumnarBatch> reader = createColumnarReader(partition);
    TaskContext.get().addTaskCompletionListener((TaskCompletionListener) task -> reader.close());
    return new Iterator<>() {
      private Iterator<InternalRow> batch = Collections.emptyIterator();

      @Override
      public boolean hasNext() {
        if (!batch.hasNext() && reader.next()) {
          batch = reader.get().rowIterator();
        }
        return batch.hasNext();
      }

      @Override
      public InternalRow next() {
        hasNext();
        return batch.next();
      }
    };
  }

  abstract class Reader<T> implements PartitionReader<T> {
    private final SaiplanClient client = Workers.client(connection);
    private final Queue<Task> tasks = new ArrayDeque<>();
    private CustomTaskMetric[] planMetrics = {};
    private SplitReader split;
    private long earlierBytes;
    private T current;

    Reader(InputPartition partition) {
      if (partition instanceof SaiplanBatch.Planned) {
        Optional.ofNullable(((SaiplanBatch.Planned) partition).task).ifPresent(tasks::add);
        return;
      }
      SaiplanBatch.Slice slice = (SaiplanBatch.Slice) partition;
      Schedule schedule = client.scheduleSlice(slice.request, 1);
      Workers.log(schedule);
      tasks.addAll(schedule.tasks());
      long skipped = Math.max(0, slice.fileBytes - schedule.total(Sizes::getFileBytes));
      planMetrics = Metrics.ofPlan(schedule, skipped);
    }

    /** Null at the end. */
    abstract T read();

    Batch nextBatch() {
      Batch batch = split == null ? null : split.next();
      while (batch == null && !tasks.isEmpty()) {
        earlierBytes = bytesRead();
        split = client.read(tasks.remove());
        batch = split.next();
      }
      return batch;
    }

    @Override
    public boolean next() {
      current = read();
      return current != null;
    }

    @Override
    public T get() {
      return current;
    }

    @Override
    public CustomTaskMetric[] currentMetricsValues() {
      return Metrics.ofTask(bytesRead(), planMetrics);
    }

    @Override
    public void close() {
      if (split != null) {
        split.close();
      }
    }

    private long bytesRead() {
      return earlierBytes + (split == null ? 0 : split.bytesRead());
    }
  }
}
