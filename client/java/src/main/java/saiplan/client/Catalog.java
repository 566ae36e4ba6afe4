package saiplan.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.protobuf.util.Timestamps;
import java.net.URLEncoder;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.SortedMap;
import java.util.SortedSet;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import saiplan.v1.ListTablesRequest;
import saiplan.v1.ListTablesResponse;
import saiplan.v1.ListTablesResponse.Snapshot;

/**
 * The tables of one snapshot or backup, as a connector's catalog needs them. They are listed once,
 * and "latest" is then replaced by the name that it stands for. No table is pinned here, so a
 * source may have thousands.
 */
public final class Catalog {
  private static final String LATEST = "latest";
  private static final Pattern VERSION = Pattern.compile("(?<=[?&])(?:snapshot|backup)=([^&]*)");

  private final Options options;
  private final SortedMap<String, SortedSet<String>> tables = new TreeMap<>();
  private final Map<String, Catalog> versions = new HashMap<>();

  /** Lists the tables now. */
  public Catalog(Options given) {
    given.requireManyTables();
    List<ListTablesResponse.Table> found = list(given);
    for (ListTablesResponse.Table table : found) {
      tables.computeIfAbsent(table.getKeyspace(), name -> new TreeSet<>()).add(table.getTable());
    }
    Optional<String> latest =
        given.sources().stream().anyMatch(Catalog::isLatest)
            ? newest(snapshots(found))
            : Optional.empty();
    options = latest.map(name -> at(given, name)).orElse(given);
  }

  /** The tables of the snapshot or backup with this name, which may be "latest". */
  public synchronized Catalog version(String name) {
    return versions.computeIfAbsent(name, key -> new Catalog(at(options, name)));
  }

  /** The tables of the newest complete snapshot or backup that was made by this time. */
  public Catalog version(Instant time) {
    List<Snapshot> all = snapshots(list(at(options, null)));
    Set<String> unfit = new HashSet<>();
    for (Snapshot snapshot : all) {
      Instant made = Instant.ofEpochMilli(Timestamps.toMillis(snapshot.getTime()));
      if (!snapshot.getComplete() || !snapshot.hasTime() || made.isAfter(time)) {
        unfit.add(snapshot.getName());
      }
    }
    all.removeIf(snapshot -> unfit.contains(snapshot.getName()));
    return version(
        newest(all)
            .orElseThrow(
                () ->
                    new IllegalArgumentException(
                        "The source has no complete snapshot or backup from "
                            + time
                            + " or before")));
  }

  public List<String> keyspaces() {
    return List.copyOf(tables.keySet());
  }

  /** Empty if there is no such keyspace. */
  public List<String> tables(String keyspace) {
    return List.copyOf(tables.getOrDefault(keyspace, new TreeSet<>()));
  }

  /** The options that read this table, given by its exact names. */
  public Options options(String keyspace, String table) {
    return options.withTable(Table.quote(keyspace) + "." + Table.quote(table));
  }

  private static List<ListTablesResponse.Table> list(Options options) {
    return new SaiplanClient(options.connection())
        .listTables(ListTablesRequest.newBuilder().addAllSources(options.sources()).build())
        .getTablesList();
  }

  private static List<Snapshot> snapshots(List<ListTablesResponse.Table> tables) {
    List<Snapshot> snapshots = new ArrayList<>();
    tables.forEach(table -> snapshots.addAll(table.getSnapshotsList()));
    snapshots.removeIf(snapshot -> snapshot.getName().isEmpty());
    return snapshots;
  }

  private static Optional<String> newest(List<Snapshot> snapshots) {
    return snapshots.stream()
        .max(Comparator.comparing(Snapshot::getTime, Timestamps.comparator()))
        .map(Snapshot::getName);
  }

  private static boolean isLatest(String source) {
    return VERSION.matcher(source).results().anyMatch(found -> found.group(1).equals(LATEST));
  }

  /** With null, the sources name no snapshot or backup. */
  private static Options at(Options options, String version) {
    return options.withSources(
        options.sources().stream().map(source -> at(source, version)).collect(Collectors.toList()));
  }

  private static String at(String source, String version) {
    String rest =
        VERSION.matcher(source).replaceAll("").replaceAll("([?&])&", "$1").replaceAll("[?&]$", "");
    if (version == null) {
      return rest;
    }
    return rest
        + (rest.contains("?") ? "&" : "?")
        + (source.startsWith("medusa+") ? "backup=" : "snapshot=")
        + (Options.isUrl(source) ? URLEncoder.encode(version, UTF_8).replace("+", "%20") : version);
  }
}
