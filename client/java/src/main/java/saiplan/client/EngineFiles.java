package saiplan.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.LinkOption.NOFOLLOW_LINKS;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.WRITE;

import com.google.common.hash.Hashing;
import com.google.common.io.MoreFiles;
import com.google.common.io.RecursiveDeleteOption;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFileAttributes;
import java.nio.file.attribute.PosixFilePermission;
import java.nio.file.attribute.PosixFilePermissions;
import java.nio.file.attribute.UserPrincipal;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.zip.ZipEntry;
import java.util.zip.ZipInputStream;

/**
 * The engine's program and libraries. The jar holds them as a zip file, beside a listing with a
 * line of "CHECKSUM SIZE PATH" for each: see pack.py. Callers must hold {@link Engine}'s lock.
 */
final class EngineFiles {
  /** The system property that names a program to run in place of the jar's. */
  private static final String OWN_PROGRAM = "saiplan.engine";

  private static final String PROGRAM = "bin/saiplan-full";
  private static final Set<PosixFilePermission> PRIVATE =
      PosixFilePermissions.fromString("rwx------");
  private static final String PLATFORM =
      System.getProperty("os.name").toLowerCase(Locale.ROOT)
          + "-"
          + System.getProperty("os.arch").replace("amd64", "x86_64");
  private static final String RESOURCE = "/saiplan/engine/" + PLATFORM;

  private static String version;

  private EngineFiles() {}

  /** The same for two jars if they run the same engine. */
  static String version() {
    if (version == null) {
      String own = System.getProperty(OWN_PROGRAM);
      version =
          Hashing.sha256()
              .hashString(own != null ? own : listing(), UTF_8)
              .toString()
              .substring(48);
    }
    return version;
  }

  /** Unpacks the files, unless this user has them whole on this machine. */
  static Path program() {
    String own = System.getProperty(OWN_PROGRAM);
    if (own != null) {
      return Path.of(own);
    }
    List<String> failures = new ArrayList<>();
    String cache = System.getenv().getOrDefault("XDG_CACHE_HOME", "");
    Path temporary = Path.of(System.getProperty("java.io.tmpdir")).toAbsolutePath();
    for (Path place :
        List.of(
            Path.of(cache.isEmpty() ? System.getProperty("user.home") + "/.cache" : cache)
                .resolve("saiplan-engine"),
            temporary.resolve("saiplan-engine-" + System.getProperty("user.name")))) {
      try {
        if (place.isAbsolute()) { // The home of a user with no account is "?".
          return unpackedIn(place, temporary);
        }
      } catch (IOException e) {
        failures.add(place + ": " + e);
      }
    }
    throw new IllegalStateException(
        "The saiplan engine cannot be unpacked. Set XDG_CACHE_HOME to a folder from which this user"
            + " may run programs. "
            + String.join("; ", failures));
  }

  private static Path unpackedIn(Path place, Path temporary) throws IOException {
    Files.createDirectories(place, PosixFilePermissions.asFileAttribute(PRIVATE));
    var found = Files.readAttributes(place, PosixFileAttributes.class, NOFOLLOW_LINKS);
    if (!found.owner().equals(user(temporary)) || !found.permissions().equals(PRIVATE)) {
      throw new IOException("it is not a folder that is private to this user");
    }
    Path folder = place.resolve(version());
    // A lock on a channel would end with an interrupt of this thread.
    boolean interrupted = Thread.interrupted();
    try (FileChannel lock = FileChannel.open(place.resolve(version() + ".lock"), CREATE, WRITE)) {
      lock.lock();
      if (!isWhole(folder)) {
        unpack(folder);
      }
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
    if (!Files.isExecutable(folder.resolve(PROGRAM))) {
      throw new IOException("its file system runs no programs");
    }
    return folder.resolve(PROGRAM);
  }

  /** A JVM may have been killed while it unpacked, and a cleaner of old files may have come by. */
  private static boolean isWhole(Path folder) {
    return listing()
        .lines()
        .map(line -> line.split(" ", 3))
        .allMatch(file -> folder.resolve(file[2]).toFile().length() == Long.parseLong(file[1]));
  }

  private static void unpack(Path folder) throws IOException {
    Path draft = folder.resolveSibling(folder.getFileName() + ".part");
    delete(draft);
    try (var zip = new ZipInputStream(resource(".zip"))) {
      for (ZipEntry entry; (entry = zip.getNextEntry()) != null; ) {
        Path file = draft.resolve(entry.getName());
        Files.createDirectories(file.getParent());
        Files.copy(zip, file);
      }
    }
    Files.setPosixFilePermissions(draft.resolve(PROGRAM), PRIVATE);
    delete(folder);
    Files.move(draft, folder);
  }

  private static void delete(Path folder) throws IOException {
    if (Files.exists(folder)) {
      MoreFiles.deleteRecursively(folder, RecursiveDeleteOption.ALLOW_INSECURE);
    }
  }

  /** Java has no call for it that works in a container whose user has no account. */
  private static UserPrincipal user(Path temporary) throws IOException {
    Path file = Files.createTempFile(temporary, "saiplan", null);
    try {
      return Files.getOwner(file);
    } finally {
      Files.delete(file);
    }
  }

  private static String listing() {
    try (InputStream text = resource(".txt")) {
      return new String(text.readAllBytes(), UTF_8);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static InputStream resource(String ending) {
    InputStream stream = EngineFiles.class.getResourceAsStream(RESOURCE + ending);
    if (stream == null) {
      throw new IllegalStateException(
          String.format(
              "This jar holds no saiplan engine for %s. Give the option 'server', or name a build"
                  + " of saiplan-full in the system property %s",
              PLATFORM, OWN_PROGRAM));
    }
    return stream;
  }
}
