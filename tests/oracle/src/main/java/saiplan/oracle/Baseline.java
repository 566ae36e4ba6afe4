package saiplan.oracle;

import com.carrotsearch.hppc.LongArrayList;
import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.cassandra.cql3.Operator;
import org.apache.cassandra.db.ColumnFamilyStore;
import org.apache.cassandra.db.DataRange;
import org.apache.cassandra.db.PartitionRangeReadCommand;
import org.apache.cassandra.dht.Murmur3Partitioner.LongToken;
import org.apache.cassandra.dht.Range;
import org.apache.cassandra.dht.Token;
import org.apache.cassandra.index.sai.QueryContext;
import org.apache.cassandra.index.sai.StorageAttachedIndex;
import org.apache.cassandra.index.sai.disk.IndexSearchResultIterator;
import org.apache.cassandra.index.sai.iterators.KeyRangeIntersectionIterator;
import org.apache.cassandra.index.sai.iterators.KeyRangeIterator;
import org.apache.cassandra.index.sai.plan.Expression;
import org.apache.cassandra.io.sstable.Descriptor;
import org.apache.cassandra.io.sstable.KeyReader;
import org.apache.cassandra.io.sstable.format.SSTableReader;
import org.apache.cassandra.io.util.File;

/** Plans with Cassandra's own classes, on one thread. Each command times one run. */
final class Baseline {
  private static final int SEEKS_PER_CALL = 1024;
  private static final long NO_QUERY_TIMEOUT_MILLIS = 3_600_000;

  /** Makes SSTables that were linked into the table's folder live. */
  static Object adopt(JsonNode command) {
    ColumnFamilyStore store = Node.store(command);
    List<SSTableReader> sstables = new ArrayList<>();
    for (JsonNode file : command.get("files")) {
      sstables.add(SSTableReader.open(store, Descriptor.fromFile(new File(file.asText()))));
    }
    store.addSSTables(sstables);
    return null;
  }

  /**
   * Finds the candidate tokens, and resolves them in each way asked for. A way is given up, and
   * left out of the reply, once it has taken longer than an earlier one.
   */
  static Object plan(JsonNode command) throws IOException {
    ColumnFamilyStore store = Node.store(command);
    Map<String, Object> reply = new HashMap<>();
    long start = System.nanoTime();
    LongArrayList tokens = search(store, command);
    reply.put("search", (System.nanoTime() - start) / 1e9);
    reply.put("partitions", tokens.size());

    long limit = Long.MAX_VALUE / 2;
    for (JsonNode way : command.get("ways")) {
      start = System.nanoTime();
      LongArrayList offsets = new LongArrayList();
      for (SSTableReader sstable : store.getLiveSSTables()) {
        if (way.asText().equals("seeks")) resolveBySeeks(sstable, tokens, start + limit, offsets);
        else resolveByPass(sstable, tokens, offsets);
      }
      long elapsed = System.nanoTime() - start;
      if (elapsed >= limit) continue;
      limit = elapsed;
      long bytes = 0;
      for (int i = 0; i < offsets.size(); i += 2) bytes += offsets.get(i + 1) - offsets.get(i);
      reply.put(way.asText(), elapsed / 1e9);
      reply.put("data_bytes", bytes);
    }
    return reply;
  }

  private static LongArrayList search(ColumnFamilyStore store, JsonNode command)
      throws IOException {
    Map<String, Expression> expressions = new LinkedHashMap<>();
    for (JsonNode test : command.get("tests")) {
      String name = test.get(0).asText();
      var index = (StorageAttachedIndex) store.indexManager.getIndexByName(name);
      expressions
          .computeIfAbsent(name, unused -> Expression.create(index))
          .add(operator(test.get(1).asText()), index.termType().fromString(test.get(2).asText()));
    }

    var everything = DataRange.allData(store.getPartitioner()).keyRange();
    var read = PartitionRangeReadCommand.allDataRead(store.metadata(), command.get("now").asLong());
    var context = new QueryContext(read, NO_QUERY_TIMEOUT_MILLIS);
    var intersection = KeyRangeIntersectionIterator.builder(expressions.size(), 0);
    for (Expression expression : expressions.values()) {
      var indexes = expression.getIndex().view().match(expression);
      intersection.add(
          IndexSearchResultIterator.build(
              expression, List.of(), indexes, everything, context, false, () -> {}));
    }
    LongArrayList tokens = new LongArrayList();
    try (KeyRangeIterator keys = intersection.build()) {
      while (keys.hasNext()) {
        long token = keys.next().token().getLongValue();
        if (tokens.isEmpty() || tokens.get(tokens.size() - 1) != token) tokens.add(token);
      }
    }
    return tokens;
  }

  private static Operator operator(String symbol) {
    for (Operator operator : Operator.values()) {
      if (operator.toString().equals(symbol)) return operator;
    }
    throw new IllegalArgumentException("unknown operator " + symbol);
  }

  private static void resolveBySeeks(
      SSTableReader sstable, LongArrayList tokens, long deadline, LongArrayList offsets) {
    for (int at = 0; at < tokens.size() && System.nanoTime() < deadline; ) {
      List<Range<Token>> ranges = new ArrayList<>();
      for (; at < tokens.size() && ranges.size() < SEEKS_PER_CALL; at++) {
        ranges.add(new Range<>(new LongToken(tokens.get(at) - 1), new LongToken(tokens.get(at))));
      }
      for (var bounds : sstable.getPositionsForRanges(ranges)) {
        offsets.add(bounds.lowerPosition, bounds.upperPosition);
      }
    }
  }

  private static void resolveByPass(
      SSTableReader sstable, LongArrayList tokens, LongArrayList offsets) throws IOException {
    try (KeyReader keys = sstable.keyReader()) {
      for (int at = 0; at < tokens.size() && !keys.isExhausted(); ) {
        long token = sstable.getPartitioner().getToken(keys.key()).getLongValue();
        long start = keys.dataPosition();
        boolean more = keys.advance();
        while (at < tokens.size() && tokens.get(at) < token) at++;
        if (at < tokens.size() && tokens.get(at) == token) {
          offsets.add(start, more ? keys.dataPosition() : sstable.uncompressedLength());
        }
      }
    }
  }
}
