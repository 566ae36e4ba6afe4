package saiplan.client;

import io.grpc.StatusRuntimeException;

/** A call that failed, with the server's message. */
public final class SaiplanException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final String code;

  SaiplanException(String server, StatusRuntimeException failure, String advice) {
    super(describe(server, failure) + advice, failure.getCause());
    this.code = failure.getStatus().getCode().name();
  }

  /** The name of the gRPC status, such as {@code INVALID_ARGUMENT}. */
  public String code() {
    return code;
  }

  private static String describe(String server, StatusRuntimeException failure) {
    String description = failure.getStatus().getDescription();
    String code = failure.getStatus().getCode().name();
    // Flight's errors repeat the code, for libraries that lose it.
    String message =
        description == null
            ? String.valueOf(failure.getCause())
            : description.replaceFirst("^" + code + ": ", "");
    return String.format("%s (%s from %s)", message, code, server);
  }
}
