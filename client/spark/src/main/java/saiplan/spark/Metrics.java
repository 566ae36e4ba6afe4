package saiplan.spark;

import java.util.Arrays;
import org.apache.spark.sql.connector.metric.CustomMetric;
import org.apache.spark.sql.connector.metric.CustomSumMetric;
import org.apache.spark.sql.connector.metric.CustomTaskMetric;
import saiplan.client.Schedule;
import saiplan.v1.Sizes;

/** What a scan shows in Spark's SQL tab. Spark makes each metric by its class's name. */
public final class Metrics {
  private Metrics() {}

  static CustomMetric[] all() {
    return new CustomMetric[] {new Read(), new Skipped(), new Partitions(), new Ranges()};
  }

  static CustomTaskMetric[] ofTask(long bytesRead, CustomTaskMetric[] ofItsPlan) {
    CustomTaskMetric[] all = Arrays.copyOf(ofItsPlan, ofItsPlan.length + 1);
    all[ofItsPlan.length] = new Read().is(bytesRead);
    return all;
  }

  static CustomTaskMetric[] ofPlan(Schedule schedule, long skippedBytes) {
    return new CustomTaskMetric[] {
      new Skipped().is(skippedBytes),
      new Partitions().is(schedule.total(Sizes::getPartitions)),
      new Ranges().is(schedule.total(Sizes::getTokenRanges))
    };
  }

  public static final class Read extends Sum {
    public Read() {
      super("dataBytesRead", "Data.db bytes read");
    }
  }

  public static final class Skipped extends Sum {
    public Skipped() {
      super("dataBytesSkipped", "Data.db bytes skipped");
    }
  }

  public static final class Partitions extends Sum {
    public Partitions() {
      super("candidatePartitions", "candidate partitions");
    }
  }

  public static final class Ranges extends Sum {
    public Ranges() {
      super("tokenRanges", "token ranges");
    }
  }

  abstract static class Sum extends CustomSumMetric {
    private final String name;
    private final String description;

    Sum(String name, String description) {
      this.name = name;
      this.description = description;
    }

    @Override
    public String name() {
      return name;
    }

    @Override
    public String description() {
      return description;
    }

    CustomTaskMetric is(long value) {
      return new CustomTaskMetric() {
        @Override
        public String name() {
          return name;
        }

        @Override
        public long value() {
          return value;
        }
      };
    }
  }
}
