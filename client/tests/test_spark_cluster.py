"""A stock PySpark with the jar alone and no server, whose two executors read a bucket."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from itertools import count

import pytest

from harness.rpc import eventually
from oracle.truth import load
from sources import stores
from support import processes
from support.paths import QUICK_JVM
from support.spark import install, python_path, spark_jar

PEOPLE = load("people")
IDS = sorted(row["id"] for row in PEOPLE.typed_rows)

# Plans once. For each line of input it then gives every id, beside the executor that read it.
JOB = """
import json, sys
from pyspark.sql import SparkSession

spark = SparkSession.builder.config(map=json.loads(sys.argv[1])).getOrCreate()
people = spark.read.format("saiplan").options(plan_on_workers=True, splits=16).load(sys.argv[2])
rows = people.selectExpr("id", "java_method('java.lang.System', 'getProperty', 'user.dir')")
for _ in sys.stdin:
    print(json.dumps(rows.collect()), flush=True)
spark.stop()
"""


class Cluster:
    """The driver and the executors reach the store through a proxy each."""

    def __init__(self, process, log, of_driver, of_executors):
        self.process, self.log = process, log
        self.of_driver, self.of_executors = of_driver, of_executors

    def read(self, meanwhile=lambda: None):
        """Calls `meanwhile` while a task waits for some of Data.db. Gives each executor's rows."""
        reads = count()

        def on_request(method, path):
            if method == "GET" and path.endswith("Data.db") and next(reads) == 20:
                meanwhile()

        self.of_executors.fault = on_request
        print(file=self.process.stdin, flush=True)
        rows = json.loads(self.process.stdout.readline() or pytest.fail(self.log.read_text()))
        assert sorted(id for id, _ in rows) == IDS
        assert next(reads) > 20
        return Counter(executor for _, executor in rows)

    def engines(self):
        """By the executor that started each."""
        found = {processes.parent(pid): pid for pid in processes.engines_under(self.process.pid)}
        return {jvm: pid for jvm, pid in found.items() if processes.is_executor(jvm)}


@pytest.fixture
def cluster(pytestconfig, cleanup, tmp_path):
    version = pytestconfig.getoption("spark")
    of_driver = cleanup.enter_context(stores.seaweedfs(tmp_path))
    of_executors = stores.S3(of_driver.port, latency=0.02)
    cleanup.enter_context(stores._proxy(of_executors))
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.jars": shutil.copy(spark_jar(version), tmp_path),
        "spark.cores.max": 2,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.extraJavaOptions": " ".join(QUICK_JVM),
        "spark.executor.extraJavaOptions": " ".join(QUICK_JVM),
        "spark.executorEnv.AWS_ENDPOINT_URL": of_executors.environment["AWS_ENDPOINT_URL"],
    }
    environment = {
        "PATH": os.defpath,
        "XDG_CACHE_HOME": tmp_path / "cache",
        "JAVA_HOME": os.environ["JAVA_HOME"],
        **install(version, tmp_path),
        "PYTHONPATH": os.pathsep.join(python_path(tmp_path)),
        **of_driver.environment,
    }
    source = of_driver.upload(PEOPLE.folder, "people")
    with subprocess.Popen(
        [sys.executable, "-c", JOB, json.dumps(settings), source],
        cwd=tmp_path,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield Cluster(process, tmp_path / "spark.log", of_driver, of_executors)


def test_executors_share_the_work_and_lose_no_row(cluster):
    cluster.read()  # Spark's first tasks are slow, and unevenly so.
    by_driver = {name.rpartition("-")[2] for name, _ in cluster.of_driver.downloads()}
    assert "Statistics.db" in by_driver
    assert not [name for name in by_driver if name == "Index.db" or name.startswith("SAI")]
    assert [name for name, _ in cluster.of_executors.downloads() if name.endswith("Index.db")]

    shares = cluster.read().values()
    assert len(shares) == 2 and min(shares) > 0.3 * len(IDS)

    engines = cluster.engines()
    cluster.read(lambda: [os.kill(pid, signal.SIGKILL) for pid in engines.values()])
    assert "Lost task" not in cluster.log.read_text()
    successors = cluster.engines()
    assert (
        successors.keys() == engines.keys() and len({*successors.values(), *engines.values()}) == 4
    )

    executor, engine = successors.popitem()
    cluster.read(lambda: os.kill(executor, signal.SIGKILL))
    assert "Lost executor" in cluster.log.read_text()
    eventually(lambda: not processes.command(engine))
