package saiplan.client;

import io.grpc.ManagedChannel;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Iterator;
import java.util.concurrent.TimeUnit;

/**
 * The JVM's idle channels, which spare the next call a handshake. A channel carries one call at a
 * time, since it has one thread to read with. It closes its socket by itself when left unused.
 */
final class Channels {
  private static final int MOST_IDLE = 64;

  /** The most recently used first. */
  private static final Deque<Idle> IDLE = new ArrayDeque<>();

  private Channels() {}

  static ManagedChannel take(Connection connection, String address) {
    synchronized (IDLE) {
      for (Iterator<Idle> all = IDLE.iterator(); all.hasNext(); ) {
        Idle idle = all.next();
        if (idle.address.equals(address) && idle.connection.equals(connection)) {
          all.remove();
          return idle.channel;
        }
      }
    }
    return connection.open(address);
  }

  /** The channel's last call must have ended. */
  static void giveBack(Connection connection, String address, ManagedChannel channel) {
    synchronized (IDLE) {
      IDLE.addFirst(new Idle(connection, address, channel));
      if (IDLE.size() > MOST_IDLE) {
        IDLE.removeLast().channel.shutdownNow();
      }
    }
  }

  /** Returns when they have closed, or after a second for each. */
  static void closeIdle() {
    synchronized (IDLE) {
      try {
        while (!IDLE.isEmpty()) {
          IDLE.remove().channel.shutdownNow().awaitTermination(1, TimeUnit.SECONDS);
        }
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private static final class Idle {
    final Connection connection;
    final String address;
    final ManagedChannel channel;

    Idle(Connection connection, String address, ManagedChannel channel) {
      this.connection = connection;
      this.address = address;
      this.channel = channel;
    }
  }
}
