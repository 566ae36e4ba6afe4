"""Flink goes on from state that the first release's connector and server made."""

from oracle.truth import VERSION_1, load, unpack_version_1
from sources import stores

# The job had three splits, and batches of 50 rows. Its one reader had emitted so many rows of the
# first split, which puts it inside a batch and inside a partition.
EMITTED = 130
COLUMNS = ["site", "day", "vt", "tt", "a"]


def test_flink_gives_just_the_rows_that_remained(flink, serve, cleanup, monkeypatch, tmp_path):
    truth = load(unpack_version_1(tmp_path / "snapshots") / "wide_da")
    s3 = cleanup.enter_context(stores.seaweedfs(tmp_path))
    source = s3.upload(truth.folder, "wide_da")
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    options = {"server": serve("--allow", source).address, "source": source}
    state = {part: str(VERSION_1 / f"flink_{part}.bin") for part in ("enumerator", "split")}
    rows = flink.call("resume", options=options, state=state | {"columns": ",".join(COLUMNS)})
    assert rows == [[row[name] for name in COLUMNS] for row in truth.typed_rows[EMITTED:]]
