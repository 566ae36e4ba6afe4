package saiplan.client;

import com.google.protobuf.ByteString;
import com.google.protobuf.CodedInputStream;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.MessageOrBuilder;
import com.google.protobuf.util.JsonFormat;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.Marshaller;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.Status;
import io.grpc.protobuf.ProtoUtils;
import io.grpc.stub.ClientCalls;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.util.Iterator;
import java.util.List;
import saiplan.v1.PlanRequest;
import saiplan.v1.ReadTicket;
import saiplan.wire.v1.Flight.Descriptor;
import saiplan.wire.v1.Flight.SchemaResult;
import saiplan.wire.v1.Flight.Ticket;

/** The two Arrow Flight calls that the client makes, on the planner's channel and status codes. */
final class Flight {
  /** The continuation marker and the length. */
  private static final int IPC_PREFIX_BYTES = 8;

  private static final MethodDescriptor<Descriptor, SchemaResult> GET_SCHEMA =
      method(
          "GetSchema",
          MethodType.UNARY,
          ProtoUtils.marshaller(Descriptor.getDefaultInstance()),
          ProtoUtils.marshaller(SchemaResult.getDefaultInstance()));

  private static final MethodDescriptor<Ticket, Data> DO_GET =
      method(
          "DoGet",
          MethodType.SERVER_STREAMING,
          ProtoUtils.marshaller(Ticket.getDefaultInstance()),
          new DataMarshaller());

  private Flight() {}

  /** A FlightData whose parts are views of the one array that it arrived in. */
  static final class Data {
    ByteBuffer header = ByteBuffer.allocate(0);
    ByteBuffer metadata = header;
    ByteBuffer body = header;
  }

  static List<Field> getSchema(Channel channel, PlanRequest request) {
    Descriptor descriptor =
        Descriptor.newBuilder()
            .setType(Descriptor.Type.TYPE_COMMAND)
            .setCommand(json(request))
            .build();
    ByteString schema =
        ClientCalls.blockingUnaryCall(channel, GET_SCHEMA, CallOptions.DEFAULT, descriptor)
            .getSchema();
    return Field.parseSchema(ByteBuffer.wrap(schema.substring(IPC_PREFIX_BYTES).toByteArray()));
  }

  static Iterator<Data> doGet(Channel channel, ReadTicket read) {
    ByteString ticket = read.hasResumeAfter() ? json(read) : read.getHandle();
    return ClientCalls.blockingServerStreamingCall(
        channel, DO_GET, CallOptions.DEFAULT, Ticket.newBuilder().setTicket(ticket).build());
  }

  private static ByteString json(MessageOrBuilder message) {
    try {
      return ByteString.copyFromUtf8(
          JsonFormat.printer().omittingInsignificantWhitespace().print(message));
    } catch (InvalidProtocolBufferException e) {
      throw new IllegalArgumentException(e);
    }
  }

  private static <I, O> MethodDescriptor<I, O> method(
      String name, MethodType type, Marshaller<I> request, Marshaller<O> response) {
    return MethodDescriptor.newBuilder(request, response)
        .setFullMethodName("arrow.flight.protocol.FlightService/" + name)
        .setType(type)
        .build();
  }

  /** Copies a batch once, where the generated parser would thrice. */
  private static final class DataMarshaller implements Marshaller<Data> {
    @Override
    public Data parse(InputStream stream) {
      try {
        // gRPC's streams of uncompressed messages know their length, and we accept no others.
        byte[] bytes = new byte[stream.available()];
        stream.readNBytes(bytes, 0, bytes.length);
        CodedInputStream input = CodedInputStream.newInstance(bytes);
        Data data = new Data();
        for (int tag = input.readTag(); tag != 0; tag = input.readTag()) {
          int size = input.readRawVarint32();
          ByteBuffer value = ByteBuffer.wrap(bytes, input.getTotalBytesRead(), size).slice();
          input.skipRawBytes(size);
          int field = tag >>> 3;
          if (field == saiplan.wire.v1.Flight.Data.HEADER_FIELD_NUMBER) {
            data.header = value;
          } else if (field == saiplan.wire.v1.Flight.Data.APP_METADATA_FIELD_NUMBER) {
            data.metadata = value;
          } else if (field == saiplan.wire.v1.Flight.Data.BODY_FIELD_NUMBER) {
            data.body = value;
          }
        }
        return data;
      } catch (IOException e) {
        throw Status.INTERNAL.withDescription("Malformed FlightData").asRuntimeException();
      }
    }

    @Override
    public InputStream stream(Data value) {
      throw new UnsupportedOperationException("Rows are only received");
    }
  }
}
