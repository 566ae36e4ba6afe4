package saiplan.flink;

import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.util.function.BiConsumerWithException;
import org.apache.flink.util.function.FunctionWithException;

/** The versioned form of checkpointed state, which holds no address or credential. */
final class Serializer<T> implements SimpleVersionedSerializer<T> {
  private static final int VERSION = 1;

  private final BiConsumerWithException<T, DataOutput, IOException> write;
  private final FunctionWithException<DataInput, T, IOException> read;

  Serializer(
      BiConsumerWithException<T, DataOutput, IOException> write,
      FunctionWithException<DataInput, T, IOException> read) {
    this.write = write;
    this.read = read;
  }

  @Override
  public int getVersion() {
    return VERSION;
  }

  @Override
  public byte[] serialize(T value) throws IOException {
    DataOutputSerializer out = new DataOutputSerializer(256);
    write.accept(value, out);
    return out.getCopyOfBuffer();
  }

  @Override
  public T deserialize(int version, byte[] bytes) throws IOException {
    if (version != VERSION) {
      throw new IOException(
          "The saiplan state has version " + version + ", and this connector reads " + VERSION);
    }
    return read.apply(new DataInputDeserializer(bytes));
  }

  static void writeBytes(byte[] bytes, DataOutput out) throws IOException {
    out.writeInt(bytes.length);
    out.write(bytes);
  }

  static byte[] readBytes(DataInput in) throws IOException {
    return readBytes(in.readInt(), in);
  }

  static byte[] readBytes(int size, DataInput in) throws IOException {
    byte[] bytes = new byte[size];
    in.readFully(bytes);
    return bytes;
  }
}
