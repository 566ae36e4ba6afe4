package saiplan.client;

import com.google.protobuf.ByteString;
import io.grpc.Channel;
import io.grpc.Status;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Function;
import saiplan.v1.DescribeTableRequest;
import saiplan.v1.DescribeTableResponse;
import saiplan.v1.ExplainResponse;
import saiplan.v1.ListTablesRequest;
import saiplan.v1.ListTablesResponse;
import saiplan.v1.PinRequest;
import saiplan.v1.PinResponse;
import saiplan.v1.PlanHeader;
import saiplan.v1.PlanKeysRequest;
import saiplan.v1.PlanKeysResponse;
import saiplan.v1.PlanRequest;
import saiplan.v1.PlanResponse;
import saiplan.v1.PlanTotals;
import saiplan.v1.PlannerGrpc;
import saiplan.v1.PrimaryKey;
import saiplan.v1.ReleaseRequest;
import saiplan.v1.Split;
import saiplan.v1.TokenRange;

/**
 * Plans and reads through any of several servers, or with none. A call whose server dies goes on at
 * another, and neither repeats nor drops anything. Requests start from {@link Pin#request}.
 *
 * <p>It is safe for many threads, and needs no closing. Calls throw {@link SaiplanException}.
 */
public final class SaiplanClient {
  /** A job's first and last calls wait only briefly, so that a wrong address is soon reported. */
  private static final int BRIEF_SECONDS = 2;

  private final Connection connection;

  public SaiplanClient(Connection connection) {
    this.connection = connection;
  }

  /** For a host that is about to unload these classes, after which they could not close. */
  public static void closeIdleConnections() {
    Channels.closeIdle();
  }

  public Pin pin(PinRequest request) {
    PinResponse pin = call(BRIEF_SECONDS, channel -> stub(channel).pin(request));
    return new Pin(connection, pin.getPin(), true, "", pin.getTablesList());
  }

  /** All the messages of the answer, joined. */
  public ListTablesResponse listTables(ListTablesRequest request) {
    return call(
        BRIEF_SECONDS,
        channel -> {
          ListTablesResponse.Builder all = ListTablesResponse.newBuilder();
          stub(channel).listTables(request).forEachRemaining(all::mergeFrom);
          return all.build();
        });
  }

  public DescribeTableResponse describe(Pin pin) {
    PlanRequest.Builder data = pin.request();
    var request =
        DescribeTableRequest.newBuilder().setPin(data.getPin()).setTable(data.getTable()).build();
    return call(Integer.MAX_VALUE, channel -> stub(channel).describeTable(request));
  }

  public ExplainResponse explain(PlanRequest request) {
    return call(Integer.MAX_VALUE, channel -> stub(channel).explain(request));
  }

  /** The columns of the rows that the request's splits give. */
  public List<Field> fields(PlanRequest request) {
    return call(Integer.MAX_VALUE, channel -> Flight.getSchema(channel, request));
  }

  /**
   * Hands over each whole split in token order, holding one at a time, beside the header that says
   * which filter and reference time to apply. After a failover, the totals are those of the part of
   * the ring that the last server planned.
   */
  public PlanTotals plan(PlanRequest request, BiConsumer<PlanHeader, Split> consumer) {
    return plan(request, failover(0), header -> {}, consumer);
  }

  /** Hands over the candidates' partition keys in token order, a batch at a time. */
  public void planKeys(PlanKeysRequest request, Consumer<PlanKeysResponse> consumer) {
    requirePin(request.getPlan());
    PlanKeysRequest.Builder rest = request.toBuilder();
    TokenRange.Builder slice =
        rest.getPlanBuilder().setSlice(slice(request.getPlan())).getSliceBuilder();
    // Keys may share a token, so the rest starts at the last token and leaves out those given.
    Set<ByteString> givenAtLastToken = new HashSet<>();
    Failover failover = failover(0);
    failover.complete(
        channel -> {
          Iterator<PlanKeysResponse> batches = stub(channel).planKeys(rest.build());
          while (batches.hasNext()) {
            PlanKeysResponse batch = without(batches.next(), givenAtLastToken);
            int count = batch.getKeysCount();
            if (count == 0) {
              if (batch.getWarningsCount() > 0) {
                consumer.accept(batch);
              }
              continue;
            }
            long last = batch.getTokens(count - 1);
            if (slice.getStart() != last - 1) {
              givenAtLastToken.clear();
            }
            for (int i = count - 1; i >= 0 && batch.getTokens(i) == last; i--) {
              givenAtLastToken.add(batch.getKeys(i));
            }
            slice.setStart(last - 1);
            failover.progressed();
            consumer.accept(batch);
          }
          return null;
        });
  }

  /** Plans for an engine: on all servers at once, in memory that does not depend on the ranges. */
  public Schedule schedule(PlanRequest request) {
    return Schedule.plan(this, connection.servers(), request, false);
  }

  /**
   * The same for an engine that runs so many tasks at once. Unless the request sizes the splits, a
   * small plan is cut again, so that no slot stands idle and no task is needlessly short.
   */
  public Schedule schedule(PlanRequest request, int slots) {
    return schedule(request, slots, false);
  }

  /** Plans one of {@link Schedule#slices} on a worker, for so many of the engine's slots. */
  public Schedule scheduleSlice(PlanRequest slice, int slots) {
    return schedule(slice, slots, true);
  }

  private Schedule schedule(PlanRequest request, int slots, boolean onWorker) {
    Schedule usual = Schedule.plan(this, connection.servers(), request, onWorker);
    if (request.getSplitByCase() != PlanRequest.SplitByCase.SPLITBY_NOT_SET) {
      return usual;
    }
    int splits = usual.splitsToFill(slots);
    return splits != usual.tasks().size()
        ? Schedule.plan(
            this, connection.servers(), request.toBuilder().setSplitCount(splits).build(), onWorker)
        : usual;
  }

  /** A task's split with its token and byte ranges, for a reader that decodes the files itself. */
  public Split ranges(Task task) {
    PlanRequest request = PlanRequest.newBuilder().setHandle(task.split().getHandle()).build();
    Failover failover = failover(task.server()).onWorker();
    return failover.complete(
        channel -> {
          Split.Builder whole = task.split().toBuilder();
          joinSplits(
              stub(channel).plan(request),
              header -> {},
              (header, split) ->
                  whole
                      .addAllTokenRanges(split.getTokenRangesList())
                      .addAllSstables(split.getSstablesList()));
          return whole.build();
        });
  }

  public SplitReader read(Task task) {
    return read(task, null);
  }

  /** Reads the rows after a batch's last key, or all of them if it is null. */
  public SplitReader read(Task task, PrimaryKey after) {
    return new SplitReader(failover(task.server()).onWorker(), task.split().getHandle(), after);
  }

  /** `onHeader` is called even if there is no split, and again after each failover. */
  PlanTotals plan(
      PlanRequest request,
      Failover failover,
      Consumer<PlanHeader> onHeader,
      BiConsumer<PlanHeader, Split> consumer) {
    requirePin(request);
    PlanRequest.Builder rest = request.toBuilder().setSlice(slice(request));
    int[] given = {0};
    return failover.complete(
        channel -> {
          if (given[0] > 0 && rest.getSlice().getStart() == rest.getSlice().getEnd()) {
            return PlanTotals.getDefaultInstance();
          }
          return joinSplits(
              stub(channel).plan(rest.build()),
              onHeader,
              (header, split) -> {
                rest.getSliceBuilder().setStart(split.getSlice().getEnd());
                if (rest.getSplitCount() > 1) {
                  rest.setSplitCount(rest.getSplitCount() - 1);
                }
                failover.progressed();
                consumer.accept(header, split.setIndex(given[0]++).build());
              });
        });
  }

  Failover failover(int firstServer) {
    return new Failover(connection, firstServer, connection.retrySeconds());
  }

  void release(ByteString pin) {
    var request = ReleaseRequest.newBuilder().setPin(pin).build();
    call(BRIEF_SECONDS, channel -> stub(channel).release(request));
  }

  static TokenRange slice(PlanRequest request) {
    return request.hasSlice()
        ? request.getSlice()
        : TokenRange.newBuilder().setStart(Long.MIN_VALUE).setEnd(Long.MAX_VALUE).build();
  }

  private static PlanTotals joinSplits(
      Iterator<PlanResponse> responses,
      Consumer<PlanHeader> onHeader,
      BiConsumer<PlanHeader, Split.Builder> consumer) {
    PlanHeader header = null;
    List<Split> parts = new ArrayList<>();
    PlanTotals totals = null;
    while (responses.hasNext()) {
      PlanResponse response = responses.next();
      if (response.hasHeader()) {
        header = response.getHeader();
        onHeader.accept(header);
      } else if (response.hasTotals()) {
        totals = response.getTotals();
      } else if (response.hasSplit()) {
        parts.add(response.getSplit());
        if (!response.getSplit().getContinued()) {
          consumer.accept(header, Splits.join(parts));
          parts.clear();
        }
      }
    }
    if (totals == null) {
      throw Status.UNAVAILABLE.withDescription("The plan ended early").asRuntimeException();
    }
    return totals;
  }

  private static PlanKeysResponse without(PlanKeysResponse batch, Set<ByteString> keys) {
    if (batch.getKeysCount() == 0 || !keys.contains(batch.getKeys(0))) {
      return batch;
    }
    PlanKeysResponse.Builder rest =
        PlanKeysResponse.newBuilder().addAllWarnings(batch.getWarningsList());
    for (int i = 0; i < batch.getKeysCount(); i++) {
      if (!keys.contains(batch.getKeys(i))) {
        rest.addTokens(batch.getTokens(i)).addKeys(batch.getKeys(i));
        if (i < batch.getLiteralsCount()) {
          rest.addLiterals(batch.getLiterals(i));
        }
      }
    }
    return rest.build();
  }

  private static void requirePin(PlanRequest request) {
    if (request.getPin().isEmpty()) {
      throw new IllegalArgumentException(
          "Start the request from Pin.request(), so that every server reads the same data");
    }
  }

  private static PlannerGrpc.PlannerBlockingStub stub(Channel channel) {
    return PlannerGrpc.newBlockingStub(channel);
  }

  private <T> T call(int mostSeconds, Function<Channel, T> attempt) {
    int seconds = Math.min(mostSeconds, connection.retrySeconds());
    Failover failover = new Failover(connection, 0, seconds);
    return failover.complete(attempt);
  }
}
