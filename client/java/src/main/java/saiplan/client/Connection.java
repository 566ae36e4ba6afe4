package saiplan.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.grpc.ChannelCredentials;
import io.grpc.DecompressorRegistry;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.TlsChannelCredentials;
import io.grpc.okhttp.OkHttpChannelBuilder;
import io.grpc.stub.MetadataUtils;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.newsclub.net.unix.AFSocket;
import org.newsclub.net.unix.AFUNIXSocketFactory;

/**
 * Where the servers are and how to be let in, or that each JVM reads through its own {@link
 * Engine}. It prints only the addresses.
 */
public final class Connection implements Serializable {
  private static final long serialVersionUID = 1;
  private static final int READ_AHEAD_BYTES = 4 << 20;
  private static final int PING_SECONDS = 30;
  private static final int IDLE_SECONDS = 10;

  /** Stands in the list of servers for the engine of whichever JVM makes the call. */
  private static final String OWN_ENGINE = "local";

  private final boolean local;
  private final String[] servers;
  private final boolean tls;
  private final String authorities;
  private final String certificate;
  private final String key;
  private final String token;
  private final int retrySeconds;

  /** Each server is HOST:PORT. They must all see the same sources. */
  public static Builder to(List<String> servers) {
    return new Builder(servers, false);
  }

  /** With no server. Paths must be absolute, and the same wherever the connection is used. */
  public static Builder local() {
    return new Builder(List.of(OWN_ENGINE), true);
  }

  /** Certificates and keys are PEM text. Giving any turns TLS on. */
  public static final class Builder {
    private final List<String> servers;
    private final boolean local;
    private boolean tls;
    private String authorities;
    private String certificate;
    private String key;
    private String token;
    private int retrySeconds = 60;

    private Builder(List<String> servers, boolean local) {
      this.local = local;
      this.servers = servers;
    }

    /** Uses TLS, by default with the JVM's trusted authorities. */
    public Builder tls(boolean tls) {
      this.tls = tls;
      return this;
    }

    public Builder authorities(String pem) {
      authorities = pem;
      return this;
    }

    /** For mutual TLS. The key is unencrypted PKCS #8. */
    public Builder identity(String certificatePem, String keyPem) {
      certificate = certificatePem;
      key = keyPem;
      return this;
    }

    public Builder token(String bearerToken) {
      token = bearerToken;
      return this;
    }

    /** How long a call goes on trying the servers while none makes progress. */
    public Builder retrySeconds(int seconds) {
      retrySeconds = seconds;
      return this;
    }

    public Connection build() {
      return new Connection(this);
    }
  }

  private Connection(Builder builder) {
    local = builder.local;
    servers = builder.servers.toArray(new String[0]);
    authorities = builder.authorities;
    certificate = builder.certificate;
    key = builder.key;
    token = builder.token;
    retrySeconds = builder.retrySeconds;
    tls = builder.tls || authorities != null || certificate != null;
    require(servers.length > 0, "Give at least one server");
    require((certificate == null) == (key == null), "A TLS certificate and its key go together");
    require(
        key == null || key.contains("-----BEGIN PRIVATE KEY-----"),
        "The TLS key must be unencrypted PKCS #8: convert it with openssl pkcs8 -topk8 -nocrypt");
    require(token == null || token.matches("[!-~]+"), "A token is printable ASCII with no spaces");
    require(!local || (!tls && token == null), "TLS and a token are for a server: name one");
    for (String server : local ? new String[0] : servers) {
      require(
          server.matches("([\\w.-]+|\\[[\\p{XDigit}:.]+]):\\d{1,5}"),
          "A server is HOST:PORT, with no scheme, user or path");
      require(
          token == null || tls || host(server).matches("localhost|127(\\.\\d+){3}|::1"),
          "A token is sent to " + server + " only over TLS");
    }
  }

  public List<String> servers() {
    return List.of(servers);
  }

  /** Whether there is no server. */
  public boolean isLocal() {
    return local;
  }

  /** The host of HOST, HOST:PORT or [HOST]:PORT. */
  public static String host(String address) {
    return address.replaceFirst("^(?:\\[(.*)]|([^:]*))(?::\\d+)?$", "$1$2");
  }

  int retrySeconds() {
    return retrySeconds;
  }

  /** Starts this JVM's engine, if that is meant and none runs. */
  String address(int server) {
    return local ? Engine.address() : servers[server];
  }

  /** What an error calls the server. */
  String name(int server) {
    if (!local) {
      return servers[server];
    }
    // The JVM's name is PID@HOST.
    return "the engine of process " + ManagementFactory.getRuntimeMXBean().getName();
  }

  ManagedChannel open(String address) {
    OkHttpChannelBuilder channel =
        (local ? toEngine(address) : toServer(address))
            .maxInboundMessageSize(Integer.MAX_VALUE)
            .flowControlWindow(READ_AHEAD_BYTES)
            .keepAliveTime(PING_SECONDS, TimeUnit.SECONDS)
            .idleTimeout(IDLE_SECONDS, TimeUnit.SECONDS)
            .decompressorRegistry(DecompressorRegistry.emptyInstance())
            .disableServiceConfigLookUp()
            .disableRetry();
    if (token != null) {
      Metadata headers = new Metadata();
      headers.put(
          Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), "Bearer " + token);
      channel.intercept(MetadataUtils.newAttachHeadersInterceptor(headers));
    }
    return channel.build();
  }

  @Override
  public String toString() {
    return String.join(",", servers);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Connection && settings().equals(((Connection) other).settings());
  }

  @Override
  public int hashCode() {
    return Arrays.hashCode(servers);
  }

  private OkHttpChannelBuilder toServer(String address) {
    int port = Integer.parseInt(address.substring(address.lastIndexOf(':') + 1));
    return OkHttpChannelBuilder.forAddress(host(address), port, credentials());
  }

  /** The factory ignores the host and port. */
  private OkHttpChannelBuilder toEngine(String address) {
    // If its native library failed to load on gRPC's thread, the call would wait for ever.
    AFSocket.ensureSupported();
    return OkHttpChannelBuilder.forAddress("127.0.0.1", 1, credentials())
        .proxyDetector(target -> null)
        .socketFactory(
            new AFUNIXSocketFactory.FactoryArg(address.substring(Engine.SCHEME.length())));
  }

  private List<Object> settings() {
    return Arrays.asList(servers(), tls, authorities, certificate, key, token, retrySeconds);
  }

  private ChannelCredentials credentials() {
    if (!tls) {
      return InsecureChannelCredentials.create();
    }
    try {
      TlsChannelCredentials.Builder credentials = TlsChannelCredentials.newBuilder();
      if (authorities != null) {
        credentials.trustManager(stream(authorities));
      }
      if (certificate != null) {
        credentials.keyManager(stream(certificate), stream(key));
      }
      return credentials.build();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static InputStream stream(String text) {
    return new ByteArrayInputStream(text.getBytes(UTF_8));
  }

  private static void require(boolean condition, String message) {
    if (!condition) {
      throw new IllegalArgumentException(message);
    }
  }
}
