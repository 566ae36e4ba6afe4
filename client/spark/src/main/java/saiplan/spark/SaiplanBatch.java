package saiplan.spark;

import java.util.List;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.connector.metric.CustomTaskMetric;
import org.apache.spark.sql.connector.read.Batch;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import saiplan.client.Connection;
import saiplan.client.Schedule;
import saiplan.client.Task;
import saiplan.v1.PlanRequest;

/** One request, planned at most once. Equal ones let Spark reuse an exchange. */
final class SaiplanBatch implements Batch {
  private final SaiplanTable source;
  private final PlanRequest request;
  private final boolean counts;
  private Schedule schedule;
  private boolean plannedByTasks;

  SaiplanBatch(SaiplanTable source, PlanRequest request, boolean counts) {
    this.source = source;
    this.request = request;
    this.counts = counts;
  }

  synchronized Schedule schedule() {
    if (schedule == null) {
      schedule =
          source.options().plansOnWorkers(source.table())
              ? Workers.schedule(source, request, slots())
              : source.client().schedule(request, slots());
      source.log(schedule.warnings());
    }
    return schedule;
  }

  synchronized CustomTaskMetric[] driverMetrics() {
    return plannedByTasks
        ? new CustomTaskMetric[0]
        : Metrics.ofPlan(schedule(), schedule().skippedBytes());
  }

  @Override
  public synchronized InputPartition[] planInputPartitions() {
    // There is a plan already if Spark has asked for the size of the result.
    List<PlanRequest> slices =
        schedule == null ? Workers.slicesToRead(source, request, slots()) : List.of();
    plannedByTasks = !slices.isEmpty();
    if (plannedByTasks) {
      source.log(source.table().warnings());
      long bytes = source.table().fileBytes() / slices.size();
      return slices.stream().map(slice -> new Slice(slice, bytes)).toArray(InputPartition[]::new);
    }
    if (counts && schedule().tasks().isEmpty()) { // Spark's sum of no counts would be null.
      return new InputPartition[] {new Planned(null, new String[0])};
    }
    Connection connection = source.options().connection();
    return schedule().tasks().stream()
        .map(task -> new Planned(task, task.hosts(connection).toArray(new String[0])))
        .toArray(InputPartition[]::new);
  }

  @Override
  public PartitionReaderFactory createReaderFactory() {
    return new ReaderFactory(source, counts);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof SaiplanBatch
        && source == ((SaiplanBatch) other).source
        && counts == ((SaiplanBatch) other).counts
        && request.equals(((SaiplanBatch) other).request);
  }

  @Override
  public int hashCode() {
    return request.hashCode();
  }

  private static int slots() {
    return SparkContext.getOrCreate().defaultParallelism();
  }

  static final class Planned implements InputPartition {
    private static final long serialVersionUID = 1;

    /** Null if there is nothing to read. */
    final Task task;

    private final String[] hosts;

    Planned(Task task, String[] hosts) {
      this.task = task;
      this.hosts = hosts;
    }

    @Override
    public String[] preferredLocations() {
      return hosts.clone();
    }
  }

  /** A slice of the ring, which its task plans and then reads. */
  static final class Slice implements InputPartition {
    private static final long serialVersionUID = 1;

    final PlanRequest request;

    /** Its share of the table's Data.db files. */
    final long fileBytes;

    Slice(PlanRequest request, long fileBytes) {
      this.request = request;
      this.fileBytes = fileBytes;
    }
  }
}
