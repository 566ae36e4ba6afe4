package saiplan.client;

import java.io.Serializable;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import saiplan.v1.Split;

/** A split as an engine schedules it: a handle and hints, and none of its ranges. */
public final class Task implements Serializable {
  private static final long serialVersionUID = 1;

  private final Split split;
  private final int server;

  /** `server` is the place, in the connection's list, of the server to try first. */
  public Task(Split split, int server) {
    this.split = split;
    this.server = server;
  }

  public Split split() {
    return split;
  }

  public int server() {
    return server;
  }

  /** The hosts best placed to run it: its server's, and then its replicas. */
  public List<String> hosts(Connection connection) {
    List<String> servers = connection.servers();
    Stream<String> own =
        connection.isLocal() ? Stream.of() : Stream.of(servers.get(server % servers.size()));
    return Stream.concat(own, split.getReplicasList().stream())
        .map(Connection::host)
        .filter(host -> !host.isEmpty())
        .distinct()
        .collect(Collectors.toList());
  }
}
