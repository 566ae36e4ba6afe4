package saiplan.flink;

import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.catalog.Catalog;
import org.apache.flink.table.catalog.CommonCatalogOptions;
import org.apache.flink.table.factories.CatalogFactory;

/** {@code CREATE CATALOG cass WITH ('type' = 'saiplan', ...)} */
@SuppressWarnings("deprecation") // In Flink 1.20 it extends an older kind of factory.
public final class SaiplanCatalogFactory implements CatalogFactory {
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
    return new SaiplanTableFactory().optionalOptions();
  }

  @Override
  public Catalog createCatalog(Context context) {
    Map<String, String> options = new HashMap<>(context.getOptions());
    options.remove(CommonCatalogOptions.CATALOG_TYPE.key());
    String database = options.remove(CommonCatalogOptions.DEFAULT_DATABASE_KEY);
    return new SaiplanCatalog(options, database);
  }
}
