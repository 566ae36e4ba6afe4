package saiplan.client;

import io.grpc.Status;
import java.io.Serializable;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.ToLongFunction;
import java.util.stream.Collectors;
import saiplan.v1.PlanHeader;
import saiplan.v1.PlanRequest;
import saiplan.v1.PlanTotals;
import saiplan.v1.Sizes;
import saiplan.v1.Split;
import saiplan.v1.TokenRange;
import saiplan.v1.Warning;

/** A plan as tasks in token order. Each server, or each worker, plans one slice of the ring. */
public final class Schedule implements Serializable {
  private static final long serialVersionUID = 1;

  /** Below this, starting a task costs more than reading it. */
  private static final long LEAST_TASK_FILE_BYTES = 4 << 20;

  /** As Spark's own tasks on files. */
  private static final long USUAL_TASK_FILE_BYTES = 128 << 20;

  /** With more rounds of tasks than this, a short last round matters little. */
  private static final int FEW_ROUNDS = 4;

  private final ArrayList<Task> tasks = new ArrayList<>();
  private final LinkedHashSet<Warning> warnings = new LinkedHashSet<>();
  private PlanHeader header;
  private long tableFileBytes;

  private Schedule() {}

  public List<Task> tasks() {
    return tasks;
  }

  /** Says which filter and reference time a reader must apply. */
  public PlanHeader header() {
    return header;
  }

  /** Those of all slices, each once, as lines for a log. */
  public List<String> warnings() {
    return lines(warnings);
  }

  static List<String> lines(Collection<Warning> warnings) {
    return warnings.stream()
        .map(w -> w.getMessage().replaceAll("\\p{Cntrl}", " ") + " [" + w.getKind() + "]")
        .collect(Collectors.toList());
  }

  /** Sums one of the tasks' sizes. */
  public long total(ToLongFunction<Sizes> size) {
    return tasks.stream().mapToLong(task -> size.applyAsLong(task.split().getSizes())).sum();
  }

  /** Stored bytes of Data.db that no task reads. */
  public long skippedBytes() {
    return Math.max(0, tableFileBytes - total(Sizes::getFileBytes));
  }

  /**
   * How many tasks suit so many slots: whole rounds, as far as there is work for them. It is the
   * present number unless another is worth planning again for.
   */
  int splitsToFill(int slots) {
    long bytes = total(Sizes::getFileBytes);
    long needed = Math.min(tasks.size(), bytes / USUAL_TASK_FILE_BYTES + 1);
    long rounds = (needed + slots - 1) / slots;
    long splits = Math.min(rounds * slots, bytes / LEAST_TASK_FILE_BYTES);
    boolean fills = splits > tasks.size() && rounds <= FEW_ROUNDS;
    boolean spares = splits >= slots && splits * 2 <= tasks.size();
    return fills || spares ? (int) splits : tasks.size();
  }

  /** Joins the plans of slices, which must be in token order. */
  public static Schedule join(List<Schedule> parts) {
    Schedule whole = new Schedule();
    for (Schedule part : parts) {
      for (Task task : part.tasks) {
        Split split = task.split().toBuilder().setIndex(whole.tasks.size()).build();
        whole.tasks.add(new Task(split, task.server()));
      }
      whole.warnings.addAll(part.warnings);
      whole.header = whole.header != null ? whole.header : part.header;
      whole.tableFileBytes = Math.max(whole.tableFileBytes, part.tableFileBytes);
    }
    return whole;
  }

  /** Into how many slices to cut a table, for at most so many rounds on so many slots. */
  public static int sliceCount(Table table, int slots, int mostRounds) {
    long rounds = Math.min(mostRounds, table.fileBytes() / USUAL_TASK_FILE_BYTES / slots + 1);
    long worthwhile = Math.max(2, table.fileBytes() / LEAST_TASK_FILE_BYTES);
    return (int) Math.min(rounds * slots, worthwhile);
  }

  static Schedule plan(
      SaiplanClient client, List<String> servers, PlanRequest request, boolean onWorker) {
    List<PlanRequest> slices = slices(request, servers.size());
    ExecutorService threads = Executors.newCachedThreadPool();
    try {
      List<Future<Schedule>> parts = new ArrayList<>();
      for (int i = 0; i < slices.size(); i++) {
        int server = i;
        parts.add(
            threads.submit(() -> planSlice(client, servers, slices.get(server), server, onWorker)));
      }
      List<Schedule> planned = new ArrayList<>();
      for (Future<Schedule> future : parts) {
        planned.add(future.get());
      }
      return join(planned);
    } catch (ExecutionException e) {
      throw e.getCause() instanceof RuntimeException
          ? (RuntimeException) e.getCause()
          : new IllegalStateException(e.getCause());
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new SaiplanException(
          String.join(",", servers),
          Status.CANCELLED.withDescription("Interrupted").asRuntimeException(),
          "");
    } finally {
      threads.shutdownNow();
    }
  }

  private static Schedule planSlice(
      SaiplanClient client,
      List<String> servers,
      PlanRequest request,
      int planner,
      boolean onWorker) {
    Schedule part = new Schedule();
    Failover failover = client.failover(planner);
    PlanTotals totals =
        client.plan(
            request,
            onWorker ? failover.onWorker() : failover,
            header -> {
              part.header = header;
              part.warnings.addAll(header.getWarningsList());
            },
            (header, split) -> part.tasks.add(new Task(split, reader(split, servers, planner))));
    part.tableFileBytes = totals.getTableFileBytes();
    return part;
  }

  /** A server beside one of the split's replicas, else the planner, which has the files cached. */
  static int reader(Split split, List<String> servers, int planner) {
    for (int i = 0; i < servers.size(); i++) {
      int server = (planner + i) % servers.size();
      String host = Connection.host(servers.get(server));
      if (split.getReplicasList().stream().map(Connection::host).anyMatch(host::equals)) {
        return server;
      }
    }
    return planner;
  }

  /** Cuts a request into up to so many, for equal slices of the ring in token order. */
  public static List<PlanRequest> slices(PlanRequest request, int wanted) {
    TokenRange ring = SaiplanClient.slice(request);
    BigInteger start = BigInteger.valueOf(ring.getStart());
    BigInteger width = BigInteger.valueOf(ring.getEnd()).subtract(start);
    int splits = request.getSplitCount();
    int most = splits > 0 ? Math.min(splits, wanted) : wanted;
    BigInteger count = width.min(BigInteger.valueOf(most)).max(BigInteger.ONE);
    List<PlanRequest> slices = new ArrayList<>();
    long from = ring.getStart();
    for (int i = 1; i <= count.intValue(); i++) {
      long to = start.add(width.multiply(BigInteger.valueOf(i)).divide(count)).longValueExact();
      PlanRequest.Builder slice = request.toBuilder().setHandlesOnly(true);
      slice.getSliceBuilder().setStart(from).setEnd(to);
      if (splits > 0) {
        slice.setSplitCount((splits + i - 1) / count.intValue());
      }
      slices.add(slice.build());
      from = to;
    }
    return slices;
  }
}
