package saiplan.oracle;

import org.apache.cassandra.utils.Clock;

/** Gives {@link TestTime} to Cassandra 4.1 and later, through the property cassandra.clock. */
public final class TestClock implements Clock {
  @Override
  public long nanoTime() {
    return System.nanoTime();
  }

  @Override
  public long currentTimeMillis() {
    return TestTime.currentTimeMillis();
  }
}
