package saiplan.flink;

import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.util.List;
import java.util.stream.Collectors;
import org.apache.flink.api.connector.source.SourceSplit;
import saiplan.client.Schedule;
import saiplan.client.Task;
import saiplan.v1.PlanRequest;
import saiplan.v1.PrimaryKey;
import saiplan.v1.Split;

/**
 * A task and a position in it. Only a batch's last row comes with its key, so the position is such
 * a key and the number of rows emitted since. A split's rows always come in the same order.
 *
 * <p>Or else a slice of the ring that is still to be planned. It has no rows. The reader that gets
 * it plans it, and takes the plan's tasks in its place.
 */
public final class SaiplanSplit implements SourceSplit {
  /** Stands where a task has the size of its first field. */
  private static final int SLICE_MARK = -1;

  /** Null for a task. */
  final PlanRequest slice;

  /** Null for a slice. */
  final Task task;

  /** Null at the start. */
  final PrimaryKey after;

  final long emitted;

  SaiplanSplit(Task task, PrimaryKey after, long emitted) {
    this.slice = null;
    this.task = task;
    this.after = after;
    this.emitted = emitted;
  }

  SaiplanSplit(PlanRequest slice) {
    this.slice = slice;
    this.task = null;
    this.after = null;
    this.emitted = 0;
  }

  static List<SaiplanSplit> of(Schedule schedule) {
    return schedule.tasks().stream()
        .map(task -> new SaiplanSplit(task, null, 0))
        .collect(Collectors.toList());
  }

  /** No two tasks end at the same token, whoever planned them. */
  @Override
  public String splitId() {
    return slice != null
        ? "slice to " + slice.getSlice().getEnd()
        : "split to " + task.split().getSlice().getEnd();
  }

  @Override
  public String toString() {
    return splitId();
  }

  void write(DataOutput out) throws IOException {
    if (slice != null) {
      out.writeInt(SLICE_MARK);
      Serializer.writeBytes(slice.toByteArray(), out);
      return;
    }
    Serializer.writeBytes(task.split().toByteArray(), out);
    out.writeInt(task.server());
    out.writeBoolean(after != null);
    if (after != null) {
      Serializer.writeBytes(after.toByteArray(), out);
    }
    out.writeLong(emitted);
  }

  static SaiplanSplit read(DataInput in) throws IOException {
    int size = in.readInt();
    if (size == SLICE_MARK) {
      return new SaiplanSplit(PlanRequest.parseFrom(Serializer.readBytes(in)));
    }
    Task task = new Task(Split.parseFrom(Serializer.readBytes(size, in)), in.readInt());
    PrimaryKey after = in.readBoolean() ? PrimaryKey.parseFrom(Serializer.readBytes(in)) : null;
    return new SaiplanSplit(task, after, in.readLong());
  }
}
