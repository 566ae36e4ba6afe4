package saiplan.oracle;

import com.fasterxml.jackson.databind.JsonNode;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Date;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Random;
import java.util.Set;
import java.util.UUID;
import java.util.stream.IntStream;
import org.apache.cassandra.cql3.QueryProcessor;
import org.apache.cassandra.db.Clustering;
import org.apache.cassandra.db.ColumnFamilyStore;
import org.apache.cassandra.db.DecoratedKey;
import org.apache.cassandra.db.DeletionTime;
import org.apache.cassandra.db.LivenessInfo;
import org.apache.cassandra.db.Mutation;
import org.apache.cassandra.db.SerializationHeader;
import org.apache.cassandra.db.partitions.PartitionUpdate;
import org.apache.cassandra.db.rows.AbstractUnfilteredRowIterator;
import org.apache.cassandra.db.rows.BTreeRow;
import org.apache.cassandra.db.rows.BufferCell;
import org.apache.cassandra.db.rows.EncodingStats;
import org.apache.cassandra.db.rows.Row;
import org.apache.cassandra.db.rows.Rows;
import org.apache.cassandra.db.rows.Unfiltered;
import org.apache.cassandra.db.rows.UnfilteredRowIterator;
import org.apache.cassandra.io.sstable.SSTableTxnWriter;
import org.apache.cassandra.io.sstable.format.SSTableReader;
import org.apache.cassandra.schema.ColumnMetadata;
import org.apache.cassandra.schema.TableMetadata;
import org.apache.cassandra.utils.ByteBufferUtil;

/**
 * Fills a benchmark table through the writers that a compaction uses, SAI's included, or through
 * memtables. Each row is first written to a random SSTable, and may be changed or deleted in a
 * later one. All of it is a function of the seed.
 */
final class BenchTable {
  private static final long SECONDS = 1_735_000_000;
  private static final long MICROS = SECONDS * 1_000_000;
  private static final int PAYLOAD_BYTES = 150;
  private static final double DELETED = 0.005;
  private static final double MISSED_BY_REPLICA = 0.02;

  /** Each names an independent random number of a row. */
  private enum Draw {
    HOME,
    FATE,
    LATER,
    MISSED,
    ACCOUNT,
    AGE,
    CITY,
    GENDER,
    PAYLOAD,
    SCORE,
    CUSTOMER
  }

  private record Partition(long token, int number) {}

  private final ColumnFamilyStore store;
  private final TableMetadata table;
  private final ColumnMetadata[] columns;
  private final long seed;
  private final long rows;
  private final int rowsPerPartition;
  private final int sstables;
  private final int keyBytes;
  private final double overwritten;
  private final boolean skewed;
  private final boolean flushed;
  private final byte[] prose;
  private final ByteBuffer[] cities = new ByteBuffer[1000];
  private final Row.Builder builder = BTreeRow.sortedBuilder();

  private BenchTable(JsonNode command) {
    store = Node.store(command);
    table = store.metadata();
    columns = table.regularColumns().toArray(new ColumnMetadata[0]);
    seed = command.get("seed").asLong();
    rows = command.get("rows").asLong();
    rowsPerPartition = command.get("rows_per_partition").asInt();
    sstables = command.get("sstables").asInt();
    keyBytes = command.get("key_bytes").asInt();
    overwritten = command.get("overwritten").asDouble();
    skewed = command.get("skewed").asBoolean();
    flushed = command.get("flushed").asBoolean();
    prose = prose(new Random(seed));
    Arrays.setAll(cities, n -> ByteBufferUtil.bytes(String.format("city%03d", n)));
  }

  /** Writes one replica's SSTables, and returns their paths. Replica 0 misses no write. */
  static Object write(JsonNode command) {
    BenchTable bench = new BenchTable(command);
    List<String> earlier = bench.files();
    if (command.get("orders").asBoolean()) {
      bench.new Orders().write();
    } else {
      Partition[] partitions = bench.partitions();
      int replica = command.get("replica").asInt();
      for (int sstable = 0; sstable < bench.sstables; sstable++) {
        if (bench.flushed) bench.flushSSTable(partitions, sstable, replica);
        else bench.writeSSTable(partitions, sstable, replica);
      }
    }
    return bench.files().stream().filter(file -> !earlier.contains(file)).toList();
  }

  private List<String> files() {
    return store.getLiveSSTables().stream().map(SSTableReader::getFilename).sorted().toList();
  }

  private void flush() {
    store.forceBlockingFlush(ColumnFamilyStore.FlushReason.USER_FORCED);
  }

  private static byte[] prose(Random random) {
    String[] words = new String[120];
    Arrays.setAll(words, n -> Long.toString(random.nextLong() >>> (4 + random.nextInt(40)), 36));
    StringBuilder text = new StringBuilder();
    while (text.length() < 1 << 22) text.append(words[random.nextInt(words.length)]).append(' ');
    return text.toString().getBytes(StandardCharsets.US_ASCII);
  }

  private DecoratedKey key(int number) {
    long id = (seed << 32) + number;
    return store.decorateKey(
        keyBytes == Long.BYTES
            ? ByteBufferUtil.bytes(id)
            : ByteBufferUtil.bytes(String.format("%0" + keyBytes + "d", id)));
  }

  /** In token order. Their keys would not fit in the heap. */
  private Partition[] partitions() {
    Partition[] partitions = new Partition[Math.toIntExact(rows / rowsPerPartition)];
    Arrays.setAll(partitions, n -> new Partition(key(n).getToken().getLongValue(), n));
    Arrays.sort(partitions, Comparator.comparingLong(Partition::token));
    return partitions;
  }

  private Iterator<Row> versions(Partition partition, int sstable, int replica) {
    long first = (long) partition.number * rowsPerPartition;
    return IntStream.range(0, rowsPerPartition)
        .mapToObj(seq -> version(first + seq, seq, sstable, replica))
        .filter(Objects::nonNull)
        .iterator();
  }

  private void flushSSTable(Partition[] partitions, int sstable, int replica) {
    for (Partition partition : partitions) {
      for (Iterator<Row> found = versions(partition, sstable, replica); found.hasNext(); ) {
        new Mutation(PartitionUpdate.singleRowUpdate(table, key(partition.number), found.next()))
            .apply();
      }
    }
    flush();
  }

  private void writeSSTable(Partition[] partitions, int sstable, int replica) {
    var stats = new EncodingStats(MICROS, SECONDS, 0);
    var header = new SerializationHeader(true, table, table.regularAndStaticColumns(), stats);
    var name = store.newSSTableDescriptor(store.getDirectories().getDirectoryForNewSSTables());
    long keys = Math.min(partitions.length, rows / sstables);
    try (var writer = SSTableTxnWriter.create(store, name, keys, 0, null, false, header)) {
      for (Partition partition : partitions) {
        Iterator<Row> found = versions(partition, sstable, replica);
        if (found.hasNext()) writer.append(iterate(key(partition.number), found, stats));
      }
      store.addSSTables(writer.finish(true));
    }
  }

  private UnfilteredRowIterator iterate(DecoratedKey key, Iterator<Row> next, EncodingStats stats) {
    var all = table.regularAndStaticColumns();
    return new AbstractUnfilteredRowIterator(
        table, key, DeletionTime.LIVE, all, Rows.EMPTY_STATIC_ROW, false, stats) {
      @Override
      protected Unfiltered computeNext() {
        return next.hasNext() ? next.next() : endOfData();
      }
    };
  }

  /** What the SSTable holds of the row, or null. Half of the overwrites change age alone. */
  private Row version(long row, int seq, int sstable, int replica) {
    int home = (int) (uniform(row, 0, Draw.HOME) * sstables);
    if (sstable < home) return null;
    double fate = uniform(row, 0, Draw.FATE);
    if (sstable > home) {
      int later = home + 1 + (int) (uniform(row, 0, Draw.LATER) * (sstables - home - 1));
      if (sstable != later || fate >= DELETED + overwritten) return null;
    }
    if (replica > 0 && uniform(row, sstable * 3 + replica, Draw.MISSED) < MISSED_BY_REPLICA) {
      return null;
    }

    long timestamp = MICROS + sstable * rows + row;
    builder.newRow(
        rowsPerPartition == 1 ? Clustering.EMPTY : Clustering.make(ByteBufferUtil.bytes(seq)));
    if (sstable > home && fate < DELETED) {
      builder.addRowDeletion(Row.Deletion.regular(DeletionTime.build(timestamp, SECONDS)));
      return builder.build();
    }
    boolean whole = sstable == home || fate >= DELETED + overwritten / 2;
    if (whole) builder.addPrimaryKeyLivenessInfo(LivenessInfo.create(timestamp, SECONDS));
    for (ColumnMetadata column : columns) {
      String name = column.name.toString();
      if (whole || name.equals("age")) {
        builder.addCell(BufferCell.live(column, timestamp, value(name, row, sstable)));
      }
    }
    return builder.build();
  }

  private ByteBuffer value(String column, long row, int sstable) {
    return switch (column) {
      case "account" -> ByteBufferUtil.bytes(among(100_000, row, sstable, Draw.ACCOUNT));
      case "age" -> ByteBufferUtil.bytes(1 + among(100, row, sstable, Draw.AGE));
      case "city" -> cities[among(cities.length, row, sstable, Draw.CITY)];
      case "gender" ->
          ByteBufferUtil.bytes(among(2, row, sstable, Draw.GENDER) == 0 ? "male" : "female");
      case "score" -> ByteBufferUtil.bytes(uniform(row, sstable, Draw.SCORE));
      default -> {
        int start = (int) (uniform(row, sstable, Draw.PAYLOAD) * (prose.length - PAYLOAD_BYTES));
        yield ByteBuffer.wrap(prose, start, PAYLOAD_BYTES);
      }
    };
  }

  private int among(int count, long row, int sstable, Draw draw) {
    double share = uniform(row, sstable, draw);
    return (int) (count * (skewed ? share * share * share : share));
  }

  /** In [0, 1), by SplitMix64's mixing. */
  private double uniform(long row, int variant, Draw draw) {
    long x = (seed << 56) ^ (row << 20) ^ ((long) variant << 4) ^ draw.ordinal();
    x *= 0x9E3779B97F4A7C15L;
    x = (x ^ (x >>> 30)) * 0xBF58476D1CE4E5B9L;
    x = (x ^ (x >>> 27)) * 0x94D049BB133111EBL;
    return ((x ^ (x >>> 31)) >>> 11) * 0x1.0p-53;
  }

  /**
   * The table shaped like production, written in CQL. Orders arrive in the order of time, each for
   * a random customer. A compaction makes the first SSTable, and flushes make the others.
   */
  private final class Orders {
    private static final int COMPACTED_FLUSHES = 8;
    private static final int SECONDS_BETWEEN_FLUSHES = 3600;
    private static final int RECENT_ORDERS = 1000;
    private static final double WITH_COUPON = 0.02;
    private static final String ROW = " WHERE id = ? AND placed = ?";
    private static final String INSERT =
        "INSERT INTO %s (id, placed, account, age, city, gender, coupon, status, total, quantity,"
            + " gift, note, attributes, tags, address) VALUES (?, ?, ?, ?, ?, ?, ?, 'placed', ?,"
            + " ?, ?, ?, ?, ?, {street: ?, zip: ?, country: ?})";

    private final Random random = new Random(seed);
    private final String name = table.keyspace + "." + table.name;

    void write() {
      int flushes = COMPACTED_FLUSHES + sstables - 1;
      for (int flush = 1; flush <= flushes; flush++) {
        long first = rows * (flush - 1) / flushes;
        for (long order = first; order < rows * flush / flushes; order++) {
          insert(order);
          if (random.nextDouble() >= overwritten) continue;
          // Half of the changes are to a recent order, which is in the same memtable.
          long oldest = random.nextBoolean() ? Math.max(first, order - RECENT_ORDERS) : 0;
          change(random.nextLong(oldest, order + 1), flush);
        }
        flush();
        if (flush == COMPACTED_FLUSHES) store.forceMajorCompaction();
        TestTime.advance(SECONDS_BETWEEN_FLUSHES);
      }
    }

    private void insert(long order) {
      execute(
          INSERT,
          customer(order),
          placed(order),
          value("account", order, 0),
          value("age", order, 0),
          value("city", order, 0),
          value("gender", order, 0),
          random.nextDouble() < WITH_COUPON ? label("SAVE", 20) : ByteBufferUtil.UNSET_BYTE_BUFFER,
          BigDecimal.valueOf(random.nextInt(100, 100_000), 2),
          random.nextInt(1, 10),
          random.nextInt(10) == 0,
          words(random.nextInt(20, 100)),
          Map.of("channel", label("channel", 4), label("option", 30), words(8)),
          Set.copyOf(List.of(label("tag", 50), label("tag", 50))),
          words(20),
          random.nextInt(100_000),
          label("country", 30));
    }

    private void change(long order, int flush) {
      UUID id = customer(order);
      Date at = placed(order);
      int perMille = random.nextInt(1000);
      if (perMille < 500) {
        Date shipped = new Date(at.getTime() + random.nextInt(86_400_000));
        execute("UPDATE %s SET status = 'shipped', shipped = ?" + ROW, shipped, id, at);
      } else if (perMille < 650) {
        execute("UPDATE %s SET city = ?" + ROW, value("city", order, flush), id, at);
      } else if (perMille < 700) {
        execute("UPDATE %s SET coupon = ?" + ROW, label("SAVE", 20), id, at);
      } else if (perMille < 800) {
        String update = "UPDATE %s SET tags = tags + ?, attributes['carrier'] = ?";
        execute(update + ROW, Set.of(label("tag", 50)), label("carrier", 8), id, at);
      } else if (perMille < 860) {
        execute("DELETE note, attributes['channel'] FROM %s" + ROW, id, at);
      } else if (perMille < 920) {
        execute("DELETE age, coupon FROM %s" + ROW, id, at);
      } else if (perMille < 998) {
        execute("DELETE FROM %s" + ROW, id, at);
      } else {
        execute("DELETE FROM %s WHERE id = ?", id);
      }
    }

    private void execute(String statement, Object... values) {
      QueryProcessor.executeInternal(statement.replace("%s", name), values);
    }

    /** As BenchTable.key in tables.py makes it. */
    private UUID customer(long order) {
      int number = among(Math.toIntExact(rows / rowsPerPartition), order, 0, Draw.CUSTOMER);
      return UUID.nameUUIDFromBytes((seed + "/" + number).getBytes(StandardCharsets.US_ASCII));
    }

    private Date placed(long order) {
      return new Date(SECONDS * 1000 + order * 30);
    }

    private String label(String prefix, int count) {
      return prefix + random.nextInt(count);
    }

    private String words(int length) {
      int start = random.nextInt(prose.length - length);
      return new String(prose, start, length, StandardCharsets.US_ASCII);
    }
  }
}
