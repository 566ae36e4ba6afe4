package saiplan.spark;

import org.apache.spark.SparkContext;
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

  SaiplanBatch(SaiplanTable source, PlanRequest request, boolean counts) {
    this.counts = counts;
    this.source = source;
    this.request = request;
  }

  synchronized Schedule schedule() {
    if (schedule == null) {
      int slots = SparkContext.getOrCreate().defaultParallelism();
      schedule =
          source.options().plansOnWorkers(source.table())
              ? Workers.schedule(source, request, slots)
              : source.client().schedule(request, slots);
      source.log(schedule.warnings());
    }
    return schedule;
  }

  @Override
  public InputPartition[] planInputPartitions() {
    if (counts && schedule().tasks().isEmpty()) { // Spark's sum of no counts would be null.
      return new InputPartition[] {new Partition(null, new String[0])};
    }
    Connection connection = source.options().connection();
    return schedule().tasks().stream()
        .map(task -> new Partition(task, task.hosts(connection).toArray(new String[0])))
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

  static final class Partition implements InputPartition {
    private static final long serialVersionUID = 1;

    final Task task;
    private final String[] hosts;

    Partition(Task task, String[] hosts) {
      this.task = task;
      this.hosts = hosts;
    }

    @Override
    public String[] preferredLocations() {
      return hosts.clone();
    }
  }
}
