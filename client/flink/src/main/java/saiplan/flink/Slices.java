package saiplan.flink;

import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.flink.metrics.Counter;
import org.apache.flink.metrics.MetricGroup;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import saiplan.client.SaiplanClient;
import saiplan.client.Schedule;
import saiplan.v1.Sizes;

/**
 * Plans one reader's slices. A fetcher's thread plans, and the reader's own then swaps the slice
 * for its tasks, so that a checkpoint holds one or the other.
 */
final class Slices {
  private static final Logger LOG = LoggerFactory.getLogger(Slices.class);

  private final Map<String, Schedule> planned = new ConcurrentHashMap<>();
  private final Set<String> logged = ConcurrentHashMap.newKeySet();
  private final SaiplanClient client;
  private final String table;
  private final Counter partitions;

  Slices(SaiplanClient client, String table, MetricGroup metrics) {
    this.client = client;
    this.table = table;
    this.partitions = metrics.counter("candidatePartitions");
  }

  void plan(SaiplanSplit split) {
    Schedule schedule = client.scheduleSlice(split.slice, 1);
    schedule.warnings().stream().filter(logged::add).forEach(s -> LOG.warn("{}: {}", table, s));
    partitions.inc(schedule.total(Sizes::getPartitions));
    planned.put(split.splitId(), schedule);
  }

  /** None unless that finished split is a slice that was planned. */
  List<SaiplanSplit> takeTasks(String splitId) {
    Schedule schedule = planned.remove(splitId);
    return schedule == null ? List.of() : SaiplanSplit.of(schedule);
  }
}
