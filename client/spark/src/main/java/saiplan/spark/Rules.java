package saiplan.spark;

import java.lang.reflect.Field;
import java.util.Collections;
import java.util.Set;
import java.util.WeakHashMap;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.Function1;

/**
 * Adds rules to a session that already runs, for what Spark's connector API cannot express. The
 * setting spark.sql.extensions would do the same, but users would have to know of it. Each rule
 * changes only plans that read through saiplan. No result depends on any.
 */
final class Rules {
  private static final Logger LOG = LoggerFactory.getLogger(Rules.class);
  private static final Set<Object> EXTENDED = Collections.newSetFromMap(new WeakHashMap<>());

  private Rules() {}

  /** Must not fail: Spark makes the provider whenever it looks for any data source. */
  static synchronized void install() {
    SparkSession.getActiveSession()
        .orElse(SparkSession::getDefaultSession)
        .foreach(Rules::installIn);
  }

  private static Void installIn(SparkSession session) {
    try {
      // Spark 4 has this method in a subclass.
      Object extensions = session.getClass().getMethod("extensions").invoke(session);
      if (EXTENDED.add(extensions)) {
        ((SparkSessionExtensions) extensions).injectPreCBORule(s -> rule(JoinPruning::apply));
      }
      // The optimizer asks for its extensions each time. The analyzer has done so once and for all.
      Object analyzer = session.sessionState().analyzer();
      if (EXTENDED.add(analyzer)) {
        Field rules = analyzer.getClass().getDeclaredField("extendedResolutionRules");
        rules.setAccessible(true);
        @SuppressWarnings("unchecked")
        var present = (scala.collection.Iterable<Rule<LogicalPlan>>) rules.get(analyzer);
        rules.set(analyzer, present.toList().$colon$colon(rule(Resolution::apply)));
      }
    } catch (ReflectiveOperationException | RuntimeException | LinkageError e) {
      warn(e);
    }
    return null;
  }

  private static Rule<LogicalPlan> rule(Function1<LogicalPlan, LogicalPlan> change) {
    return new Rule<LogicalPlan>() {
      @Override
      public LogicalPlan apply(LogicalPlan plan) {
        try {
          return change.apply(plan);
        } catch (LinkageError e) {
          warn(e);
          return plan;
        }
      }
    };
  }

  private static synchronized void warn(Throwable cause) {
    if (EXTENDED.add(LOG)) {
      LOG.warn("On this Spark, joins may prune less, and views may show no hidden column", cause);
    }
  }
}
