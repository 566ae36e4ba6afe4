package saiplan.spark;

import java.util.List;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaSparkContext;
import saiplan.client.Connection;
import saiplan.client.Engine;
import saiplan.client.SaiplanClient;
import saiplan.client.Schedule;
import saiplan.v1.PlanRequest;

/** What the executors do when there is no server. */
final class Workers {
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
