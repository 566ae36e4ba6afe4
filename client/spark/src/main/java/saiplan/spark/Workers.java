package saiplan.spark;

import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaSparkContext;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import saiplan.client.Connection;
import saiplan.client.Engine;
import saiplan.client.SaiplanClient;
import saiplan.client.Schedule;
import saiplan.v1.PlanRequest;

/** What the executors do when there is no server. */
final class Workers {
  private static final Logger LOG = LoggerFactory.getLogger(Workers.class);
  private static final Set<String> LOGGED = ConcurrentHashMap.newKeySet();

  /** With up to so many rounds of tasks, those that find nothing cost less than another job. */
  private static final int FEW_ROUNDS = 2;

  private Workers() {}

  /** For the driver or an executor. An engine that it starts keeps to that process's cores. */
  static SaiplanClient client(Connection connection) {
    if (connection.isLocal()) {
      SparkEnv process = SparkEnv.get();
      String master = process.conf().get("spark.master", "");
      String role = process.executorId().equals("driver") ? "driver" : "executor";
      Engine.limitCores(
          master.matches("local(\\[.*)?")
              ? SparkContext.getOrCreate().defaultParallelism()
              : process.conf().getInt("spark." + role + ".cores", Integer.MAX_VALUE));
    }
    return new SaiplanClient(connection);
  }

  /**
   * Slices that each make a task with no plan beforehand. There are none where a plan would pay: if
   * a filter may leave many of them empty, or if the options size the splits.
   */
  static List<PlanRequest> slicesToRead(SaiplanTable source, PlanRequest request, int slots) {
    int count = Schedule.sliceCount(source.table(), slots, Integer.MAX_VALUE);
    boolean filters = request.hasExpression() || !request.getFilter().isEmpty();
    if (!source.options().plansOnWorkers(source.table())
        || request.getSplitByCase() != PlanRequest.SplitByCase.SPLITBY_NOT_SET
        || (filters && count > FEW_ROUNDS * slots)) {
      return List.of();
    }
    return Schedule.slices(request.toBuilder().setSplitCount(count).build(), count);
  }

  /** An executor logs each warning once. */
  static void log(Schedule slice) {
    String table = slice.header().getKeyspace() + "." + slice.header().getTable();
    slice.warnings().stream()
        .map(line -> table + ": " + line)
        .filter(LOGGED::add)
        .forEach(LOG::warn);
  }

  /** Plans in a job of its own, whose tasks each take a slice of the ring. */
  static Schedule schedule(SaiplanTable source, PlanRequest request, int slots) {
    Connection connection = source.options().connection();
    List<PlanRequest> slices =
        Schedule.slices(request, Schedule.sliceCount(source.table(), slots, 1));
    int slotsEach = (slots + slices.size() - 1) / slices.size();
    return Schedule.join(
        JavaSparkContext.fromSparkContext(SparkContext.getOrCreate())
            .parallelize(slices, slices.size())
            .map(slice -> client(connection).scheduleSlice(slice, slotsEach))
            .setName("saiplan plans " + source.name())
            .collect());
  }
}
