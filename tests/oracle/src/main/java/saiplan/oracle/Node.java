package saiplan.oracle;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.cassandra.cql3.ColumnSpecification;
import org.apache.cassandra.cql3.QueryProcessor;
import org.apache.cassandra.cql3.UntypedResultSet;
import org.apache.cassandra.db.ColumnFamilyStore;
import org.apache.cassandra.db.Keyspace;
import org.apache.cassandra.db.lifecycle.LifecycleTransaction;
import org.apache.cassandra.index.Index;
import org.apache.cassandra.index.SecondaryIndexManager;
import org.apache.cassandra.service.StorageService;
import org.apache.cassandra.utils.ByteBufferUtil;
import org.apache.cassandra.utils.CounterId;

/** The commands that every release can run. */
final class Node {
  private static final long PATIENCE_MINUTES = 2;

  static ColumnFamilyStore store(JsonNode command) {
    return Keyspace.open(command.get("keyspace").asText())
        .getColumnFamilyStore(command.get("table").asText());
  }

  /** Runs statements, and returns the rows of the last, each value in hexadecimal. */
  static Object cql(JsonNode command) throws Exception {
    JsonNode statements = command.get("statements");
    return command.hasNonNull("now")
        ? TestTime.at(command.get("now").asLong(), () -> execute(statements))
        : execute(statements);
  }

  private static List<List<String>> execute(JsonNode statements) {
    UntypedResultSet result = null;
    for (JsonNode statement : statements) {
      try {
        result = QueryProcessor.executeOnceInternal(statement.asText());
      } catch (RuntimeException failure) {
        throw new IllegalArgumentException(
            String.format("%s, in %.500s", failure, statement.asText()), failure);
      }
    }
    return result == null ? Collections.emptyList() : hexRows(result);
  }

  static List<List<String>> hexRows(UntypedResultSet result) {
    List<List<String>> rows = new ArrayList<>();
    for (UntypedResultSet.Row row : result) {
      List<String> values = new ArrayList<>();
      for (ColumnSpecification column : row.getColumns()) {
        ByteBuffer value = row.getBytes(column.name.toString());
        values.add(value == null ? null : ByteBufferUtil.bytesToHex(value));
      }
      rows.add(values);
    }
    return rows;
  }

  /** The names of the columns that SELECT * gives. */
  static Object columns(JsonNode command) {
    String table = command.get("keyspace").asText() + "." + command.get("table").asText();
    List<String> names = new ArrayList<>();
    for (ColumnSpecification column :
        QueryProcessor.executeOnceInternal("SELECT * FROM " + table + " LIMIT 1").metadata()) {
      names.add(column.name.toString());
    }
    return names;
  }

  static Object flush(JsonNode command) throws Exception {
    StorageService.instance.forceKeyspaceFlush(
        command.get("keyspace").asText(), command.get("table").asText());
    return null;
  }

  static Object compact(JsonNode command) {
    store(command).forceMajorCompaction();
    LifecycleTransaction.waitForDeletions();
    return null;
  }

  static Object snapshot(JsonNode command) throws Exception {
    StorageService.instance.takeTableSnapshot(
        command.get("keyspace").asText(),
        command.get("table").asText(),
        command.get("tag").asText());
    return null;
  }

  static Object rebuild(JsonNode command) {
    store(command)
        .indexManager
        .rebuildIndexesBlocking(Collections.singleton(command.get("index").asText()));
    return null;
  }

  static Object awaitIndexes(JsonNode command) throws Exception {
    SecondaryIndexManager indexes = store(command).indexManager;
    long deadline = System.nanoTime() + TimeUnit.MINUTES.toNanos(PATIENCE_MINUTES);
    for (Index index : indexes.listIndexes()) {
      String name = index.getIndexMetadata().name;
      while (!indexes.isIndexQueryable(index) || indexes.isIndexBuilding(name)) {
        if (System.nanoTime() > deadline) throw new TimeoutException(name + " is not built");
        Thread.sleep(5);
      }
    }
    return null;
  }

  /** Later increments go to the shard of another replica. The counter cache must be off. */
  @SuppressWarnings("unchecked")
  static Object setCounterId(int number) throws Exception {
    Object holder =
        Reflection.field(Class.forName(CounterId.class.getName() + "$LocalId"), "instance");
    ((AtomicReference<CounterId>) Reflection.field(holder, "current"))
        .set(CounterId.fromInt(number));
    return null;
  }

  /** Does what `nodetool compressiondictionary train --force` does, and waits. Needs 6.0. */
  static Object trainDictionary(JsonNode command) throws Exception {
    Object manager = Reflection.call(store(command), "compressionDictionaryManager");
    Object earlier = Reflection.call(manager, "getCurrent");
    Reflection.call(manager, "train", true, Collections.emptyMap());
    long deadline = System.nanoTime() + TimeUnit.MINUTES.toNanos(PATIENCE_MINUTES);
    while (Reflection.call(manager, "getCurrent") == earlier) {
      String state = Reflection.call(manager, "getTrainingState").toString();
      if (state.contains("FAILED") || System.nanoTime() > deadline) {
        throw new IllegalStateException("no dictionary was trained: " + state);
      }
      Thread.sleep(5);
    }
    return null;
  }

  /** Does what `nodetool cms initialize` does. After an upgrade to 6.0, schema changes need it. */
  static Object initializeCms() throws Exception {
    Class<?> service = Class.forName("org.apache.cassandra.tcm.ClusterMetadataService");
    Object instance = Reflection.call(service, "instance");
    return Reflection.call(instance, "upgradeFromGossip", Collections.emptyList());
  }

  static Object setLocale(String language) {
    Locale.setDefault(Locale.forLanguageTag(language));
    return null;
  }

  static Object drain() throws Exception {
    StorageService.instance.drain();
    return null;
  }
}
