package saiplan.flink;

import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.factories.FactoryUtil;
import org.apache.flink.table.types.logical.RowType;
import saiplan.client.Options;
import saiplan.client.Table;

/** {@code 'connector' = 'saiplan'} */
public final class SaiplanTableFactory implements DynamicTableSourceFactory {
  private final Map<String, String> common;
  private final Function<Map<String, String>, Table> describer;

  public SaiplanTableFactory() {
    this(Map.of(), SaiplanTableFactory::describe);
  }

  /** For the tables of a catalog, which all have the `common` options. */
  SaiplanTableFactory(Map<String, String> common, Function<Map<String, String>, Table> describer) {
    this.common = common;
    this.describer = describer;
  }

  @Override
  public String factoryIdentifier() {
    return "saiplan";
  }

  @Override
  public Set<ConfigOption<?>> requiredOptions() {
    return Set.of();
  }

  @Override
  public Set<ConfigOption<?>> optionalOptions() {
    return Stream.concat(
            Options.NAMES.stream().map(n -> option(n)),
            Stream.<ConfigOption<?>>of(FactoryUtil.SOURCE_PARALLELISM))
        .collect(Collectors.toSet());
  }

  @Override
  public DynamicTableSource createDynamicTableSource(Context context) {
    Map<String, String> given = new HashMap<>(common);
    given.putAll(context.getCatalogTable().getOptions());
    Integer parallelism = Configuration.fromMap(given).get(FactoryUtil.SOURCE_PARALLELISM);
    Options options = parse(given);
    Table table = describer.apply(given);
    RowType rowType = (RowType) context.getPhysicalRowDataType().getLogicalType();
    // A column that is only filtered by must suit its declared type too.
    new RowConverter(table, rowType);
    return new SaiplanTableSource(options, table, rowType, parallelism);
  }

  /** Leaves out the options that Flink itself acts on. */
  static Options parse(Map<String, String> all) {
    Map<String, String> given = new HashMap<>(all);
    given.keySet().removeIf(key -> key.startsWith("scan.watermark."));
    given.remove(FactoryUtil.CONNECTOR.key());
    given.remove(FactoryUtil.SOURCE_PARALLELISM.key());
    return new Options(given);
  }

  static Table describe(Map<String, String> options) {
    return SaiplanSource.describe(parse(options));
  }

  private static ConfigOption<?> option(String name) {
    return ConfigOptions.key(name.replace('_', '-')).stringType().noDefaultValue();
  }
}
