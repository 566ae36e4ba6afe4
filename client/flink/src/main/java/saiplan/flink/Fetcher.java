package saiplan.flink;

import java.util.ArrayDeque;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.connector.base.source.reader.RecordsBySplits;
import org.apache.flink.connector.base.source.reader.RecordsWithSplitIds;
import org.apache.flink.connector.base.source.reader.splitreader.SplitReader;
import org.apache.flink.connector.base.source.reader.splitreader.SplitsChange;
import org.apache.flink.metrics.Counter;
import saiplan.client.Batch;
import saiplan.client.SaiplanClient;
import saiplan.client.SaiplanException;
import saiplan.v1.PrimaryKey;

/** Fetches batches, one split after another, on a thread of Flink's. */
final class Fetcher implements SplitReader<Fetcher.Rows, SaiplanSplit> {
  private final SaiplanClient client;
  private final Slices slices;

  /**
   * Rows left to the query's limit, over all of a reader's fetchers. Past it, splits finish unread.
   */
  private final AtomicLong wanted;

  private final Counter bytesRead;
  private final Queue<SaiplanSplit> splits = new ArrayDeque<>();

  private SaiplanSplit split;
  private PrimaryKey after;

  /** Rows after `after` that were emitted before the checkpoint. */
  private long toSkip;

  // wakeUp() shares these three.
  private Thread planner;
  private saiplan.client.SplitReader reader;
  private boolean woken;

  Fetcher(SaiplanClient client, Slices slices, AtomicLong wanted, Counter bytesRead) {
    this.client = client;
    this.slices = slices;
    this.wanted = wanted;
    this.bytesRead = bytesRead;
  }

  @Override
  public void handleSplitsChanges(SplitsChange<SaiplanSplit> change) {
    splits.addAll(change.splits());
  }

  @Override
  public RecordsWithSplitIds<Rows> fetch() {
    if (split == null) {
      split = splits.remove();
      after = split.after;
      toSkip = split.emitted;
    }
    Batch batch = null;
    try {
      if (wanted.get() > 0 && split.slice != null) {
        plan();
      } else if (wanted.get() > 0) {
        saiplan.client.SplitReader current = open();
        if (current == null) {
          return new RecordsBySplits<>(Map.of(), Set.of());
        }
        batch = next(current);
      }
    } catch (SaiplanException e) {
      if (!wasWoken()) {
        throw e;
      }
      return new RecordsBySplits<>(Map.of(), Set.of());
    }
    String id = split.splitId();
    if (batch == null) {
      close();
      split = null;
      return new RecordsBySplits<>(Map.of(), Set.of(id));
    }
    int skipped = (int) Math.min(toSkip, batch.rows());
    Rows rows = new Rows(id, batch, after, skipped);
    toSkip -= skipped;
    wanted.addAndGet(skipped - batch.rows());
    after = batch.lastKey();
    return rows;
  }

  /** Ends a fetch that waits for a server. The next one resumes. */
  @Override
  public synchronized void wakeUp() {
    woken = true;
    if (planner != null) {
      planner.interrupt();
    }
    close();
  }

  @Override
  public synchronized void close() {
    if (reader != null) {
      reader.close();
      reader = null;
    }
  }

  /** A wake-up makes it throw. */
  private void plan() {
    synchronized (this) {
      woken = false;
      planner = Thread.currentThread();
    }
    try {
      slices.plan(split);
    } finally {
      synchronized (this) {
        planner = null;
        Thread.interrupted();
      }
    }
  }

  private Batch next(saiplan.client.SplitReader current) {
    long before = current.bytesRead();
    Batch batch = current.next();
    bytesRead.inc(current.bytesRead() - before);
    return batch;
  }

  /** Null once after a wake-up, which may have come just before this fetch. */
  private synchronized saiplan.client.SplitReader open() {
    if (woken) {
      woken = false;
    } else if (reader == null) {
      reader = client.read(split.task, after);
    }
    return reader;
  }

  private synchronized boolean wasWoken() {
    return woken;
  }

  /** A batch, and as each of its records, a cursor on it. */
  static final class Rows implements RecordsWithSplitIds<Rows> {
    final Batch batch;

    /** The key before the batch. */
    final PrimaryKey after;

    int row;
    private String splitId;

    Rows(String splitId, Batch batch, PrimaryKey after, int firstRow) {
      this.splitId = splitId;
      this.batch = batch;
      this.after = after;
      this.row = firstRow - 1;
    }

    @Override
    public String nextSplit() {
      String id = splitId;
      splitId = null;
      return id;
    }

    @Override
    public Rows nextRecordFromSplit() {
      return ++row < batch.rows() ? this : null;
    }

    @Override
    public Set<String> finishedSplits() {
      return Set.of();
    }
  }
}
