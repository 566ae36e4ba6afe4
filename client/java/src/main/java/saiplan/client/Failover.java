package saiplan.client;

import io.grpc.Channel;
import io.grpc.ManagedChannel;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.io.IOException;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;

/**
 * One call's way through the servers. It leaves a server that is down or busy for the next. Any
 * other refusal is final: a server that sees other files fails the call, and is not passed over.
 */
final class Failover implements AutoCloseable {
  private static final long FIRST_PAUSE_MILLIS = 100;
  private static final long LONGEST_PAUSE_MILLIS = 3000;

  private static final Set<Status.Code> UNSEEN =
      Set.of(
          Status.Code.NOT_FOUND,
          Status.Code.PERMISSION_DENIED,
          Status.Code.UNAUTHENTICATED,
          Status.Code.FAILED_PRECONDITION);

  private final Connection connection;
  private long patienceNanos;
  private int server;
  private int failures;
  private long firstFailure;
  private String address;
  private ManagedChannel channel;
  private boolean onWorker;
  private boolean closed;

  Failover(Connection connection, int firstServer, int patienceSeconds) {
    this.connection = connection;
    this.server = firstServer % connection.servers().size();
    this.patienceNanos = TimeUnit.SECONDS.toNanos(patienceSeconds);
  }

  /** Says that another process made the call's pin, so that a failure may be this one's alone. */
  Failover onWorker() {
    onWorker = true;
    return this;
  }

  /** Runs an attempt that reads its whole answer, and ends the call. */
  <T> T complete(Function<Channel, T> attempt) {
    try {
      T result = run(attempt);
      finish();
      return result;
    } finally {
      close();
    }
  }

  /** Runs the attempt, on one server after another, until it returns or fails for good. */
  <T> T run(Function<Channel, T> attempt) {
    while (true) {
      try {
        T result = attempt.apply(channel());
        progressed();
        return result;
      } catch (StatusRuntimeException e) {
        moveOn(e);
      }
    }
  }

  /** Renews the patience. */
  void progressed() {
    failures = 0;
  }

  /** Says that the whole answer was read, so that another call may have the channel. */
  synchronized void finish() {
    if (channel != null) {
      Channels.giveBack(connection, address, channel);
      channel = null;
    }
  }

  /** Ends the call. Any thread may do so. */
  @Override
  public synchronized void close() {
    closed = true;
    disconnect();
  }

  private synchronized Channel channel() {
    if (closed) {
      throw Status.CANCELLED.withDescription("The call was closed").asRuntimeException();
    }
    if (channel == null) {
      address = connection.address(server);
      channel = Channels.take(connection, address);
    }
    return channel;
  }

  private synchronized void disconnect() {
    if (channel != null) {
      channel.shutdownNow();
      channel = null;
    }
  }

  private synchronized boolean mayPass(Status status) {
    Status.Code code = status.getCode();
    // A server that shuts down cancels its calls. gRPC reports a connection that breaks inside a
    // frame as INTERNAL.
    return !closed
        && !Thread.currentThread().isInterrupted()
        && (code == Status.Code.UNAVAILABLE
            || isBusy(status)
            || code == Status.Code.CANCELLED
            || (code == Status.Code.INTERNAL && status.getCause() instanceof IOException));
  }

  /** gRPC gives the same code to a request that is too large. */
  private static boolean isBusy(Status status) {
    return status.getCode() == Status.Code.RESOURCE_EXHAUSTED
        && !String.valueOf(status.getDescription()).contains("message larger than max");
  }

  private String advice(StatusRuntimeException cause) {
    return onWorker && connection.isLocal() && UNSEEN.contains(cause.getStatus().getCode())
        ? ". This worker cannot see the source as it was pinned. With no option 'server', each"
            + " worker reads the files itself, so each needs them under the same path, or its own"
            + " credentials for them"
        : "";
  }

  private void moveOn(StatusRuntimeException cause) {
    if (isBusy(cause.getStatus())) { // The address is right, so it is worth the whole wait.
      patienceNanos = TimeUnit.SECONDS.toNanos(connection.retrySeconds());
    }
    int servers = connection.servers().size();
    SaiplanException failure = new SaiplanException(connection.name(server), cause, advice(cause));
    if (failures++ == 0) {
      firstFailure = System.nanoTime();
    }
    boolean triedAll = failures % servers == 0;
    if (!mayPass(cause.getStatus())
        || (triedAll && System.nanoTime() - firstFailure >= patienceNanos)) {
      throw failure;
    }
    disconnect();
    server = (server + 1) % servers;
    if (triedAll) {
      long pause =
          Math.min(FIRST_PAUSE_MILLIS << Math.min(failures / servers, 10), LONGEST_PAUSE_MILLIS);
      try {
        Thread.sleep(ThreadLocalRandom.current().nextLong(pause / 2, pause));
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        throw failure;
      }
    }
  }
}
