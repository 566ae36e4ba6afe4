"""What `saiplan scan` writes, and what it leaves behind when it fails."""

import csv
import io
import json
import os
import shutil
import signal
import subprocess

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import rpc
from oracle.truth import load

AWKWARD = ["=1+1", "+1", "-1", "@a", " =1", "\tx", 'a,"b"\n', "", "../up", "NULL", "é\x1b[2J", None]


@pytest.fixture(scope="module")
def people():
    return load("people")


@pytest.fixture(scope="module")
def rows(people):
    return [json.loads(row.json) for row in people.rows]


@pytest.fixture(scope="module")
def awkward(oracle):
    oracle.create_table("awkward", 'k int PRIMARY KEY, "=v" text, n int')
    for key, text in enumerate(AWKWARD):
        literal = "null" if text is None else f"'{text}'"
        oracle.cql(f'INSERT INTO ks.awkward (k, "=v", n) VALUES ({key}, {literal}, -5)')
    return oracle.record("awkward").folder


@pytest.fixture
def damaged(people, tmp_path_factory):
    folder = shutil.copytree(people.folder, tmp_path_factory.mktemp("damaged") / "people")
    with (folder / "nb-1-big-Data.db").open("r+b") as data:
        data.seek(-200, 2)
        data.write(b"damage")
    return folder


def parquet(folder, *options):
    return ["--format", "parquet", "--output", folder, *options]


def read_parquet(folder):
    query = "SELECT * FROM read_parquet(?, hive_types_autocast = false)"
    return duckdb.execute(query, [f"{folder}/**/*.parquet"]).to_arrow_table().to_pylist()


@pytest.mark.parametrize("options", [[], ["--threads", 1], ["--threads", 8, "--memory", "1k"]])
@pytest.mark.parametrize("remote", [False, True])
def test_rows_stay_in_order_across_splits(saiplan, server, people, options, remote):
    options = [*options, "--splits", 40, *(["--server", server.address] if remote else [])]
    lines = [row.json for row in people.rows]
    assert saiplan.scan(people.folder, *options) == lines
    for limit in [0, 1, 200]:
        assert saiplan.scan(people.folder, *options, "--limit", limit) == lines[:limit]


def test_table(saiplan, people, rows):
    text = saiplan.output("scan", people.folder, "--columns", "id, CITY,token(id)", "--limit", 2)
    header, _, first, _, _, count = (line.split() for line in text.splitlines())
    assert header == ["id", "city", "token(id)"]
    assert first == [str(rows[0]["id"]), rows[0]["city"], str(people.rows[0].token)]
    assert count == ["(2", "rows)"]


def test_text_stays_text(saiplan, awkward, tmp_path):
    text = saiplan.output("scan", awkward, "--format", "csv")
    header, *lines = csv.reader(io.StringIO(text))
    assert header == ["k", "'=v", "n"]
    expected = ["'" + each for each in AWKWARD[:6]] + AWKWARD[6:-1] + [""]
    assert {int(k): v for k, v, _ in lines} == dict(enumerate(expected))
    assert '\n7,"",-5\n' in text and "\n11,,-5\n" in text
    assert "\x1b" not in saiplan.output("scan", awkward)

    saiplan.output("scan", awkward, *parquet(tmp_path / "out", "--partition-by", "=v"))
    assert [each.name for each in tmp_path.iterdir()] == ["out"]
    found = {row["k"]: [*row.values()][-1] for row in read_parquet(tmp_path / "out")}
    assert found == dict(enumerate(AWKWARD))


def test_parquet_has_a_file_a_split(saiplan, people, rows, tmp_path):
    saiplan.output("scan", people.folder, "--splits", 3, *parquet(tmp_path / "a" / "out"))
    names = sorted(each.name for each in (tmp_path / "a" / "out").iterdir())
    assert names == ["_SUCCESS", *(f"part-00000{i}.parquet" for i in range(3))]
    assert read_parquet(tmp_path / "a" / "out") == rows

    saiplan.output("scan", people.folder, "--splits", 9, *parquet(tmp_path / "b", "--limit", 500))
    assert read_parquet(tmp_path / "b") == rows[:500]

    saiplan.output("scan", people.folder, "--where", "age > 999", *parquet(tmp_path / "c"))
    assert pq.read_table(tmp_path / "c").shape == (0, 6)


def test_parquet_by_a_column(saiplan, people, rows, tmp_path):
    saiplan.output(
        "scan", people.folder, "--splits", 2, *parquet(tmp_path, "--partition-by", "city")
    )
    assert len(list(tmp_path.glob("city=Lisbon/*.parquet"))) == 2
    assert {row["id"]: row for row in read_parquet(tmp_path)} == {row["id"]: row for row in rows}


def test_output_is_replaced_only_on_request(saiplan, people, rows, damaged, tmp_path):
    folder, file = tmp_path / "out", tmp_path / "out.json"
    for output, read in [
        (parquet(folder, "--splits", 4), lambda: read_parquet(folder)),
        (
            ["--format", "json", "--output", file],
            lambda: [json.loads(line) for line in file.read_text().splitlines()],
        ),
    ]:
        assert saiplan.run("scan", damaged, *output).returncode == rpc.DATA_LOSS
        assert not any(each != folder or "json" not in output for each in tmp_path.iterdir())
        saiplan.output("scan", people.folder, *output)
        assert saiplan.run("scan", people.folder, *output).returncode == rpc.ALREADY_EXISTS
        assert saiplan.run("scan", damaged, *output, "--overwrite").returncode == rpc.DATA_LOSS
        assert read() == rows
        saiplan.output("scan", people.folder, *output, "--overwrite", "--limit", 3)
        assert read() == rows[:3]
    assert set(tmp_path.iterdir()) == {folder, file}


def test_overwrite_spares_what_is_no_export(saiplan, people, damaged, tmp_path):
    (tmp_path / "thesis.txt").write_text("precious")
    result = saiplan.run("scan", people.folder, *parquet(tmp_path, "--overwrite"))
    assert result.returncode == rpc.FAILED_PRECONDITION and "thesis.txt" in result.stderr
    assert [each.name for each in tmp_path.iterdir()] == ["thesis.txt"]

    result = saiplan.run("scan", damaged, "--output", damaged / "nb-1-big-Data.db", "--overwrite")
    assert result.returncode == rpc.INVALID_ARGUMENT and "within the source" in result.stderr


def test_a_failed_arrow_stream_does_not_read_as_whole(binary, people, rows, damaged):
    def stream(folder):
        command = [binary, "scan", folder, "--format", "arrow", "--splits", "8"]
        return pa.ipc.open_stream(subprocess.run(command, capture_output=True).stdout)

    assert stream(people.folder).read_all().to_pylist() == rows
    with pytest.raises(pa.ArrowInvalid):
        stream(damaged).read_all()


def test_a_repeated_column_is_refused(saiplan, people, tmp_path):
    result = saiplan.run("scan", people.folder, "--columns", "id,ID", *parquet(tmp_path / "out"))
    assert result.returncode == rpc.INVALID_ARGUMENT and "id twice" in result.stderr
    assert not list(tmp_path.iterdir())


def test_output_may_be_a_pipe(saiplan, people):
    lines = saiplan.scan(people.folder, "--limit", 2, "--output", "/dev/stdout")
    assert lines == [row.json for row in people.rows[:2]]


def test_a_full_disk_is_an_error(saiplan, people):
    result = saiplan.run("scan", people.folder, "--output", "/dev/full")
    assert result.returncode == rpc.RESOURCE_EXHAUSTED and "No space" in result.stderr


@pytest.mark.parametrize("remote", [False, True])
def test_a_closed_pipe_and_ctrl_c_stop_it_quietly(binary, server, people, remote):
    command = [binary, "scan", people.folder, "--format", "json", "--splits", "8"]
    command += ["--server", server.address] if remote else []
    for stop, code in [
        (lambda process: process.stdout.close(), 0),
        (lambda process: process.send_signal(signal.SIGINT), 130),
    ]:
        # The rows outgrow the pipe, so the command is still writing.
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            assert process.stdout.read(1) == b"{"
            stop(process)
            assert (process.wait(60), process.stderr.read()) == (code, b"")


def test_a_terminal_sees_progress_and_ctrl_c_leaves_nothing(binary, people, tmp_path):
    # Reading the same bytes for each split takes minutes at this rate.
    slowly = ["--splits", "3000", "--disk-rate", "200k"]
    command = [binary, "scan", people.folder, *parquet(tmp_path / "out", *slowly)]
    terminal, screen = os.openpty()
    with subprocess.Popen(command, stderr=screen) as process, open(terminal, "rb", 0) as watched:
        os.close(screen)
        shown = b""
        while b" rows" not in shown:
            shown += watched.read(100)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert b"%" in shown and not list(tmp_path.iterdir())


@pytest.mark.parametrize("spelling", ["{}", "file://{}", "FILE://{}/../%70eople"])
def test_no_spelling_of_a_source_lets_it_be_overwritten(saiplan, fixtures, tmp_path, spelling):
    folder = shutil.copytree(fixtures / "people", tmp_path / "people")
    before = (folder / "manifest.json").read_bytes()
    output = ("--format", "csv", "--output", folder / "manifest.json", "--overwrite")
    assert saiplan.run("scan", spelling.format(folder), *output).returncode != 0
    assert (folder / "manifest.json").read_bytes() == before
