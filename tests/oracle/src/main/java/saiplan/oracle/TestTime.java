package saiplan.oracle;

import java.util.concurrent.Callable;

/** The node's time. It starts at the property oracle.clock, ticks, and jumps ahead on request. */
public final class TestTime {
  private static final ThreadLocal<Long> STOPPED = new ThreadLocal<>();
  private static volatile long offset =
      Long.getLong("oracle.clock") * 1000 - System.currentTimeMillis();

  /** Returns the new time in seconds. */
  static long advance(long seconds) {
    offset += seconds * 1000;
    return (System.currentTimeMillis() + offset) / 1000;
  }

  /** Runs work for which, on this thread alone, the clock stands at the given second. */
  static <T> T at(long seconds, Callable<T> work) throws Exception {
    STOPPED.set(seconds * 1000);
    try {
      return work.call();
    } finally {
      STOPPED.remove();
    }
  }

  public static long currentTimeMillis() {
    Long stopped = STOPPED.get();
    return stopped != null ? stopped : System.currentTimeMillis() + offset;
  }
}
