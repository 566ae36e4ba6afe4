"""Runs the commands of the Spark and Flink guides, with nothing of saiplan's but the jar.

tests/e2e/test_guides.py runs the rest.
"""

import os
import re

import pytest

from harness.guides import OLDEST_IN_LISBON, ROWS, by_id, follow, printed_by
from sources.sidecar import Sidecar, SidecarNode
from sources.snapshots import PEOPLE
from support.paths import DIST, DOWNLOADS, QUICK_JVM, ROOT, connector_jar
from support.spark import install


@pytest.fixture
def home(tmp_path):
    (tmp_path / "client").symlink_to(ROOT / "client")
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / "dist").symlink_to(DIST)
    return tmp_path


@pytest.fixture
def on_spark(pytestconfig, tmp_path_factory):
    """The variables and replacements that run a guide on the release under test."""
    version, spark_home = pytestconfig.getoption("spark"), tmp_path_factory.mktemp("spark")
    variables = install(version, spark_home) | {"PATH": f"{spark_home / 'bin'}:{os.defpath}"}
    (spark_home / "conf" / "spark-defaults.conf").write_text(
        "spark.ui.enabled false\n"
        "spark.ui.showConsoleProgress false\n"
        f"spark.driver.extraJavaOptions {' '.join(QUICK_JVM)}\n"
    )
    return variables, [tuple(connector_jar("spark", each).name for each in ("3.5.0", version))]


def test_use_it_from_spark(home, on_spark):
    variables, jar = on_spark
    with Sidecar(home / "node", [SidecarNode("127.0.0.1", PEOPLE)]) as sidecar:
        steps = follow("use-it-from-spark.md", home, variables | {"SOURCE": sidecar.source()}, jar)
    assert sidecar.requests and not sidecar.snapshots()

    women = sum((row["age"] or 0) > 30 and row["gender"] == "female" for row in ROWS)
    assert f"{women} women" in steps[0].printed.splitlines()
    expected = [(str(row["id"]), str(row["age"])) for row in by_id(OLDEST_IN_LISBON)]
    (printed,) = map("\n".join, printed_by(steps, 'job.py "'))
    assert re.findall(r"\| *(\d+)\| *(\d+)\|", printed) == expected
    assert re.search(r"PushedFilters: .*Lisbon", printed)


def test_query_every_table_from_spark(home, on_spark):
    steps = follow("query-every-table-from-spark.md", home, *on_spark)
    assert f" {len(ROWS)}|" in steps[-1].printed


def test_use_it_from_flink(pytestconfig, home):
    version = pytestconfig.getoption("flink")
    (home / "lib").symlink_to(DOWNLOADS / f"flink-{version}")
    variables = {
        "FLINK_HOME": home,
        "PATH": f"{os.environ['JAVA_HOME']}/bin:{os.defpath}",
        "JDK_JAVA_OPTIONS": " ".join(QUICK_JVM),
    }
    jar = [tuple(connector_jar("flink", each).name for each in ("2.0", version))]
    steps = follow("use-it-from-flink.md", home, variables, jar)
    (one,) = (row for row in ROWS if row["email"] == "user1584@example.com")
    assert re.search(rf" {one['id']} \| +{one['age']} \|", steps[-1].printed)
