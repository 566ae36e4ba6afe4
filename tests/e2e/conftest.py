import pytest

from oracle import jvm
from sources import stores
from sources.estate import make
from sources.snapshots import PEOPLE


@pytest.fixture(scope="session")
def estate(tmp_path_factory):
    """Of the newest release, in two data directories."""
    return make(tmp_path_factory.mktemp("estate"), jvm.NEWEST, 2)


@pytest.fixture(scope="session")
def old_estate(tmp_path_factory):
    """Of 3.11, whose manifests have no time, in one data directory."""
    return make(tmp_path_factory.mktemp("estate"), "3.11.19", 1)


@pytest.fixture(scope="session")
def running_s3(tmp_path_factory):
    with stores.seaweedfs(tmp_path_factory.mktemp("s3")) as running:
        running.upload(PEOPLE, "copies/people")
        yield running


@pytest.fixture
def s3(running_s3, monkeypatch):
    for name, value in running_s3.environment.items():
        monkeypatch.setenv(name, value)
    running_s3.requests, running_s3.fault = [], lambda *_: None
    return running_s3
