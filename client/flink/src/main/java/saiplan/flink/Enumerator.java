package saiplan.flink;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.util.FlinkRuntimeException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import saiplan.client.Options;
import saiplan.client.Pin;
import saiplan.client.SaiplanClient;
import saiplan.client.Schedule;
import saiplan.client.Table;
import saiplan.v1.PlanRequest;
import saiplan.v1.Sizes;

/**
 * Pins, plans, and gives a split to each reader that has none. With no server, it leaves the
 * planning of a large table to the readers, and gives them slices of the ring.
 *
 * <p>Flink closes an enumerator when the job ends, but also before it restarts the job. So closing
 * releases the pin only if the checkpoint that a restart would use has nothing left to read.
 */
final class Enumerator implements SplitEnumerator<SaiplanSplit, EnumeratorState> {
  private static final Logger LOG = LoggerFactory.getLogger(Enumerator.class);

  /** A reader keeps all the tasks of a slice, so a few rounds of them even out the work. */
  private static final int MOST_SLICE_ROUNDS = 8;

  private final SplitEnumeratorContext<SaiplanSplit> context;
  private final Options options;
  private final Table table;
  private final Function<Pin, PlanRequest> request;
  private final LinkedList<SaiplanSplit> waiting = new LinkedList<>();

  /** The readers that asked before there was a plan, and their hosts. */
  private final Map<Integer, String> asking = new LinkedHashMap<>();

  private final Set<Integer> doneReaders = new HashSet<>();
  private boolean planning;
  private boolean planned;

  /** The last checkpoint taken with rows unread; 0 if it is the one restored; -1 if none. */
  private long lastUnfinished = -1;

  private long lastCompleted = -1;

  // The planning thread shares these two.
  private Pin pin;
  private boolean closed;

  /** `restored` is null in a new job. */
  Enumerator(
      SplitEnumeratorContext<SaiplanSplit> context,
      Options options,
      Table table,
      Function<Pin, PlanRequest> request,
      EnumeratorState restored) {
    this.context = context;
    this.options = options;
    this.table = table;
    this.request = request;
    if (restored != null && restored.pin.length > 0) {
      pin = Pin.restore(options.connection(), restored.pin, restored.ownsPin);
      waiting.addAll(restored.waiting);
      planned = true;
      lastUnfinished = 0;
    }
  }

  /**
   * Planning waits for a reader: Flink starts an enumerator also for a source that has finished.
   */
  @Override
  public void start() {}

  @Override
  public void addReader(int subtask) {
    doneReaders.remove(subtask);
  }

  @Override
  public void handleSplitRequest(int subtask, String host) {
    if (!planned) {
      asking.put(subtask, host);
      if (!planning) {
        planning = true;
        int readers = context.currentParallelism();
        context.callAsync(() -> plan(readers), this::takePlan);
      }
    } else if (!context.registeredReaders().containsKey(subtask)) {
      return; // It failed after asking, and will ask again.
    } else if (waiting.isEmpty()) {
      doneReaders.add(subtask);
      context.signalNoMoreSplits(subtask);
    } else {
      context.assignSplit(takeNear(host), subtask);
    }
  }

  @Override
  public void addSplitsBack(List<SaiplanSplit> splits, int subtask) {
    asking.remove(subtask);
    doneReaders.remove(subtask);
    waiting.addAll(0, splits);
  }

  @Override
  public synchronized EnumeratorState snapshotState(long checkpoint) {
    if (!planned) {
      return new EnumeratorState(new byte[0], false, List.of());
    }
    if (doneReaders.size() < context.currentParallelism()) {
      lastUnfinished = checkpoint;
    }
    return new EnumeratorState(pin.toBytes(), pin.owned(), new ArrayList<>(waiting));
  }

  @Override
  public void notifyCheckpointComplete(long checkpoint) {
    lastCompleted = Math.max(lastCompleted, checkpoint);
  }

  @Override
  public synchronized void close() {
    closed = true;
    if (pin != null && (lastUnfinished < 0 || lastCompleted > lastUnfinished)) {
      pin.close();
    }
  }

  /** Null if the enumerator was closed. */
  private List<SaiplanSplit> plan(int readers) {
    Pin made = options.pin();
    synchronized (this) {
      if (closed) {
        made.close();
        return null;
      }
      pin = made;
    }
    PlanRequest whole = request.apply(made);
    if (options.plansOnWorkers(table)) {
      log(table.warnings());
      return Schedule.slices(whole, Schedule.sliceCount(table, readers, MOST_SLICE_ROUNDS)).stream()
          .map(SaiplanSplit::new)
          .collect(Collectors.toList());
    }
    Schedule schedule = new SaiplanClient(options.connection()).schedule(whole, readers);
    log(schedule.warnings());
    long skipped = schedule.skippedBytes();
    long partitions = schedule.total(Sizes::getPartitions);
    context.metricGroup().gauge("dataBytesSkipped", () -> skipped);
    context.metricGroup().gauge("candidatePartitions", () -> partitions);
    return SaiplanSplit.of(schedule);
  }

  private void log(List<String> warnings) {
    warnings.forEach(line -> LOG.warn("{}: {}", table.name(), line));
  }

  private void takePlan(List<SaiplanSplit> splits, Throwable failure) {
    if (failure != null) {
      throw new FlinkRuntimeException(failure.getMessage(), failure);
    }
    if (splits == null) {
      return;
    }
    waiting.addAll(splits);
    planned = true;
    asking.forEach(this::handleSplitRequest);
    asking.clear();
  }

  /** Looks only so far for a local split, so that assigning them all takes linear time. */
  private SaiplanSplit takeNear(String host) {
    var splits = waiting.iterator();
    for (int i = 0; host != null && i < 1000 && splits.hasNext(); i++) {
      SaiplanSplit split = splits.next();
      if (split.task != null && split.task.hosts(options.connection()).contains(host)) {
        splits.remove();
        return split;
      }
    }
    return waiting.removeFirst();
  }
}
