"""Runs the commands of the Spark guide on a stock Spark. tests/e2e/test_guides.py runs the rest."""

import os
import re

from harness.guides import OLDEST_IN_LISBON, ROWS, by_id, follow, printed_by
from sources.sidecar import Sidecar, SidecarNode
from sources.snapshots import PEOPLE
from support.paths import DIST, QUICK_JVM, ROOT
from support.spark import install, spark_jar


def test_use_it_from_spark(pytestconfig, tmp_path, tmp_path_factory):
    version, spark_home = pytestconfig.getoption("spark"), tmp_path_factory.mktemp("spark")
    variables = install(version, spark_home)
    variables["PATH"] = f"{spark_home / 'bin'}:{os.environ['PATH']}"
    (spark_home / "conf" / "spark-defaults.conf").write_text(
        "spark.ui.enabled false\n"
        "spark.ui.showConsoleProgress false\n"
        f"spark.driver.extraJavaOptions {' '.join(QUICK_JVM)}\n"
    )
    (tmp_path / "client").symlink_to(ROOT / "client")
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / "dist").symlink_to(DIST)
    jar = [] if version.startswith("3.5.") else [(spark_jar("3.5.0").name, spark_jar(version).name)]

    with Sidecar(tmp_path / "node", [SidecarNode("127.0.0.1", PEOPLE)]) as sidecar:
        variables["SOURCE"] = sidecar.source()
        steps = follow("use-it-from-spark.md", tmp_path, variables, jar)
    assert sidecar.requests and not sidecar.snapshots()

    women = sum((row["age"] or 0) > 30 and row["gender"] == "female" for row in ROWS)
    assert f"{women} women" in steps[0].printed.splitlines()
    expected = [(str(row["id"]), str(row["age"])) for row in by_id(OLDEST_IN_LISBON)]
    on_the_demo, through_sidecar = map("\n".join, printed_by(steps, 'job.py "'))
    for printed in (on_the_demo, through_sidecar):
        assert re.findall(r"\| *(\d+)\| *(\d+)\|", printed) == expected
        assert re.search(r"PushedFilters: .*Lisbon", printed)
