import os
import shutil
import signal
from contextlib import ExitStack

import pytest

from harness.command import Saiplan
from oracle.truth import FIXTURES
from support.faults import Relay
from support.flink import Flink
from support.paths import QUICK_JVM
from support.spark import spark_session

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def pytest_addoption(parser):
    parser.addoption("--spark", help="the release, as fetched by make")
    parser.addoption("--flink", help="the release, as fetched by make")


@pytest.fixture(scope="session")
def user_cache(tmp_path_factory):
    """Where the session's JVMs unpack their engine, and where that keeps its cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("user_cache")))
        yield folder


def serving(folders, *flags):
    allowed = ["--allow", FIXTURES, "--allow", folders.getbasetemp()]
    return Saiplan().serve(*allowed, "--cache-dir", folders.mktemp("cache"), *flags)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The address of a server that may open the fixtures and every test's temporary folder."""
    with serving(tmp_path_factory) as running:
        yield running.address


@pytest.fixture
def no_manifest(tmp_path):
    """A copy of the fixture `people` that gives one warning."""
    folder = shutil.copytree(FIXTURES / "people", tmp_path / "people")
    (folder / "manifest.json").unlink()
    return folder


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(cleanup, tmp_path_factory):
    """Starts another such server, with more flags."""
    return lambda *flags: cleanup.enter_context(serving(tmp_path_factory, *flags))


@pytest.fixture
def doomed(serve, cleanup):
    """Starts a server that is killed once it has sent so many bytes, and gives its relay."""

    def start(cut_at, then=lambda: None):
        running = serve()

        def kill():
            then()
            os.kill(running.pid, signal.SIGKILL)

        return cleanup.enter_context(Relay(running.address, cut_at, kill))

    return start


@pytest.fixture(scope="session")
def spark_home(tmp_path_factory):
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="session")
def spark(pytestconfig, spark_home, user_cache, server):
    """Two executor processes. A task gets one attempt, so Spark's retries hide no fault.

    `server` outlasts it, so that it can release its pins.
    """
    (spark_home / "events").mkdir()
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.cores.max": 2,
        "spark.executor.cores": 1,
        "spark.task.maxFailures": 1,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.driver.extraJavaOptions": " ".join(QUICK_JVM),
        "spark.executor.extraJavaOptions": " ".join(QUICK_JVM),
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": spark_home / "events",
    }
    with spark_session(pytestconfig.getoption("spark"), spark_home, settings, "info") as session:
        yield session


@pytest.fixture(scope="session")
def flink(pytestconfig, tmp_path_factory, user_cache):
    with Flink(pytestconfig.getoption("flink"), tmp_path_factory.mktemp("flink")) as cluster:
        yield cluster
