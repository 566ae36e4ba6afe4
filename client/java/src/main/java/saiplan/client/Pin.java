package saiplan.client;

import com.google.protobuf.ByteString;
import java.io.Serializable;
import java.util.Base64;
import java.util.List;
import saiplan.v1.PinResponse;
import saiplan.v1.PlanRequest;

/** Fixed snapshots, schema, ring and reference time, which every plan and server then reads. */
public final class Pin implements AutoCloseable, Serializable {
  private static final long serialVersionUID = 1;

  private final Connection connection;
  private final ByteString value;
  private final boolean owned;
  private final String table;
  private final PinResponse.Table[] tables;

  Pin(Connection connection, ByteString value, boolean owned) {
    this(connection, value, owned, "", List.of());
  }

  Pin(
      Connection connection,
      ByteString value,
      boolean owned,
      String table,
      List<PinResponse.Table> tables) {
    this.table = table;
    this.tables = tables.toArray(new PinResponse.Table[0]);
    this.connection = connection;
    this.value = value;
    this.owned = owned;
  }

  /** Takes up a pin from {@link #toBytes}. Closing the result releases it only if it is owned. */
  public static Pin restore(Connection connection, byte[] bytes, boolean owned) {
    return new Pin(connection, ByteString.copyFrom(bytes), owned);
  }

  /** A request for this data. */
  public PlanRequest.Builder request() {
    return PlanRequest.newBuilder().setPin(value).setTable(table);
  }

  /** The tables of a pin of many, if it was made here. Otherwise none. */
  public List<PinResponse.Table> tables() {
    return List.of(tables);
  }

  /**
   * One table of a pin of many, named TABLE or KEYSPACE.TABLE as in CQL. Closing the result
   * releases nothing.
   */
  public Pin table(String name) {
    return new Pin(connection, value, false, name, List.of());
  }

  public boolean owned() {
    return owned;
  }

  public byte[] toBytes() {
    return value.toByteArray();
  }

  /** What the option "pin" takes. */
  public String toBase64() {
    return Base64.getEncoder().encodeToString(toBytes());
  }

  /** Clears the snapshots that the pin made. If no server can, it warns: their TTL will. */
  @Override
  public void close() {
    if (!owned) {
      return;
    }
    boolean interrupted = Thread.interrupted(); // Else gRPC cancels the call at once.
    try {
      new SaiplanClient(connection).release(value);
    } catch (SaiplanException e) {
      System.getLogger(Pin.class.getName())
          .log(System.Logger.Level.WARNING, "A pin is left to its TTL: " + e.getMessage());
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }
}
