package saiplan.oracle;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;
import org.apache.cassandra.db.Keyspace;
import org.apache.cassandra.db.marshal.AbstractType;
import org.apache.cassandra.schema.CQLTypeParser;
import org.apache.cassandra.transport.ProtocolVersion;
import org.apache.cassandra.utils.ByteBufferUtil;

/** Prints values that another release selected, as this one's SELECT JSON would. */
final class Json {
  /** Takes a CQL type, and serialized values in hexadecimal. */
  static Object print(JsonNode command) {
    String keyspace = command.get("keyspace").asText();
    AbstractType<?> type =
        CQLTypeParser.parse(
            keyspace, command.get("type").asText(), Keyspace.open(keyspace).getMetadata().types);
    List<String> texts = new ArrayList<>();
    for (JsonNode value : command.get("values")) {
      texts.add(
          type.toJSONString(ByteBufferUtil.hexToBytes(value.asText()), ProtocolVersion.CURRENT));
    }
    return texts;
  }
}
