package saiplan.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;

/**
 * The child process that reads for a JVM that has no server. It starts on first use, and again
 * after a crash. It ends when its standard input does, so it cannot outlive the JVM.
 */
public final class Engine {
  /** Starts the line that the engine prints when it is ready. */
  static final String SCHEME = "unix:";

  /**
   * Flink loads this class anew for each job. So that they share one engine, its address is in a
   * system property, and their lock is this interned string.
   */
  private static final String RUNNING = "saiplan.engine.running";

  /** The engine runs one request at a time for each so much of its memory. */
  private static final long REQUEST_BYTES = 64 << 20;

  private static final int LEAST_REQUESTS = 4;

  private static volatile int cores = Integer.MAX_VALUE;

  private Engine() {}

  /** Gives an engine that starts after this call no more than so many threads. */
  public static void limitCores(int most) {
    cores = Math.max(1, most);
  }

  /** The address of the running engine. Throws IllegalStateException if none can be started. */
  static String address() {
    synchronized (RUNNING) {
      String property = RUNNING + "." + EngineFiles.version();
      String address = System.getProperty(property);
      return address != null ? address : start(property);
    }
  }

  private static String start(String property) {
    ProcessBuilder command = new ProcessBuilder(command()).redirectErrorStream(true);
    CompletableFuture<String> ready = new CompletableFuture<>();
    // Linux takes the thread that starts a process for its parent, so that thread must last.
    Thread watcher = new Thread(() -> run(command, property, ready), "saiplan-engine");
    watcher.setDaemon(true);
    watcher.start();
    try {
      return ready.join();
    } catch (CompletionException e) {
      throw new IllegalStateException(
          "The saiplan engine did not start: " + e.getCause().getMessage(), e.getCause());
    }
  }

  /** Returns when the engine has ended. */
  private static void run(
      ProcessBuilder command, String property, CompletableFuture<String> ready) {
    StringBuilder complaints = new StringBuilder();
    String address = null;
    try {
      Process process = command.start();
      var output = new BufferedReader(new InputStreamReader(process.getInputStream(), UTF_8));
      for (String line; (line = output.readLine()) != null; ) {
        if (address == null && line.startsWith(SCHEME)) {
          address = line;
          System.setProperty(property, address);
          ready.complete(address);
          System.err.print(complaints);
        } else if (address == null) {
          complaints.append(line).append('\n');
        } else {
          System.err.println(line);
        }
      }
      throw new IOException(complaints + "It ended with the code " + process.waitFor());
    } catch (IOException | InterruptedException | RuntimeException e) {
      if (!ready.completeExceptionally(e)) {
        System.getProperties().remove(property, address);
        System.err.println("The saiplan engine has stopped. The next call starts another.");
        File socket = new File(address.substring(SCHEME.length()));
        socket.delete();
        socket.getParentFile().delete();
      }
    }
  }

  private static List<String> command() {
    Path program = EngineFiles.program();
    List<String> command = new ArrayList<>(List.of(program.toString(), "engine"));
    int threads = Math.min(cores, Runtime.getRuntime().availableProcessors());
    if (System.getenv("SAIPLAN_THREADS") == null) {
      command.addAll(List.of("--threads", Integer.toString(threads)));
    }
    if (System.getenv("SAIPLAN_MEMORY") == null) {
      command.addAll(List.of("--memory", (memoryBytes(threads) >> 20) + "MiB"));
    }
    return command;
  }

  /** A quarter of the heap's size, within half of what the heap leaves of the container. */
  @SuppressWarnings("deprecation") // Its successor came with Java 14.
  private static long memoryBytes(int threads) {
    long heap = Runtime.getRuntime().maxMemory();
    long container =
        ManagementFactory.getPlatformMXBean(com.sun.management.OperatingSystemMXBean.class)
            .getTotalPhysicalMemorySize();
    long usual = Math.max(heap / 4, Math.max(threads, LEAST_REQUESTS) * REQUEST_BYTES);
    return Math.max(REQUEST_BYTES, Math.min(usual, (container - heap) / 2));
  }
}
