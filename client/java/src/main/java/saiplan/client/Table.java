package saiplan.client;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import saiplan.v1.DescribeTableResponse;
import saiplan.v1.PlanRequest;
import saiplan.v1.ReadOptions;
import saiplan.v1.Selector;
import saiplan.v1.Selector.Function;

/** A table's columns, as a connector needs them. */
public final class Table implements Serializable {
  private static final long serialVersionUID = 1;

  private static final Map<Function, String> OF_CELLS =
      new EnumMap<>(
          Map.of(
              Function.FUNCTION_WRITETIME, "writetime",
              Function.FUNCTION_TTL, "ttl",
              Function.FUNCTION_MAXWRITETIME, "maxwritetime"));

  private final String name;
  private final long fileBytes;
  private final String[] warnings;

  /** The hidden ones too. */
  private final LinkedHashMap<String, Column> columns = new LinkedHashMap<>();

  private final ArrayList<String> shown = new ArrayList<>();
  private final HashMap<List<String>, Column> fieldsByPath = new HashMap<>();

  /** `request` is on that pin, and its read options choose the columns and types. */
  public static Table describe(SaiplanClient client, Pin pin, PlanRequest request) {
    return new Table(
        client.describe(pin),
        request.getRead().getColumnsList(),
        spellings -> {
          PlanRequest.Builder those = request.toBuilder();
          those.getReadBuilder().clearColumns().addAllColumns(spellings);
          return client.fields(those.build());
        });
  }

  /** Gives a field for each spelling, or those of SELECT * for none. */
  private interface Typer {
    List<Field> fields(List<String> spellings);
  }

  private Table(DescribeTableResponse description, List<String> chosen, Typer typer) {
    name = description.getKeyspace() + "." + description.getTable();
    fileBytes = description.getSstablesList().stream().mapToLong(s -> s.getFileBytes()).sum();
    warnings = Schedule.lines(description.getWarningsList()).toArray(new String[0]);
    addStored(description, typer.fields(List.of()));
    List<Column> stored = List.copyOf(columns.values());
    addToken(stored);
    addParts(stored, typer);
    choose(chosen.isEmpty() ? List.of("*") : chosen, stored, typer);
  }

  /** KEYSPACE.TABLE */
  public String name() {
    return name;
  }

  /** Stored bytes of Data.db, over all replicas. */
  public long fileBytes() {
    return fileBytes;
  }

  /** Those that hold for any plan of it, as lines for a log. */
  public List<String> warnings() {
    return List.of(warnings);
  }

  /** Those that the request named, or else those of SELECT *, in that order. */
  public List<Column> columns() {
    return shown.stream().map(columns::get).collect(Collectors.toList());
  }

  /** The others that can be read: token(k), writetime(c), maxwritetime(c), ttl(c) and c.field. */
  public List<Column> metadataColumns() {
    Map<String, Column> hidden = new LinkedHashMap<>(columns);
    shown.forEach(hidden::remove);
    return hidden.values().stream().filter(Column::isMetadata).collect(Collectors.toList());
  }

  /** By its exact name. Throws IllegalArgumentException if there is none. */
  public Column column(String columnName) {
    Column column = columns.get(columnName);
    if (column == null) {
      throw new IllegalArgumentException(
          String.format(
              "%s has no column '%s'. Its columns are %s",
              name, columnName, String.join(", ", shown)));
    }
    return column;
  }

  /** A column, or after its name the fields that lead into it. Null if no filter can read that. */
  public Column column(List<String> path) {
    return path.size() == 1 ? column(path.get(0)) : fieldsByPath.get(path);
  }

  /** Makes the request read these columns, or only count rows if there are none. */
  public void project(List<String> names, ReadOptions.Builder read) {
    read.clearColumns().setNoColumns(names.isEmpty());
    names.forEach(columnName -> read.addColumns(column(columnName).spelling()));
  }

  static String quote(String identifier) {
    return '"' + identifier.replace("\"", "\"\"") + '"';
  }

  private void addStored(DescribeTableResponse description, List<Field> fields) {
    Map<String, String> roles =
        description.getColumnsList().stream()
            .collect(Collectors.toMap(column -> column.getName(), column -> column.getRole()));
    for (Field field : fields) {
      String role = roles.get(field.name());
      boolean prunes =
          role.equals("partition_key")
              || description.getIndexesList().stream()
                  .anyMatch(i -> i.getKind().equals("sai") && i.getColumn().equals(field.name()));
      Selector selector = Selector.newBuilder().setColumn(field.name()).build();
      columns.put(field.name(), new Column(field, selector, quote(field.name()), role, prunes));
    }
  }

  private void addToken(List<Column> stored) {
    List<Column> key =
        stored.stream().filter(c -> c.role().equals("partition_key")).collect(Collectors.toList());
    String names = key.stream().map(Column::name).collect(Collectors.joining(", "));
    String spelling = key.stream().map(Column::spelling).collect(Collectors.joining(", "));
    Field field = new Field("token(" + names + ")", "bigint", Field.Kind.INTEGER, Long.BYTES);
    Selector selector = Selector.newBuilder().setFunction(Function.FUNCTION_TOKEN).build();
    columns.putIfAbsent(
        field.name(),
        new Column(field, selector, "token(" + spelling + ")", Column.METADATA, true));
  }

  /** Adds the times of cells, and the fields of user types. */
  private void addParts(List<Column> stored, Typer typer) {
    List<Selector> untyped = new ArrayList<>();
    for (Column column : stored) {
      Field field = column.field();
      boolean hasCells = column.role().equals("regular") || column.role().equals("static");
      if (hasCells && !field.cqlType().equals("counter")) {
        for (Function function : OF_CELLS.keySet()) {
          Selector selector = column.selector().toBuilder().setFunction(function).build();
          if (!field.children().isEmpty()) {
            untyped.add(selector); // It is a list if the column has a cell for each element.
          } else if (function == Function.FUNCTION_TTL) {
            addPart(selector, new Field("", "int", Field.Kind.INTEGER, Integer.BYTES));
          } else {
            addPart(selector, new Field("", "bigint", Field.Kind.INTEGER, Long.BYTES));
          }
        }
      }
      findFields(field, column.selector(), untyped);
    }
    if (untyped.isEmpty()) {
      return;
    }
    try {
      List<Field> fields =
          typer.fields(untyped.stream().map(s -> spell(s, true)).collect(Collectors.toList()));
      for (int i = 0; i < fields.size(); i++) {
        addPart(untyped.get(i), fields.get(i));
      }
    } catch (SaiplanException e) {
      if (!e.code().equals("INVALID_ARGUMENT")) { // A server of the first release reads none.
        throw e;
      }
    }
  }

  private static void findFields(Field struct, Selector selector, List<Selector> found) {
    if (!struct.isUserType()) {
      return;
    }
    for (Field field : struct.children()) {
      Selector inner =
          selector.toBuilder().setFunction(Function.FUNCTION_FIELD).addFields(field.name()).build();
      found.add(inner);
      findFields(field, inner, found);
    }
  }

  private void addPart(Selector selector, Field type) {
    Field field = type.named(spell(selector, false));
    boolean isField = selector.getFunction() == Function.FUNCTION_FIELD;
    boolean filters = isField || field.children().isEmpty();
    Column column =
        new Column(field, filters ? selector : null, spell(selector, true), Column.METADATA, false);
    columns.putIfAbsent(field.name(), column);
    if (isField) {
      fieldsByPath.put(path(selector), column);
    }
  }

  private static List<String> path(Selector selector) {
    List<String> path = new ArrayList<>(List.of(selector.getColumn()));
    path.addAll(selector.getFieldsList());
    return path;
  }

  private static String spell(Selector selector, boolean quoted) {
    String path =
        path(selector).stream().map(s -> quoted ? quote(s) : s).collect(Collectors.joining("."));
    String function = OF_CELLS.get(selector.getFunction());
    return function == null ? path : function + "(" + path + ")";
  }

  /** A CAST has its column's name, and so takes its place. */
  private void choose(List<String> chosen, List<Column> stored, Typer typer) {
    List<String> named = new ArrayList<>(chosen);
    named.removeIf("*"::equals);
    var fields = (named.isEmpty() ? List.<Field>of() : typer.fields(named)).iterator();
    var names = new LinkedHashSet<String>();
    for (String spelling : chosen) {
      if (spelling.equals("*")) {
        stored.forEach(column -> names.add(column.name()));
        continue;
      }
      Field field = fields.next();
      Column known = columns.get(field.name());
      String role = known == null ? Column.METADATA : known.role();
      // As text, a value no longer compares as it does on the server.
      boolean same = known != null && known.field().kind() == field.kind();
      columns.put(
          field.name(),
          new Column(
              field, same ? known.selector() : null, spelling, role, same && known.prunes()));
      names.add(field.name());
    }
    shown.addAll(names);
  }
}
