package saiplan.spark;

import java.lang.ref.Cleaner;
import java.util.Collections;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.Collectors;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerApplicationEnd;
import saiplan.client.Pin;

/**
 * Keeps a pin while Spark could still read through it. A DataFrame may run again, and a lost
 * partition is recomputed from its lineage, so that is until the application ends or nothing refers
 * to the lease.
 */
final class Lease {
  private static final int MOST_RELEASES = 16;
  private static final Cleaner CLEANER = Cleaner.create();
  private static final Set<Pin> HELD = ConcurrentHashMap.newKeySet();
  private static final Set<SparkContext> WATCHED = Collections.newSetFromMap(new WeakHashMap<>());

  private final Pin pin;

  Lease(Pin pin) {
    this.pin = pin;
    HELD.add(pin);
    CLEANER.register(this, () -> release(pin));
    watch(SparkContext.getOrCreate());
  }

  Pin pin() {
    return pin;
  }

  private static void release(Pin pin) {
    if (HELD.remove(pin)) {
      pin.close();
    }
  }

  /** Side by side, since each waits a while for a server that is down. */
  private static void releaseAll() {
    ExecutorService threads = Executors.newFixedThreadPool(MOST_RELEASES);
    HELD.stream()
        .map(pin -> CompletableFuture.runAsync(() -> release(pin), threads))
        .collect(Collectors.toList())
        .forEach(CompletableFuture::join);
    threads.shutdown();
  }

  private static synchronized void watch(SparkContext context) {
    if (WATCHED.add(context)) {
      context.addSparkListener(
          new SparkListener() {
            @Override
            public void onApplicationEnd(SparkListenerApplicationEnd end) {
              releaseAll();
            }
          });
    }
  }
}
