package saiplan.oracle;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import org.apache.cassandra.db.DecoratedKey;
import org.apache.cassandra.db.partitions.PartitionIterator;
import org.apache.cassandra.db.partitions.UnfilteredPartitionIterators;
import org.apache.cassandra.db.partitions.UnfilteredPartitionIterators.MergeListener;
import org.apache.cassandra.db.rows.RowIterator;
import org.apache.cassandra.db.rows.UnfilteredRowIterator;
import org.apache.cassandra.io.sstable.ISSTableScanner;
import org.apache.cassandra.io.sstable.format.SSTableReader;
import org.apache.cassandra.utils.ByteBufferUtil;

/** Reads a table's live SSTables with the classes of whichever release is running. */
final class LiveSSTables {
  /** By the name of each Data.db, what {@link SSTableFiles#keys} gives. */
  static Object keys(JsonNode command) throws Exception {
    Map<String, Object> files = new HashMap<>();
    for (SSTableReader sstable : Node.store(command).getLiveSSTables()) {
      List<Object> partitions = new ArrayList<>();
      try (ISSTableScanner scanner = sstable.getScanner()) {
        while (scanner.hasNext()) {
          try (UnfilteredRowIterator partition = scanner.next()) {
            DecoratedKey key = partition.partitionKey();
            String hex = ByteBufferUtil.bytesToHex(key.getKey());
            partitions.add(
                Arrays.asList(key.getToken().getTokenValue(), position(sstable, key), hex));
          }
        }
      }
      Map<String, Object> file = new HashMap<>();
      file.put("partitions", partitions);
      file.put("length", sstable.uncompressedLength());
      files.put(Paths.get(sstable.getFilename()).getFileName().toString(), file);
    }
    return files;
  }

  private static Object position(SSTableReader sstable, DecoratedKey key) throws Exception {
    Object found = Reflection.call(sstable, "getPosition", key, SSTableReader.Operator.EQ);
    return found instanceof Long ? found : found.getClass().getField("position").get(found);
  }

  /** Times a merge of all SSTables that visits each live cell. It builds no output. */
  static Object scan(JsonNode command) throws Exception {
    long start = System.nanoTime();
    long rows = 0;
    long cells = 0;
    try (PartitionIterator partitions = merged(command)) {
      while (partitions.hasNext()) {
        try (RowIterator partition = partitions.next()) {
          for (; partition.hasNext(); rows++) {
            for (Iterator<?> each = partition.next().cells().iterator(); each.hasNext(); cells++) {
              each.next();
            }
          }
        }
      }
    }
    Map<String, Object> reply = new HashMap<>();
    reply.put("seconds", (System.nanoTime() - start) / 1e9);
    reply.put("rows", rows);
    reply.put("cells", cells);
    return reply;
  }

  private static PartitionIterator merged(JsonNode command) throws Exception {
    List<ISSTableScanner> scanners = new ArrayList<>();
    for (SSTableReader sstable : Node.store(command).getLiveSSTables()) {
      scanners.add(sstable.getScanner());
    }
    int now = command.get("now").asInt();
    Class<?> iterators = UnfilteredPartitionIterators.class;
    Object merged;
    try {
      merged =
          Reflection.call(
              iterators, "merge", scanners, Reflection.field(MergeListener.class, "NOOP"));
    } catch (NoSuchFieldException before4) {
      merged = Reflection.call(iterators, "mergeLazily", scanners, now);
    }
    return (PartitionIterator) Reflection.call(iterators, "filter", merged, now);
  }
}
